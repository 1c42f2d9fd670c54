package link

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	maxQueued  = 4096 // batches in one batcher
	maxSenders = 8
	// queueTimeouts is how many timeouts a batch may wait for a sender, so that a burst of large
	// replies can drain. Only while Redis answers: when it does not, onTimer fails the queue.
	queueTimeouts = 2

	// One batch at a time makes batches large and cheap. Another sender starts
	// only for the reasons in shouldOverlap, or when a batch has waited for overlapAfter.
	overlapAfter   = 2 * time.Millisecond
	longRoundTrip  = 250 * time.Microsecond
	overlapCallers = 16
	overlapBatches = 3
)

// batcher gathers calls into batches, and sends them. A call joins only a batch
// that is not yet sent: one that is could answer from before the caller began.
type batcher struct {
	link   *Link
	shard  *shard
	resume chan struct{} // idle senders wait on it

	mu       sync.Mutex
	queue    []*batch
	sending  []*batch // oldest first
	starting int      // senders about to take a batch
	idle     int      // senders
	retired  bool

	lastSize  int           // the calls in the last batch that was sent
	lastIndex [256]uint16   // by hash, where a key was last put in a batch
	roundTrip time.Duration // falls at once and rises slowly, to leave out a busy CPU
	minWeight int           // of a lookup; see oversize.go

	// One timer serves all batches: one for each would wake a thread each time.
	timer   *time.Timer
	timerAt time.Duration // 0 if it is not set
}

func (bt *batcher) init(s *shard) {
	bt.link = s.link
	bt.shard = s
	bt.resume = make(chan struct{}, maxSenders)
	bt.roundTrip = s.link.Timeout
}

// add queues a call. A caller with more to add calls dispatch when it has,
// so that a sender does not leave with only the first few.
func (bt *batcher) add(ctx context.Context, call wire.Call, more bool) queuedCall {
	bt.mu.Lock()
	defer bt.mu.Unlock()
	if bt.retired {
		return queuedCall{err: errRetired}
	}
	queued := bt.place(call)
	if queued.err != nil {
		return queued
	}
	b := queued.batch
	b.callers++
	if b.caller == nil && !inBackground(ctx) {
		b.caller = ctx
	}
	if !more {
		bt.findSender()
	}
	return queued
}

// place puts a call in the last batch of the queue, or in a new one. It needs bt.mu.
func (bt *batcher) place(call wire.Call) queuedCall {
	var b *batch
	if len(bt.queue) > 0 {
		b = bt.queue[len(bt.queue)-1]
	}
	hash := uint8(xxhash.Sum64String(call.Key))
	index := int(bt.lastIndex[hash])
	if b != nil && b.hasLookup(call, index) {
		return queuedCall{batch: b, index: index}
	}

	call.Weight = max(call.Weight, bt.minWeight)
	if b == nil || !b.hasRoom(call) {
		if len(bt.queue) == maxQueued {
			return queuedCall{err: errBacklogged}
		}
		b = &batch{
			batcher: bt,
			calls:   make([]wire.Call, 0, bt.lastSize),
			start:   bt.link.instant(),
			done:    make(chan struct{}),
		}
		bt.queue = append(bt.queue, b)
	}
	index = len(b.calls)
	bt.lastIndex[hash] = uint16(index)
	b.calls = append(b.calls, call)
	b.weight += call.Weight
	return queuedCall{batch: b, index: index}
}

// dispatch sees to it that what is queued gets sent.
func (bt *batcher) dispatch() {
	bt.mu.Lock()
	defer bt.mu.Unlock()
	bt.findSender()
}

// findSender needs bt.mu.
func (bt *batcher) findSender() {
	withoutSender := len(bt.queue) - bt.starting
	if withoutSender <= 0 {
		return
	}
	if withoutSender > 1 || len(bt.sending) == 0 || bt.shouldOverlap() {
		bt.startSender()
		return
	}
	bt.setTimer(bt.link.Now(), overlapAfter)
}

// shouldOverlap reports whether the last batch should not wait for those under way. It needs bt.mu.
func (bt *batcher) shouldOverlap() bool {
	lastSent := bt.sending[len(bt.sending)-1]
	if bt.roundTrip > longRoundTrip || lastSent.weight > batchWeight/2 {
		return true // they will take long
	}
	// Redis can work on this one while the callers of another decode.
	lastQueued := bt.queue[len(bt.queue)-1]
	return len(bt.sending) < overlapBatches && lastQueued.callers >= overlapCallers
}

// startSender needs bt.mu.
func (bt *batcher) startSender() {
	if len(bt.sending)+bt.starting >= maxSenders || bt.retired {
		return
	}
	bt.starting++
	if bt.idle > 0 {
		bt.idle--
		bt.resume <- struct{}{}
	} else {
		bt.link.running.Go(bt.sender)
	}
}

// sender stays between batches, to keep the stack that go-redis made it grow.
// It ends when the batcher is retired, or when its batch times out.
func (bt *batcher) sender() {
	ctx, cancel := context.WithCancel(context.WithoutCancel(bt.link.ctx))
	defer cancel()
	concurrentCallers := true
	for {
		if concurrentCallers {
			runtime.Gosched() // those that are ready to run get into this batch
		}
		b := bt.take(cancel)
		if b == nil {
			_, resumed := <-bt.resume
			if !resumed {
				return
			}
			continue
		}
		replies, err := bt.send(b.context(ctx), b)
		inTime := bt.noteReturn(b, replies)
		if !inTime {
			return
		}
		bt.shard.noteResult(err)
		concurrentCallers = b.callers > 1
		b.finish(replies, err)
	}
}

// send runs a batch. A socket's deadline cannot stretch as a timeout does: it may pass while
// the reply waits to be read by a starved process. The batch is then sent again.
func (bt *batcher) send(ctx context.Context, b *batch) ([]Reply, error) {
	l := bt.link
	attemptAt := b.start.at
	for {
		replies, err := bt.shard.execute(ctx, bt, b.calls)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return replies, err
		}
		now := l.instant()
		ourDeadline := now.at-attemptAt >= l.Timeout // and not a shorter one of the dialer's
		if !ourDeadline || now.since(b.start) >= l.Timeout {
			return replies, err
		}
		attemptAt = now.at
	}
}

// take returns the next batch to send, or else counts the sender as idle.
func (bt *batcher) take(cancel context.CancelFunc) *batch {
	bt.mu.Lock()
	defer bt.mu.Unlock()
	bt.starting--
	for len(bt.queue) > 0 {
		b := bt.queue[0]
		bt.queue = slices.Delete(bt.queue, 0, 1)
		now := bt.link.instant()
		if now.since(b.start) >= queueTimeouts*bt.link.Timeout {
			b.finish(nil, errBacklogged)
			continue
		}
		b.start = now
		b.cancel = cancel
		bt.sending = append(bt.sending, b)
		bt.lastSize = len(b.calls)
		bt.setTimer(now.at, bt.lateAfter())
		return b
	}
	bt.idle++
	return nil
}

// noteReturn reports false if the batch has timed out meanwhile.
func (bt *batcher) noteReturn(b *batch, replies []Reply) bool {
	bt.mu.Lock()
	defer bt.mu.Unlock()
	i := slices.Index(bt.sending, b)
	if i < 0 {
		return false
	}
	bt.sending = slices.Delete(bt.sending, i, i+1)
	bt.starting++
	took := bt.link.Now() - b.start.at
	bt.roundTrip = min(took, bt.roundTrip+(took-bt.roundTrip)/256)
	bt.lowerMinWeight(replies)
	return true
}

// retire lets the senders finish the queue, and then end.
func (bt *batcher) retire() {
	bt.mu.Lock()
	defer bt.mu.Unlock()
	if bt.retired {
		return
	}
	bt.findSender()
	bt.retired = true
	close(bt.resume)
}
