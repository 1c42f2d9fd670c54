package bloomguard

import (
	"context"
	"errors"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

// writer creates the key.
type writer struct {
	instance *sim.Instance
	cache    *resicache.Cache[string, string]
	call     *replay.Call[error]
	outcome  chan error // of its write

	// Outside its own steps its commands fail. A copy of the last of each is kept for a step to run.
	acting bool
	kept   map[string]*sim.Command
}

func (w *writer) onCommand(c *sim.Command) {
	if w.acting {
		c.Run()
		c.Answer()
		return
	}
	if c.Name == "mark" || c.Name == "bloom_add" {
		w.kept[c.Name] = c.Copy()
	}
	c.Fail()
}

func (w *writer) succeeded() bool {
	err, returned := w.call.Result()
	return returned && err == nil
}

// runKept lets those of the commands through that the code has sent.
func (w *writer) runKept(names ...string) error {
	if w.kept["mark"] == nil {
		return replay.ErrRefused
	}
	for _, name := range names {
		if c := w.kept[name]; c != nil {
			c.Run()
		}
	}
	clear(w.kept)
	return nil
}

func (d *driver) write(action string) error {
	w := &d.writer
	if w.instance == nil {
		w.instance, w.cache = d.instance("writer", nil)
		w.outcome = make(chan error, 1)
		w.kept = map[string]*sim.Command{}
	}
	switch action {
	case "Mark":
		if w.call != nil {
			return w.runKept("mark", "bloom_add")
		}
		d.act(func() { w.call = replay.Go(d.update) })
	case "Commit":
		d.exists = true
	case "Finish":
		d.act(d.finish)
	case "Crash":
		w.instance.Crash()
	case "WriteFails":
		w.outcome <- errOrigin
	case "MarkInDoubt":
		return w.runKept("mark") // the spec counts on no add
	default:
		return errors.ErrUnsupported
	}
	return nil
}

func (d *driver) act(begin func()) {
	d.writer.acting = true
	begin()
	d.net.Pass(0)
	d.writer.acting = false
}

func (d *driver) update() error {
	return d.writer.cache.Update(d.ctx, key, func(context.Context) error {
		select {
		case err := <-d.writer.outcome:
			return err
		case <-d.ctx.Done():
			return resicache.RolledBack(d.ctx.Err())
		}
	})
}

func (d *driver) finish() {
	w := &d.writer
	switch d.setup.Constants.Text("Write") {
	case "update":
		w.outcome <- nil
	case "invalidate":
		w.call = replay.Go(func() error { return w.cache.Invalidate(d.ctx, key) })
	case "clear":
		w.call = replay.Go(func() error { return w.cache.Clear(d.ctx) })
	}
}
