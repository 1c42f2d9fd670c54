package chaos

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/proc"
)

const (
	// A reader pauses between reads, so that hits cost the machine little. Were all its reads
	// loads, 500 readers would fill the core.
	readerPause, readerLoadTime = time.Second, 2 * time.Millisecond
	// hitWindow is the time over which the readers' hits are set against their loads.
	hitWindow = 250 * time.Millisecond
)

// readers run in a child process, on one core, and each keeps reading a row of its own. They call
// neither the origin nor the recorder: waiting for the parent would leave the core idle.
type readers struct {
	hits, loads atomic.Int64
	stopped     atomic.Bool
}

// start needs rows that all have this value, and never change.
func (r *readers) start(cache Cache, keys []string, value string) {
	runtime.GOMAXPROCS(1)
	for i, key := range keys {
		go func() {
			time.Sleep(readerPause * time.Duration(i) / time.Duration(len(keys)))
			for !r.stopped.Load() {
				r.read(cache, key, value)
				time.Sleep(readerPause)
			}
		}()
	}
}

func (r *readers) read(cache Cache, key, value string) {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	var loaded atomic.Bool
	got, err := cache.Get(ctx, key, func(context.Context, string) (string, error) {
		loaded.Store(true)
		r.loads.Add(1)
		proc.Occupy(readerLoadTime)
		return value, nil
	})
	if err == nil && got == value && !loaded.Load() {
		r.hits.Add(1)
	}
}

// awaitHits returns once there were more hits than loads in two windows in a row, with the end of the
// first. One window is not enough: Redis may have held its reads, and answered them all together.
func (r *readers) awaitHits() (back time.Time) {
	for !r.stopped.Load() {
		if !r.mostlyHit() {
			continue
		}
		back = time.Now()
		if r.mostlyHit() {
			break
		}
	}
	return back
}

// mostlyHit watches one window.
func (r *readers) mostlyHit() bool {
	hits, loads := r.hits.Load(), r.loads.Load()
	time.Sleep(hitWindow)
	return r.hits.Load()-hits > r.loads.Load()-loads
}

// startReaders starts a reader for each key in the instance's process. They end when it is closed.
func (in *instance) startReaders(keys []string, value string) {
	_, err := ask(in.ctx, in.child.calls, message{Verb: "start readers", List: keys, Value: value})
	in.t.must(err)
}

// awaitHits asks the instance's process for readers.awaitHits. Polling from here would overstate the
// time, as a starved process is slow to answer.
func (in *instance) awaitHits(limit time.Duration) (took time.Duration, loads int64, back bool) {
	ctx, cancel := context.WithTimeout(in.ctx, limit+slack)
	defer cancel()
	start := time.Now()
	reply, err := ask(ctx, in.child.calls, message{Verb: "await hits"})
	if ctx.Err() != nil {
		return time.Since(start), 0, false
	}
	in.t.must(err)
	took = reply.At.Sub(start)
	return took, reply.Loads, took <= limit
}
