package clearing

import (
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// page is the pipeline of one page of a scan: an account, the scan, an account, and the check.
type page struct {
	at        *node
	number    int
	begun     bool // in the spec too
	left, ran []*sim.Command
}

func (d *driver) onRequest(request *sim.Request) {
	at := d.nodeAt(request.From.Name)
	scan := slices.IndexFunc(request.Commands, func(c *sim.Command) bool { return c.Name == "scan" })
	if scan >= 0 && at != d.rest {
		number := pageOf(request.Commands[scan].Words())
		d.page = &page{at: at, number: number, begun: number > 1, left: request.Commands}
		return
	}
	for _, c := range request.Commands {
		switch {
		case c.Name == "mark" && d.planting == nil:
			d.planting = c
		case c.Name == "invalidate" && !d.refuses: // it stands for following the redirects
			for _, id := range c.Keys {
				d.invalidated = append(d.invalidated, d.keyOf(id))
			}
			d.serve(d.rest, c)
		case c.Name == "invalidate" || !at.alive:
			c.Fail()
		case c.Name == "mark" || c.Name == "unmark":
			d.serve(d.rest, c)
		default:
			d.serve(at, c)
		}
	}
}

func (d *driver) serve(at *node, c *sim.Command) {
	d.current = at
	c.Run()
	c.Answer()
}

func (d *driver) awaitPage() bool {
	d.net.PassUntil(longestPause, func() bool { return d.page != nil || d.finished() })
	return d.page != nil
}

func (d *driver) sweep(step replay.Step) error {
	if step.Action == "Begin" {
		d.plantOnce()
		d.awaitPage()
	}
	p := d.page
	if p == nil || p.at.name != step.Who {
		return replay.ErrRefused
	}
	switch step.Action {
	case "Begin":
		p.begun = true
	case "Account", "Scan":
		d.runNext(p)
		if len(p.ran) == 3 {
			d.runRest(p)
		}
	case "Invalidate", "Abandon":
		d.finishPage()
	case "Fails":
		d.failPage()
	}
	return nil
}

func (d *driver) runNext(p *page) {
	if len(p.left) > 0 {
		d.current = p.at
		p.left[0].Run()
		p.left, p.ran = p.left[1:], append(p.ran, p.left[0])
	}
}

func (d *driver) runRest(p *page) {
	for len(p.left) > 0 {
		d.runNext(p)
	}
}

// finishPage delivers the replies, upon which the code invalidates the page's keys.
func (d *driver) finishPage() {
	p := d.page
	d.page = nil
	d.runRest(p)
	for _, c := range p.ran {
		c.Answer()
	}
	d.net.Pass(0)
}

// failPage fails the pipeline or, if that has run, the invalidations.
func (d *driver) failPage() {
	p := d.page
	if len(p.left) == 0 {
		d.refuses = true
		d.finishPage()
		d.refuses = false
		return
	}
	d.page = nil
	for _, c := range slices.Concat(p.ran, p.left) {
		c.Fail()
	}
	d.net.Pass(0)
}

// interrupt restarts a node or replaces it. A pipeline that it is in the middle of loses its connection.
func (d *driver) interrupt(n *node, action string) {
	if action == "Restart" {
		d.restart(n)
	} else {
		d.takeOver(n)
	}
	p := d.page
	if p == nil || p.at != n || len(p.ran) == 0 || len(p.left) == 0 {
		return
	}
	d.page = nil
	p.left[0].Break()
	d.net.Pass(0)
}
