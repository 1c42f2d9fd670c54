package link

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A batch is cut at these sizes, so that none blocks Redis for long.
	batchOps    = 512
	batchWeight = 256 << 10
	maxQueued   = 4096 // batches in one lane

	// One batch at a time makes batches large and cheap. On a long link, or behind
	// a slow reply, that would leave callers waiting: so another sender starts
	// when an operation comes this long after the last send, or a reply is overdue.
	maxSenders = 8
	stagger    = 250 * time.Microsecond
	overdue    = 2 * time.Millisecond
)

// lane gathers operations into batches. An operation joins only a batch that is
// not yet sent: one that is could answer from before the caller began.
type lane struct {
	shard *shard
	rouse chan struct{}

	mu       sync.Mutex
	queue    []*batch
	awake    int // senders
	starting int // those of them about to take a batch
	parked   int
	lastSent time.Duration
	lastSize int
	retired  bool
}

type batch struct {
	lane   *lane
	ops    []Op
	weight int
	queued time.Duration

	claimed, finished atomic.Bool
	done              chan struct{}
	replies           []Reply
	err               error
}

func (ln *lane) add(op Op) ticket {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.retired {
		return ticket{err: errRetired}
	}
	var b *batch
	if n := len(ln.queue); n > 0 {
		b = ln.queue[n-1]
	}
	if b == nil || len(b.ops) == batchOps || b.weight+op.Weight > batchWeight {
		if len(ln.queue) == maxQueued {
			return ticket{err: errBacklogged}
		}
		b = &batch{lane: ln, ops: make([]Op, 0, ln.lastSize), queued: ln.shard.link.Now(), done: make(chan struct{})}
		ln.queue = append(ln.queue, b)
	}
	b.ops = append(b.ops, op)
	b.weight += op.Weight
	if len(ln.queue) > ln.starting+1 || ln.starting == 0 && (ln.awake == 0 || ln.shard.link.Now()-ln.lastSent > stagger) {
		ln.startSender()
	}
	return ticket{batch: b, index: len(b.ops) - 1}
}

// startSender needs ln.mu.
func (ln *lane) startSender() {
	if ln.awake == maxSenders || ln.retired {
		return
	}
	ln.awake++
	ln.starting++
	if ln.parked > 0 {
		ln.parked--
		ln.rouse <- struct{}{}
	} else {
		ln.shard.link.running.Go(ln.sender)
	}
}

// sender parks between batches, to keep the stack that go-redis made it grow.
func (ln *lane) sender() {
	for {
		runtime.Gosched() // callers that are ready to run get into this batch
		b := ln.next()
		if b == nil {
			if _, ok := <-ln.rouse; !ok {
				return
			}
		} else if !ln.send(b) {
			return
		}
	}
}

// next takes a batch, or counts the sender as parked.
func (ln *lane) next() *batch {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.starting--
	ln.lastSent = ln.shard.link.Now()
	for len(ln.queue) > 0 {
		b := ln.queue[0]
		ln.queue[0] = nil
		ln.queue = ln.queue[1:]
		if ln.lastSent-b.queued < ln.shard.link.Timeout {
			ln.lastSize = len(b.ops)
			return b
		}
		b.finish(nil, errBacklogged)
	}
	ln.awake--
	ln.parked++
	return nil
}

// send reports false if the batch timed out, and its sender was written off.
func (ln *lane) send(b *batch) bool {
	link := ln.shard.link
	ctx, cancel := context.WithCancel(context.WithoutCancel(link.ctx))
	defer cancel()
	timer := time.AfterFunc(min(overdue, link.Timeout), func() {
		ln.mu.Lock()
		if len(ln.queue) > ln.starting {
			ln.startSender()
		}
		ln.mu.Unlock()
		if Sleep(ctx, link.Timeout-overdue) && b.claimed.CompareAndSwap(false, true) {
			cancel()
			ln.timedOut(b)
		}
	})
	replies, err := ln.shard.execute(ctx, ln, b.ops)
	timer.Stop()
	if !b.claimed.CompareAndSwap(false, true) {
		return false
	}
	ln.shard.record(err)
	ln.mu.Lock()
	ln.starting++
	ln.mu.Unlock()
	if replies != nil {
		err = nil // each has its own
	}
	b.finish(replies, err)
	return true
}

// timedOut also fails the batches that were waiting for a sender.
func (ln *lane) timedOut(b *batch) {
	ln.shard.record(ErrTimeout)
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.awake--
	b.finish(nil, ErrTimeout)
	if ln.starting == 0 {
		for _, queued := range ln.queue {
			queued.finish(nil, ErrTimeout)
		}
		ln.queue = nil
	}
}

func (b *batch) finish(replies []Reply, err error) {
	b.replies, b.err = replies, err
	b.finished.Store(true)
	close(b.done)
}

// retire lets the senders finish the queue, and then end.
func (ln *lane) retire() {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if !ln.retired {
		ln.retired = true
		close(ln.rouse)
	}
}
