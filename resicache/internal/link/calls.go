package link

import (
	"context"
	"errors"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Each works through its calls a window at a time, so that a long run leaves room for other callers.
const (
	windowCalls  = 1024
	windowWeight = 4 << 20
	// firstLookups ends the first window early, since a lookup's weight is a guess. Later windows go by the replies.
	firstLookups = 128
)

// Reply answers a call. A missing key has no Text.
type Reply struct {
	Text string
	View *View // the primary that answered
	Err  error
	Sent bool // it failed, but may have run or may still
	// Pending is set if the caller stopped waiting. It is closed once the call has been
	// answered or has timed out. A call that undoes this one must wait for that, or it could overtake it.
	Pending <-chan struct{}
}

// Do makes one call.
func (l *Link) Do(ctx context.Context, call wire.Call) Reply {
	return l.submit(ctx, call, false, nil).wait(ctx)
}

// Post sends a call and waits for nothing.
func (l *Link) Post(call wire.Call) { l.submit(onBehalf{l.ctx, background}, call, false, nil) }

// Each makes n calls and hands over their replies in order. If ctx ends it
// stops waiting, but what is already queued is still sent.
func (l *Link) Each(ctx context.Context, n int, call func(int) wire.Call, reply func(int, Reply)) {
	l.each(ctx, n, firstLookups, call, reply)
}

// each is Each with a limit on the lookups of its first window.
func (l *Link) each(ctx context.Context, n, maxLookups int, callAt func(int) wire.Call, onReply func(int, Reply)) {
	var timedOut map[*shard]error // one timeout for a primary is enough
	var onStack [2]queuedCall
	window := onStack[:0]
	if n > len(onStack) {
		window = make([]queuedCall, 0, min(n, windowCalls))
	}
	replySize := 0 // the mean in the last window

	for first := 0; first < n; first += len(window) {
		window = window[:0]
		size := min(n-first, windowCalls)
		var weight, lookups int
		for len(window) < size && weight < windowWeight && lookups < maxLookups {
			call := callAt(first + len(window))
			call.Weight = max(call.Weight, replySize)
			weight += call.Weight
			if call.Script == nil && !call.Small {
				lookups++
			}
			if first > 0 && ctx.Err() != nil {
				window = append(window, queuedCall{err: ctx.Err()})
			} else {
				window = append(window, l.submit(ctx, call, n > 1, timedOut))
			}
		}
		if n > 1 {
			dispatch(window)
		}

		received := 0
		for i, queued := range window {
			reply := queued.wait(ctx)
			received += len(reply.Text)
			if reply.Err != nil && queued.batch != nil && errors.Is(reply.Err, ErrTimeout) {
				if timedOut == nil {
					timedOut = map[*shard]error{}
				}
				timedOut[queued.batch.batcher.shard] = reply.Err
			}
			onReply(first+i, reply)
		}
		if n > 1 {
			replySize = received / len(window)
			maxLookups = windowCalls
		}
	}
}

// dispatch gets senders for the batches that these calls began. Any other batch has a caller who does that.
func dispatch(window []queuedCall) {
	for _, queued := range window {
		if queued.batch != nil && queued.index == 0 {
			queued.batch.batcher.dispatch()
		}
	}
}

// submit queues a call for its primary. With more, the caller must dispatch it.
func (l *Link) submit(ctx context.Context, call wire.Call, more bool, timedOut map[*shard]error) queuedCall {
	s, err := l.route(ctx, call.Key)
	switch {
	case err != nil:
		return queuedCall{err: err}
	case timedOut[s] != nil:
		return queuedCall{err: timedOut[s]}
	case servesReads(call.Script) && s.refusesReads():
		return queuedCall{err: errBreakerOpen}
	case call.Script == nil:
		return s.lookups.add(ctx, call, more)
	}
	return s.scripts.add(ctx, call, more)
}
