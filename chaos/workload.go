package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/linearizability"
)

// minWorkloadOps is how many operations must succeed before a workload's history counts.
const minWorkloadOps = 300

// A workload is random traffic on every instance: reads, batches, refreshes, writes, creations,
// deletions, transactions, rollbacks and the odd Clear.
type workload struct {
	instances             []*instance
	keys                  []string
	readers, writers      int           // for each instance
	readPause, writePause time.Duration // the longest between two calls of one worker
}

// newWorkload is openWorkload, with instances that are ready.
func (t *trial) newWorkload() workload {
	w := t.openWorkload()
	t.ready(w.instances...)
	if t.subject.isService() { // it cannot be asked for a row whose id it has yet to choose
		w.instances[0].put(w.keys...)
	}
	return w
}

// openWorkload opens two instances and a plain one. Its keys are few, so that calls collide.
func (t *trial) openWorkload() workload {
	w := workload{instances: []*instance{t.open(), t.open(), t.openAs(true)}, readers: 4, writers: 2, readPause: 10 * time.Millisecond, writePause: 40 * time.Millisecond}
	w.keys = w.newKeys("", 12)
	if t.subject.Replica { // or none would go unwritten for as long as the lag
		w.keys = w.newKeys("", 96)
	}
	if t.subject.isService() { // each call costs a query, or several
		w.readers, w.writers, w.readPause, w.writePause = 2, 1, 40*time.Millisecond, 80*time.Millisecond
	}
	// Mostly quick, with a tail that writes overtake.
	t.origin.setLatency(func(r *rand.Rand) time.Duration { return time.Duration(r.ExpFloat64() * float64(2*time.Millisecond)) })
	return w
}

// newKeys names n keys, half of them to be written through Update if the subject has it.
func (w workload) newKeys(prefix string, n int) []string {
	if _, ok := w.instances[0].cache.(Updater); !ok && !w.instances[0].t.subject.Linearizable {
		return numbered("row-"+prefix, n)
	}
	return append(numbered("row-"+prefix, n/2), numbered(updatedPrefix+prefix, n/2)...)
}

// start starts the traffic. stop returns once every call has.
func (w workload) start(t *trial) (stop func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	var workers []task
	spawn := func(in *instance, longest time.Duration, step func(*instance, *rand.Rand)) {
		random := t.random()
		workers = append(workers, t.start(func() {
			for pause(ctx, time.Duration(random.Int64N(int64(longest)))) == nil {
				step(in, random)
			}
		}))
	}
	for _, in := range w.instances {
		for range w.readers {
			spawn(in, w.readPause, w.read)
		}
		for range w.writers {
			spawn(in, w.writePause, w.write)
		}
	}
	return func() {
		cancel()
		for _, worker := range workers {
			t.await("the workload's calls to return", worker)
		}
	}
}

func (w workload) read(in *instance, random *rand.Rand) {
	const batchSize = 4
	oneIn := 8
	if _, ok := in.cache.(Transactor); ok { // a batch shows whether all rows of a commit changed
		oneIn = 2
	}
	if batch, ok := in.cache.(BatchGetter); ok && random.IntN(oneIn) == 0 {
		first := random.IntN(len(w.keys) - batchSize + 1)
		in.readMany(batch, w.keys[first:first+batchSize:first+batchSize])
		return
	}
	in.read(w.keys[random.IntN(len(w.keys))])
}

// write ignores errors: a write may fail under a fault, and the history says what follows from that.
func (w workload) write(in *instance, random *rand.Rand) {
	key, value := w.keys[random.IntN(len(w.keys))], in.t.origin.newValue()
	if random.IntN(8) == 0 {
		value = absent
	}
	refresher, canRefresh := in.cache.(Refresher)
	clearer, canClear := in.cache.(Clearer)
	transactor, canTransact := in.cache.(Transactor)
	switch dice := random.IntN(10 * len(w.keys)); {
	case in.service != nil:
		_ = in.writeRow(key)
	case canClear && dice == 0 && !in.t.subject.Guard: // a Clear would switch the guard off for most of the run
		if !strings.HasPrefix(key, updatedPrefix) {
			in.commit(key, value)
		}
		_ = in.announce(linearizability.Clear, "", clearer.Clear)
	case canRefresh && dice%10 == 1:
		_ = in.call(in.ctx, func(ctx context.Context) error { return refresher.Refresh(ctx, key, in.load) })
	case canTransact && dice%10 == 2:
		_ = in.transact(transactor, w.someUpdated(random), rollBack)
	case canTransact && dice%10 == 3:
		_ = in.transact(transactor, w.someUpdated(random), slowCommit(random))
	case strings.HasPrefix(key, updatedPrefix):
		_ = in.update(key, value, slowCommit(random))
	default:
		_ = in.write(key, value)
	}
}

// someUpdated picks the rows of a transaction.
func (w workload) someUpdated(random *rand.Rand) []string {
	const rows = 3
	keys := slices.DeleteFunc(slices.Clone(w.keys), func(key string) bool { return !strings.HasPrefix(key, updatedPrefix) })
	random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys[:min(rows, len(keys))]
}

func slowCommit(random *rand.Rand) writeBody {
	before, after := time.Duration(random.IntN(2000))*time.Microsecond, time.Duration(random.IntN(4000))*time.Microsecond
	return func(ctx context.Context, commit func()) error {
		if err := pause(ctx, before); err != nil {
			return err
		}
		commit()
		return pause(ctx, after)
	}
}

// underLoad makes a script that runs faults during a workload, heals, and demands recovery.
func underLoad(faults func(*trial)) func(*trial) {
	return func(t *trial) {
		w := t.newWorkload()
		before := t.counts()
		stop := w.start(t)
		t.awaitOps(minWorkloadOps / 2)
		faults(t)
		t.heal()
		t.awaitOps(2 * minWorkloadOps)
		t.awaitCounts(before, func() {})
		stop()
		w.recover(t)
		t.checkHistory(minWorkloadOps)
	}
}

// awaitOps lets n more operations begin.
func (t *trial) awaitOps(n int) {
	goal := t.recorder.Len() + n
	if !t.eventually(func() bool { return t.recorder.Len() >= goal }) {
		t.abort(Available, "with no fault in force, fewer than %d operations began in %v", n, patience)
	}
}

func (t *trial) heal() {
	for _, in := range t.instances {
		in.proxy.Heal()
	}
}

// recover first reads what the faults left behind, and then demands that every key can be written and
// is cached again.
func (w workload) recover(t *trial) {
	for _, in := range w.instances {
		for _, key := range w.keys {
			in.read(key)
		}
	}
	for i, key := range w.keys {
		w.instances[i%len(w.instances)].put(key)
	}
	for _, in := range w.instances {
		in.awaitCached(w.keys...)
	}
	t.ready(w.instances...)
}
