package linearizability

import (
	"cmp"
	"sync"
	"time"
)

// A Recorder collects a History. Its zero value is ready, and it is safe for concurrent use.
//
// No two stamps are equal. A coarse or frozen clock would make operations look concurrent, and
// any history would pass.
type Recorder struct {
	// Epoch, if set before the first use, makes stamps count the nanoseconds since then. Otherwise they count events.
	Epoch time.Time

	mu      sync.Mutex
	clock   int64
	round   int
	history History
}

// A Pending is an operation that has begun. It is Unknown until it is ended, and only its first
// ending counts. Its methods do nothing once its round has been taken, or on the zero Pending.
type Pending struct {
	recorder     *Recorder
	round, index int
}

// Begin stamps the call of an operation. value is what a Write or Update commits; leave it empty
// for other kinds, and key for Clear.
func (r *Recorder) Begin(client int, kind Kind, key, value string) Pending {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.history.Ops) == MaxOps {
		r.history.Dropped++
		return Pending{}
	}
	r.history.Ops = append(r.history.Ops, Op{Client: client, Kind: kind, Key: key, Value: value, Outcome: Unknown, Call: r.tick()})
	return Pending{r, r.round, len(r.history.Ops) - 1}
}

// Committed stamps the commit of an Update or Write, and so its place in the origin's order.
// Call it once the origin has the value, and before any other write of the key can commit: under the
// origin's lock. Where the commit cannot be seen like that, leave it out. A stamp that is out of order
// has a correct history rejected.
//
// A committed operation did happen, even if it ends as Unknown or never ends.
func (p Pending) Committed() {
	p.change(func(op *Op) {
		if op.Commit == 0 && op.Outcome == Unknown {
			op.Commit = p.recorder.tick()
		}
	})
}

// End stamps the return of an operation. A successful Read is ended with Got.
func (p Pending) End(outcome Outcome) {
	p.change(func(op *Op) {
		if op.Return == 0 {
			op.Outcome, op.Return = outcome, p.recorder.tick()
		}
	})
}

// Got ends a Read that returned value, or [Absent].
func (p Pending) Got(value string) {
	p.change(func(op *Op) {
		if op.Return == 0 && op.Kind == Read {
			op.Outcome, op.Return, op.Value = OK, p.recorder.tick(), value
		}
	})
}

func (p Pending) change(f func(*Op)) {
	if p.recorder == nil {
		return
	}
	p.recorder.mu.Lock()
	defer p.recorder.mu.Unlock()
	if p.round == p.recorder.round {
		f(&p.recorder.history.Ops[p.index])
	}
}

// Fault notes a fault that starts now. If it lasts, call healed when it is over.
func (r *Recorder) Fault(name string) (healed func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	round, index, now := r.round, len(r.history.Faults), r.tick()
	if index == MaxFaults {
		return func() {}
	}
	r.history.Faults = append(r.history.Faults, Fault{Name: cmp.Or(name, "fault"), Start: now, End: now})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if round == r.round {
			r.history.Faults[index].End = r.tick()
		}
	}
}

// Len returns how many operations have begun in this round.
func (r *Recorder) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.history.Ops)
}

// Take returns what was recorded, and starts an empty round. A write that is still running
// counts as one whose writer died, so let writes end first.
func (r *Recorder) Take() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.history
	if !r.Epoch.IsZero() {
		taken.Unit = time.Nanosecond
	}
	r.history = History{}
	r.round++
	return taken
}

func (r *Recorder) tick() int64 {
	r.clock++
	if !r.Epoch.IsZero() {
		r.clock = max(r.clock, int64(time.Since(r.Epoch)))
	}
	return r.clock
}
