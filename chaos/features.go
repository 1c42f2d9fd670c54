package chaos

import (
	"fmt"
	"maps"
	"slices"
)

// counts sums those of the instances in this process. It is empty unless the subject is a Counter.
func (t *trial) counts() map[string]int {
	sums := map[string]int{}
	for _, in := range t.instances {
		if counter, ok := in.cache.(Counter); ok {
			for name, n := range counter.Counts() {
				sums[name] += n
			}
		}
	}
	return sums
}

// awaitCounts repeats step until every count has grown.
func (t *trial) awaitCounts(before map[string]int, step func()) {
	idle := func() []string {
		counts := t.counts()
		return slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(name string) bool { return counts[name] > before[name] })
	}
	if !t.eventually(func() bool {
		step()
		return len(idle()) == 0
	}) {
		t.must(fmt.Errorf("within %v, the subject counted no more %q; a Counter must count only what every workload uses", patience, idle()))
	}
}

// exercise demands that a Counter shows its features. It does so only before the first
// fault: after a failover a subject may do without them for a while.
func (t *trial) exercise(instances []*instance) {
	if t.exercised || len(t.counts()) == 0 {
		return
	}
	t.exercised = true
	first := instances[0]
	t.awaitCounts(nil, func() {
		key := first.rowToLoad()
		first.readInEveryWay(key)
		// Each instance is once the first to read after a write, since a child's counts are not seen.
		for i := range instances {
			first.put(key)
			for _, in := range slices.Concat(instances[i:], instances[:i]) {
				in.readInEveryWay(key)
			}
		}
		if transactor, ok := first.cache.(Transactor); ok {
			_ = first.transact(transactor, []string{key}, rollBack) // it fails
		}
	})
}

func (in *instance) readInEveryWay(key string) {
	const untilHit = 3
	for range untilHit {
		in.read(key)
		if batch, ok := in.cache.(BatchGetter); ok {
			in.readMany(batch, []string{key})
		}
	}
}

// awaitShared demands that key comes to be cached for all instances at once.
func (t *trial) awaitShared(key string, instances []*instance) {
	if !t.eventually(func() bool {
		shared := true
		for _, in := range instances {
			shared = in.spared(key) && shared
		}
		return shared
	}) {
		t.advise(Available, "If the releases are not meant to cache a row side by side, unset Subject.TwoReleases.")
		t.abort(Available, "after %v, the two releases still took turns to load one row", patience)
	}
}

// rowToLoad creates a row that the next instance has to load, in the way that
// the subject is tested for: from the replica, or beside the other release's value.
func (in *instance) rowToLoad() string {
	t, key := in.t, in.newRow()
	if t.subject.TwoReleases || t.subject.Replica {
		in.awaitCached(key)
	}
	if t.subject.Replica {
		in.put(key)
		t.sleep(t.replicaLag() + t.replicaLag()/4)
	}
	return key
}
