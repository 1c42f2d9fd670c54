package localtier

import (
	"context"
	"sync/atomic"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

type writer struct {
	call    *replay.Call[error]
	changed *sim.Command // it has run, and the code announces as soon as it has the reply
	writing atomic.Bool
	proceed chan struct{} // closed to end its write
	value   int           // once committed
}

func (d *driver) updates() bool { return d.setup.Constants.Text("Write") == "update" }

// isWriting takes a store's id on the roster.
func (d *driver) isWriting(id string) bool {
	for _, s := range d.stores {
		if s.id == id && s.writer != nil {
			return !s.call.Returned()
		}
	}
	return false
}

func (d *driver) write(s *store, action string) error {
	switch {
	case action == "Mark":
		d.begin(s, func() error { return s.cache.Update(d.ctx, key, s.write) })
	case action == "Announce" || action == "Proceed":
		if s.changed != nil {
			s.changed.Answer()
			s.changed = nil
			d.settle()
		}
	case d.updates() && !s.writing.Load():
		return replay.ErrRefused
	case action == "Commit":
		d.origin++
		s.value = d.origin
	case d.updates():
		close(s.proceed)
		d.settle()
		d.refill()
	default:
		d.begin(s, func() error { return s.cache.Invalidate(d.ctx, key) })
		d.refill()
	}
	return nil
}

func (d *driver) begin(s *store, call func() error) {
	s.call = replay.Go(func() error {
		defer d.net.Wake() // so that the judge sees the moment
		return call()
	})
	d.settle()
}

func (w *writer) write(ctx context.Context) error {
	w.writing.Store(true)
	defer w.writing.Store(false)
	select {
	case <-w.proceed:
		return nil
	case <-ctx.Done():
		return resicache.RolledBack(ctx.Err())
	}
}

// pc is the spec's name for where the call is.
func (w *writer) pc() string {
	err, returned := w.call.Result()
	switch {
	case w.call == nil:
		return "idle"
	case returned && err != nil:
		return "failed"
	case returned:
		return "done"
	case w.writing.Load():
		return "write"
	case w.changed != nil:
		return "changed"
	}
	return "waiting"
}
