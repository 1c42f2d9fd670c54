package link

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	// A batch is cut at these sizes, so that none blocks Redis for long.
	batchOps    = 512
	batchWeight = 256 << 10
	maxQueued   = 4096 // batches in one lane

	// One batch at a time makes batches large and cheap. Another sender starts
	// only for the reasons in hurried, or when a reply is overdue.
	maxSenders = 8
	longTrip   = 250 * time.Microsecond
	overdue    = 2 * time.Millisecond

	worthwhile, overlapping = 16, 3 // callers in a batch, and batches under way
)

// lane gathers operations into batches. An operation joins only a batch that is
// not yet sent: one that is could answer from before the caller began.
type lane struct {
	shard *shard
	rouse chan struct{}

	mu       sync.Mutex
	queue    []*batch
	sending  []*batch // oldest first
	starting int      // senders about to take a batch
	parked   int
	lastSize int
	trip     time.Duration // the link's own round trip: it falls at once and rises slowly, to leave out a busy CPU
	lastAt   [256]uint16   // by hash, where a key was last put in a batch
	retired  bool

	// One alarm serves all batches: a timer for each would wake a thread each time.
	alarm   *time.Timer
	alarmAt time.Duration // 0 if it is not set
}

type batch struct {
	lane    *lane
	ops     []wire.Call
	caller  context.Context // the first that is not in the background, for the client's hooks
	callers int             // a lookup that is already in the batch adds one, and no operation
	weight  int
	since   time.Duration // when it was queued, and then when it was sent
	abandon func()        // writes off its sender

	finished atomic.Bool
	done     chan struct{}
	replies  []Reply
	err      error
}

// add queues an operation. A caller with more to add calls dispatch when it has,
// so that a sender does not leave with only the first few.
func (ln *lane) add(ctx context.Context, op wire.Call, more bool) ticket {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.retired {
		return ticket{err: errRetired}
	}
	var b *batch
	if n := len(ln.queue); n > 0 {
		b = ln.queue[n-1]
	}
	at := &ln.lastAt[uint8(xxhash.Sum64String(op.Key))]
	if repeated := op.Script == nil && b != nil && int(*at) < len(b.ops) && b.ops[*at].Key == op.Key; !repeated {
		if b == nil || len(b.ops) == batchOps || b.weight+op.Weight > batchWeight {
			if len(ln.queue) == maxQueued {
				return ticket{err: errBacklogged}
			}
			b = &batch{lane: ln, ops: make([]wire.Call, 0, ln.lastSize), since: ln.shard.link.Now(), done: make(chan struct{})}
			ln.queue = append(ln.queue, b)
		}
		*at, b.ops, b.weight = uint16(len(b.ops)), append(b.ops, op), b.weight+op.Weight
	}
	if b.caller == nil && !inBackground(ctx) {
		b.caller = ctx
	}
	if b.callers++; !more {
		ln.findSender()
	}
	return ticket{batch: b, index: int(*at)}
}

func (ln *lane) dispatch() {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.findSender()
}

// findSender needs ln.mu.
func (ln *lane) findSender() {
	switch waiting := len(ln.queue) - ln.starting; {
	case waiting <= 0:
	case waiting > 1 || len(ln.sending) == 0 || ln.hurried():
		ln.startSender()
	default:
		now := ln.shard.link.Now()
		ln.setAlarm(now, now+overdue)
	}
}

// hurried reports whether the last batch should not wait for those under way. It needs ln.mu.
func (ln *lane) hurried() bool {
	return ln.trip > longTrip || // they will take long, on this link
		ln.sending[len(ln.sending)-1].weight > batchWeight/2 || // or for their size
		len(ln.sending) < overlapping && ln.queue[len(ln.queue)-1].callers >= worthwhile // Redis can work while callers decode
}

// startSender needs ln.mu.
func (ln *lane) startSender() {
	if len(ln.sending)+ln.starting >= maxSenders || ln.retired {
		return
	}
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
	ctx, cancel := context.WithCancel(context.WithoutCancel(ln.shard.link.ctx))
	defer cancel()
	for crowded := true; ; {
		if crowded {
			runtime.Gosched() // callers that are ready to run get into this batch
		}
		b := ln.next(cancel)
		if b == nil {
			if _, ok := <-ln.rouse; !ok {
				return
			}
			continue
		}
		replies, err := ln.shard.execute(onBehalf{ctx, cmp.Or(b.caller, background)}, ln, b.ops)
		if !ln.returned(b) {
			return
		}
		if ln.shard.record(err); replies != nil {
			err = nil // each has its own
		}
		crowded = b.callers > 1
		b.finish(replies, err)
	}
}

// next takes a batch, or counts the sender as parked.
func (ln *lane) next(abandon func()) *batch {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.starting--
	for len(ln.queue) > 0 {
		b, now, timeout := ln.queue[0], ln.shard.link.Now(), ln.shard.link.Timeout
		ln.queue = slices.Delete(ln.queue, 0, 1)
		if now-b.since >= timeout {
			b.finish(nil, errBacklogged)
			continue
		}
		b.since, b.abandon = now, abandon
		ln.sending, ln.lastSize = append(ln.sending, b), len(b.ops)
		ln.setAlarm(now, now+timeout)
		return b
	}
	ln.parked++
	return nil
}

// returned reports false if the batch has timed out, and its sender is written off.
func (ln *lane) returned(b *batch) bool {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	i := slices.Index(ln.sending, b)
	if i >= 0 {
		ln.sending = slices.Delete(ln.sending, i, i+1)
		ln.starting++
		took := ln.shard.link.Now() - b.since
		ln.trip = min(took, ln.trip+(took-ln.trip)/256)
	}
	return i >= 0
}

// setAlarm only ever brings the alarm forward. It needs ln.mu.
func (ln *lane) setAlarm(now, at time.Duration) {
	switch {
	case ln.alarm == nil:
		ln.alarm = time.AfterFunc(at-now, ln.onAlarm)
	case ln.alarmAt == 0 || at < ln.alarmAt:
		ln.alarm.Reset(at - now)
	default:
		return
	}
	ln.alarmAt = at
}

// onAlarm fails the batches that have timed out, and gets a sender for what waits behind a slow one.
func (ln *lane) onAlarm() {
	ln.mu.Lock()
	now, timeout := ln.shard.link.Now(), ln.shard.link.Timeout
	stuck := len(ln.sending) == maxSenders
	var failed []*batch
	for len(ln.sending) > 0 && now-ln.sending[0].since >= timeout {
		ln.sending[0].abandon()
		failed = append(failed, ln.sending[0])
		ln.sending = slices.Delete(ln.sending, 0, 1)
	}
	if failed != nil && (stuck || ln.retired) { // they have waited long enough, and would wait as long again
		failed, ln.queue = append(failed, ln.queue...), nil
	}
	if len(ln.queue) > ln.starting {
		ln.startSender()
	}
	if ln.alarmAt = 0; len(ln.sending) > 0 {
		ln.setAlarm(now, ln.sending[0].since+timeout)
	}
	ln.mu.Unlock()

	for _, b := range failed {
		if b.abandon != nil {
			ln.shard.record(ErrTimeout)
		}
		b.finish(nil, ErrTimeout)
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
		ln.findSender()
		ln.retired = true
		close(ln.rouse)
	}
}
