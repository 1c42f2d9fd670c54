package system

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// barrier keeps requests, loads and commits waiting until it is opened.
type barrier struct {
	isOpen  bool
	waiting []func()
	reached func() // if set, is told of each that has to wait
}

func (b *barrier) wait(goOn func()) {
	if b.isOpen {
		goOn()
		return
	}
	b.waiting = append(b.waiting, goOn)
	if b.reached != nil {
		b.reached()
	}
}

func (b *barrier) open() {
	waiting := b.waiting
	b.isOpen, b.waiting = true, nil
	for _, goOn := range waiting {
		goOn()
	}
}

// leg is where on its round trip a request is held.
type leg string

const (
	outbound leg = "on its way"
	halfway  leg = "halfway"
	inbound  leg = "on its way back"
)

// holdRequest has a request wait at a barrier, which must be opened within a limit.
func (w *world) holdRequest(r *request, where leg, b *barrier, limit time.Duration) {
	w.log(r.ids(), "    %v is held %s", r, where)
	w.after(harmless, func() {
		if !b.isOpen {
			w.harm(r.conn.from, limit)
		}
	})
	pause := func(goOn func()) {
		b.wait(func() {
			w.log(r.ids(), "    %v goes on", r)
			goOn()
		})
	}
	switch where {
	case outbound:
		pause(func() { w.roundTrip(r, 0, 0) })
	case halfway:
		w.pauseHalfway(r, pause)
	case inbound:
		w.send(r, 0, func() {
			w.execute(r, r.commands)
			pause(func() { w.reply(r, 0) })
		})
	}
}

// trap holds the next request of an instance that has one of some commands, for less than a timeout.
type trap struct {
	barrier
	names []string
	where leg
	skips int           // such requests that pass first
	node  *servers.Node // that the request was for, once there is one
}

// springTrap reports whether a trap has taken the request.
func (w *world) springTrap(r *request) bool {
	in := r.conn.from
	t := in.trap
	if t == nil || t.isOpen || !slices.ContainsFunc(r.commands, func(c *command) bool { return slices.Contains(t.names, c.name) }) {
		return false
	}
	if t.skips > 0 {
		t.skips--
		return false
	}
	in.trap = nil
	t.node = r.conn.node
	limit := w.Timeout * 9 / 10
	w.holdRequest(r, t.where, &t.barrier, limit)
	w.after(limit, t.open)
	return true
}
