package chaos

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
)

// put gives each key a new value, and insists until the cache has been told.
func (in *instance) put(keys ...string) {
	for _, key := range keys {
		var err error
		if !in.t.eventually(func() bool {
			err = in.set(key, in.t.origin.newValue())
			return err == nil
		}) {
			in.t.advise(Available, adviceRecovery)
			in.t.abort(Available, "with no fault in force, writes still failed after %v: %v", patience, err)
		}
	}
}

// spared reads key, and reports whether the origin was spared.
func (in *instance) spared(key string) bool {
	if in.service != nil {
		return in.readsRedis(key)
	}
	before := in.t.origin.loadsOf(key)
	_, ok := in.read(key)
	return ok && in.t.origin.loadsOf(key) == before
}

// awaitCached demands that each key comes to be served from the cache.
func (in *instance) awaitCached(keys ...string) {
	for _, key := range keys {
		if !in.t.eventually(func() bool { return in.spared(key) }) {
			in.t.advise(Available, adviceRecovery)
			if in.service != nil && !in.t.subject.LocalTier {
				in.t.advise(Available, adviceRedisReads)
			}
			in.t.abort(Available, "with no fault in force, instance %d still did not serve %s from the cache after %v", in.id, key, patience)
		}
	}
}

// awaitLocal demands that key comes to be served without Redis.
func (in *instance) awaitLocal(key string) {
	const reads = 40
	var commands atomic.Int64
	stopCounting := in.proxy.Watch(func(*proxy.Command) { commands.Add(1) })
	defer stopCounting()
	if !in.t.eventually(func() bool {
		commands.Store(0)
		for range reads {
			if !in.spared(key) || commands.Load() > reads/4 { // a few are heartbeats
				return false
			}
		}
		return true
	}) {
		in.t.advise(Available, adviceLocalTier)
		in.t.abort(Available, "the local tier of instance %d did not serve within %v", in.id, patience)
	}
}

// awaitGuard demands that a key which was never seen comes to be rejected without a load.
func (in *instance) awaitGuard() {
	if !in.t.eventually(func() bool { return in.spared("unknown-" + in.t.origin.newValue()) }) {
		in.t.must(fmt.Errorf("the guard of instance %d rejected no unknown key within %v; if it has none, unset Subject.Guard", in.id, patience))
	}
}

// ready waits until the instances cache, and show the features that the subject says it has.
// Without it, a scenario could pass because what it attacks was not yet switched on.
func (t *trial) ready(instances ...*instance) {
	key := "probe-" + t.origin.newValue()
	instances[0].put(key)
	for _, in := range instances {
		in.awaitCached(key)
		if t.subject.LocalTier && !in.plain {
			in.awaitLocal(key)
		}
		if t.subject.Guard && !in.plain {
			in.awaitGuard()
		}
	}
	if t.subject.TwoReleases {
		t.awaitShared(key, instances)
	}
	t.exercise(instances)
}

// settle is long enough for a task that was let go to reach Redis, and for its news to spread.
const settle = 100 * time.Millisecond

// expectNothingStale is for after a delayed task has ended. It allows for slow news, which is P1's business.
func (t *trial) expectNothingStale(key, task string, instances ...*instance) {
	t.expectNoneStale([]string{key}, task, instances...)
}

func (t *trial) expectNoneStale(keys []string, task string, instances ...*instance) {
	t.sleep(settle)
	for _, in := range instances {
		stale := in.staleAmong(keys)
		if len(stale) == 0 {
			continue
		}
		t.sleep(3 * settle)
		if len(in.staleAmong(stale)) > 0 {
			t.violate(HarmlessTasks, "%s left a stale value in the cache", task)
		}
	}
}

// staleAmong reads keys that nobody is writing, and returns those for which it got an old value.
func (in *instance) staleAmong(keys []string) (stale []string) {
	for _, key := range keys {
		if got, ok := in.read(key); ok && in.t.isStale(key, got) {
			stale = append(stale, key)
		}
	}
	return stale
}

// isStale is for a row that nobody is writing. A Service's failed write may have stored a later value than the last one known.
func (t *trial) isStale(key, got string) bool {
	if t.subject.isService() {
		return versionOf(got) < versionOf(t.origin.current(key))
	}
	return got != t.origin.current(key)
}

// hitRate reads all keys at once, and returns the percentage for which the origin was spared.
func (in *instance) hitRate(keys []string) int {
	var hits atomic.Int64
	in.t.await("the reads to return", in.t.startMany(len(keys), func(i int) {
		if in.spared(keys[i]) {
			hits.Add(1)
		}
	}))
	return 100 * int(hits.Load()) / len(keys)
}

// setAll gives all keys a new value at once, and returns the errors.
func (in *instance) setAll(keys []string) error {
	errs := make([]error, len(keys))
	in.t.await("the writes to return", in.t.startMany(len(keys), func(i int) { errs[i] = in.set(keys[i], in.t.origin.newValue()) }))
	return errors.Join(errs...)
}

// putAll is put, with all keys written at once.
func (in *instance) putAll(keys []string) {
	var err error
	if !in.t.eventually(func() bool {
		err = in.setAll(keys)
		return err == nil
	}) {
		in.t.advise(Available, adviceRecovery)
		in.t.abort(Available, "with no fault in force, some of %d concurrent writes still failed after %v: %.300v", len(keys), patience, err)
	}
}

// expectPresent reads a row whose creation was announced.
func (in *instance) expectPresent(key string) {
	if got, ok := in.read(key); ok && got == absent {
		in.t.violate(NoFalseAbsence, "instance %d reported %s absent after its creation was announced", in.id, key)
	}
}

// expectBoundedLoads checks and measures the greatest number of loads that one instance ran at once.
func (t *trial) expectBoundedLoads(instances ...*instance) {
	if t.subject.isService() { // its loads cannot be seen
		return
	}
	peak := 0
	for _, in := range instances {
		peak = max(peak, in.takePeak())
	}
	t.measure("most loads at once", float64(peak))
	if peak > t.subject.Limits.Loads {
		t.advise(Available, adviceLoads)
		t.violate(Available, "one instance ran %d loads at once; the limit is %d", peak, t.subject.Limits.Loads)
	}
}

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}
