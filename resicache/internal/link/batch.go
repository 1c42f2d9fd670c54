package link

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A batch is cut at these sizes, so that none blocks Redis for long.
const (
	batchCalls  = 512
	batchWeight = 256 << 10
)

// batch is the calls that go to Redis in one round trip.
type batch struct {
	batcher *batcher
	calls   []wire.Call
	weight  int
	callers int             // a lookup that is already in the batch adds a caller, and no call
	caller  context.Context // the first that is not in the background, for the client's hooks

	start  instant            // when it was queued, and then when it was sent
	cancel context.CancelFunc // ends its sender; nil until it is sent
	probed bool               // it was so late that a probe was sent after it

	finished atomic.Bool
	done     chan struct{}
	replies  []Reply
	err      error // of all calls, if there are no replies
}

func (b *batch) hasRoom(call wire.Call) bool {
	return len(b.calls) < batchCalls && b.weight+call.Weight <= batchWeight
}

// hasLookup reports whether the call is a lookup that the batch already has at this index.
func (b *batch) hasLookup(call wire.Call, index int) bool {
	return call.Script == nil && index < len(b.calls) && b.calls[index].Key == call.Key
}

// overtaken reports whether Redis has answered a probe that was sent after the batch.
func (b *batch) overtaken() bool {
	view := b.batcher.shard.view.Load()
	return view != nil && view.sent > b.start.at
}

// context ends with ctx, and has the values that the client's hooks should see.
func (b *batch) context(ctx context.Context) context.Context {
	return onBehalf{ctx, cmp.Or(b.caller, background)}
}

func (b *batch) finish(replies []Reply, err error) {
	b.replies = replies
	b.err = err
	b.finished.Store(true)
	close(b.done)
}

// queuedCall is a call's place in a batch, or why it got none.
type queuedCall struct {
	batch *batch
	index int
	err   error
}

func (q queuedCall) wait(ctx context.Context) Reply {
	if q.err != nil {
		return Reply{Err: q.err}
	}
	b := q.batch
	if !b.wait(ctx) {
		return Reply{Err: ctx.Err(), Sent: true, Pending: b.done}
	}
	if b.replies == nil {
		return Reply{Err: b.err, Sent: true}
	}
	return b.replies[q.index]
}

// wait reports false if ctx ends first. It avoids a select where it can, since every hit comes through here.
func (b *batch) wait(ctx context.Context) bool {
	if b.finished.Load() {
		return true
	}
	cancelled := ctx.Done()
	if cancelled == nil {
		<-b.done
		return true
	}
	select {
	case <-b.done:
		return true
	case <-cancelled:
		return false
	}
}
