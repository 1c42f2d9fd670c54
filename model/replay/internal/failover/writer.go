package failover

import (
	"context"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
	"github.com/resicache/resicache-go/resicache"
)

type writer struct {
	instance *sim.Instance
	cache    *resicache.Cache[string, string]
	at       *sim.Server
	call     *replay.Call[error]
	proceed  chan struct{} // closed to end its write
}

// onWriterRequest keeps its probes from the spec's servers, unless it needs their roster.
func (d *driver) onWriterRequest(request *sim.Request) {
	for _, c := range request.Commands {
		switch {
		case d.extra() == "shard" && (c.Name == "heartbeat" || c.Name == "announce"):
			d.serveRoster(c)
		case d.extra() == "tier" || slices.Contains([]string{"mark", "unmark", "invalidate", "bloom_add"}, c.Name):
			d.serve(d.writer.at, c)
		default:
			d.serve(d.spare, c)
		}
	}
}

func (d *driver) write(step replay.Step) error {
	w := &d.writer
	switch step.Action {
	case "Commit":
		d.origin++
		return nil
	case "Announce":
		d.net.PassUntil(warmUp, w.call.Returned)
	case "Mark":
		d.beginWrite(step, d.update)
	case "Invalidate":
		if w.call == nil {
			d.beginWrite(step, func() error { return w.cache.Invalidate(d.ctx, key) })
		} else {
			w.at = d.where(step, d.inRole(sim.Primary)...)
			close(w.proceed)
			d.settle()
		}
	}
	err, returned := w.call.Result()
	if returned {
		d.promised = d.origin
		w.instance.Crash() // the spec's writer sends nothing twice
	}
	return err
}

func (d *driver) beginWrite(step replay.Step, call func() error) {
	w := &d.writer
	w.at, w.proceed = d.where(step, d.inRole(sim.Primary)...), make(chan struct{})
	w.instance = d.net.Start("writer", d.options)
	w.cache = w.instance.NewCache(sim.Rows, resicache.Options[string, string]{TTL: time.Hour})
	d.net.Pass(0)
	w.call = replay.Go(func() error {
		defer d.net.Wake()
		return call()
	})
	d.settle()
}

func (d *driver) update() error {
	return d.writer.cache.Update(d.ctx, key, func(ctx context.Context) error {
		select {
		case <-d.writer.proceed:
			return nil
		case <-ctx.Done():
			return resicache.RolledBack(ctx.Err())
		}
	})
}
