package resicache

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

// slots is the store's limit on concurrent loads.
type slots struct {
	running   chan struct{}
	queued    atomic.Int64
	maxQueued int64
}

// frame is the context of one loader call. It knows which keys are being loaded,
// and holds the load's slot.
type frame struct {
	context.Context
	parent       *frame
	depth        int
	slots        *slots
	ids, leading []string

	mu       sync.Mutex
	idSet    map[string]bool // made on the first nested read
	hasSlot  bool
	nested   int
	finished bool
}

type frameKey struct{}

func newFrame(ctx context.Context, slots *slots, ids, leading []string) *frame {
	f := &frame{Context: ctx, parent: frameOf(ctx), slots: slots, ids: ids, leading: leading}
	if f.parent != nil {
		f.depth = f.parent.depth + 1
	}
	return f
}

func frameOf(ctx context.Context) *frame {
	f, _ := ctx.Value(frameKey{}).(*frame)
	return f
}

func (f *frame) Value(key any) any {
	if key == (frameKey{}) {
		return f
	}
	return f.Context.Value(key)
}

// loading reports whether this loader, or one that waits for it, holds up a key.
func (f *frame) loading(id string) bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	if f.idSet == nil {
		f.idSet = map[string]bool{}
		for _, ids := range [][]string{f.ids, f.leading} {
			for _, id := range ids {
				f.idSet[id] = true
			}
		}
	}
	found := f.idSet[id] && !f.finished
	f.mu.Unlock()
	return found || f.parent.loading(id)
}

// loadsOnly reports whether this loader was called for one key, and no other.
func (f *frame) loadsOnly(id string) bool { return f != nil && len(f.ids) == 1 && f.ids[0] == id }

func (f *frame) takeSlot(stop <-chan struct{}) error {
	if f.Err() != nil {
		return whyEnded(f)
	} else if isClosed(stop) {
		return ErrClosed
	}
	select {
	case f.slots.running <- struct{}{}:
	default:
		defer f.slots.queued.Add(-1)
		if f.slots.queued.Add(1) > f.slots.maxQueued {
			return fmt.Errorf("%w: %d loads are running and %d are queued", ErrOverloaded, cap(f.slots.running), f.slots.maxQueued)
		}
		select {
		case f.slots.running <- struct{}{}:
		case <-f.Done():
			return whyEnded(f)
		case <-stop:
			return ErrClosed
		}
	}
	f.hasSlot = true
	return nil
}

// change makes a change, and gives back the slot unless the loader is now running.
func (f *frame) change(change func()) (needsSlot bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	running := f.nested == 0 && !f.finished
	if f.hasSlot && !running {
		f.hasSlot = false
		<-f.slots.running
	}
	return running && !f.hasSlot
}

func (f *frame) finish() { f.change(func() { f.finished = true }) }

// yield gives up the slot during a nested read. Otherwise loaders that fill the
// limit and each need one more load would wait for ever.
func (f *frame) yield() (resume func()) {
	if f == nil {
		return nothing
	}
	f.change(func() { f.nested++ })
	return func() {
		if !f.change(func() { f.nested-- }) {
			return
		}
		select {
		case f.slots.running <- struct{}{}:
			f.change(func() {
				if f.hasSlot { // another goroutine of the loader was quicker
					<-f.slots.running
				}
				f.hasSlot = true
			})
		case <-f.Done():
		}
	}
}
