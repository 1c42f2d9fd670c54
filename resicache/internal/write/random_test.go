package write

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Writes of every kind overlap, while any step may be slow or refused. One that returns nil has taken every
// step after its commit, in order. Of any other, the backlog has what is left, until a retry has taken it.
func TestRandomWritesTakeEveryStepOrOweIt(t *testing.T) {
	expect.Long(t)
	for seed := range uint64(25) {
		withWriter(t, everything, func(f *fixture) { newTrial(f, seed).run() })
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

var (
	secondCache = wire.NewSpace("rc", "d")
	trialKeys   = []wire.Key{key, other, cache.Key("third"), secondCache.Key("key"), secondCache.Key("other"), tags.Key("t"), tags.Key("u")}
)

func slotOf(id string) wire.Key { return slots.Key("{" + id + "}") }

// trial is one random run. It stands in for the local tiers, and sees each command before Redis does.
type trial struct {
	*fixture
	clearing atomic.Bool // a store retries its Clears on one goroutine

	lock    sync.Mutex
	dice    *rand.Rand
	failing int // of 100 steps
	open    duties
}

func newTrial(f *fixture, seed uint64) *trial {
	r := &trial{fixture: f, dice: rand.New(rand.NewPCG(seed, 0))}
	r.failing = []int{5, 20, 50}[r.roll(3)]
	f.Tiers = r
	f.SlotOf = slotOf
	f.backlog.limit = []int{1, 2, 100}[r.roll(3)]
	f.server.SetFault(r.beforeCommand)
	return r
}

func (r *trial) roll(n int) int {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.dice.IntN(n)
}

func (r *trial) pause(longest time.Duration) { time.Sleep(time.Duration(r.roll(int(longest)))) }

func (r *trial) run() {
	const calls, tick = 16, 100 * time.Millisecond
	writes := []func(){r.invalidate, r.invalidate, r.update, r.update, r.publish, r.clear, r.retry, r.retry}
	var running sync.WaitGroup
	for range calls {
		running.Go(writes[r.roll(len(writes))])
		r.pause(tick)
		r.checkBacklog()
	}
	running.Wait()
	for range 4 {
		r.retry()
		time.Sleep(markTTL / 3)
		r.checkBacklog()
	}

	r.lock.Lock()
	r.failing = 0
	r.lock.Unlock()
	time.Sleep(markTTL)
	r.RetryAll(r.Context())
	r.RetryAll(r.Context()) // for keys that went together
	synctest.Wait()
	keys, caches := r.Backlog()
	expect.Same(r, "the backlog, once Redis is well", keys+caches, 0)
	r.checkDone("once Redis is well", r.open)
	r.checkNothingGoesOn()
}

func (r *trial) checkNothingGoesOn() {
	r.server.TakeLog()
	time.Sleep(markTTL)
	expect.Same(r, "round trips after the last write", len(r.server.TakeLog()), 0)
	r.Pool.Close()
	expect.Same(r, "work that Close would wait for", r.Pool.Wait(time.Second), 0)
}

// attempt delays a step, and then either refuses it or notes it.
func (r *trial) attempt(note func()) error {
	r.pause(30 * time.Millisecond)
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.dice.IntN(100) < r.failing {
		return refused
	}
	note()
	return nil
}

func (r *trial) beforeCommand(_ context.Context, cmd redis.Cmder) error {
	args := cmd.Args()
	if cmd.Name() == "scan" {
		return r.attempt(r.cacheOldValues)
	}
	at := slices.IndexFunc(scripts, func(s *lua.Script) bool { return cmd.Name() == "evalsha" && args[1] == s.SHA })
	if at < 0 {
		return nil
	}
	return r.attempt(func() {
		for _, arg := range args[3:] {
			r.noteArgument(scripts[at], arg)
		}
	})
}

func (r *trial) noteArgument(script *lua.Script, arg any) {
	if text, ok := arg.(*string); ok {
		arg = *text
	}
	for _, k := range trialKeys {
		switch {
		case script == lua.BloomAdd && arg == wire.AddToFilter(k).Args[0]:
			r.open.did(addToFilter, k)
		case script == lua.BloomDiscard && arg == k.Space.Filter:
			r.open.did(addToFilter, k)
		case arg == slotOf(k.ID).ID:
			r.open.did(changeSlot, k)
		case arg == k.ID:
			r.open.did(changeEntry, k)
		}
	}
}

// cacheOldValues is what readers do, as long as a change is still to come. A scan then has something to find.
func (r *trial) cacheOldValues() {
	r.open.waitedOut(r.ReplicaLag)
	for _, d := range r.open {
		if d.left&changeEntry != 0 && !r.server.Exists(d.key.ID) {
			expect.Same(r, "caching a value", r.server.Set(d.key.ID, "old"), nil)
		}
	}
}

func (r *trial) Announce(_ context.Context, keys []wire.Key) error {
	defer r.pause(30 * time.Millisecond) // for the acknowledgements
	return r.attempt(func() {
		for _, k := range keys {
			r.open.did(announce, k)
		}
	})
}

func (r *trial) Forget(keys []wire.Key) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, d := range r.open {
		d.forgotten = d.forgotten || slices.ContainsFunc(keys, d.concerns) && r.AnythingIsOwed(d.key)
	}
}

func (r *trial) someKeys() []wire.Key {
	keys := make([]wire.Key, 1+r.roll(4))
	for i := range keys {
		keys[i] = trialKeys[r.roll(len(trialKeys))]
	}
	return keys
}

// callFor notes that these steps are due from now on.
func (r *trial) callFor(due steps, keys []wire.Key) (added duties) {
	for _, k := range keys {
		d := &duty{key: k, committed: time.Now(), left: due}
		if k.Space.HoldsTags() {
			d.left &^= addToFilter | changeSlot
		}
		added = append(added, d)
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.open = append(r.open, added...)
	return added
}

func (r *trial) returned(call string, due duties, err error) {
	if err == nil {
		r.checkDone("after "+call, due)
		return
	}
	expect.Same(r, call+" is postponed for a cause", errors.Is(err, errs.ErrNotInvalidated) && strings.Contains(err.Error(), "BUSY"), true)
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, d := range due.undone() {
		d.owed = true
		expect.Same(r, call+" has the store's own copy of "+d.key.ID+" forgotten, once it is owed", d.forgotten, true)
	}
}

func (r *trial) checkDone(when string, due duties) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, d := range due.undone() {
		r.Errorf("%s, %s lacks the steps %04b", when, d.key.ID, d.left)
	}
}

func (r *trial) checkBacklog() {
	synctest.Wait()
	r.lock.Lock()
	defer r.lock.Unlock()
	r.open.waitedOut(r.ReplicaLag)
	for _, d := range r.open.undone() {
		entryIsCovered := d.left&changeEntry == 0 || r.EntryIsOwed(d.key)
		if d.owed && (!r.AnythingIsOwed(d.key) || !entryIsCovered) {
			r.Errorf("%s lacks the steps %04b, which are not all in the backlog", d.key.ID, d.left)
		}
	}
}

func (r *trial) invalidate() {
	keys := r.someKeys()
	due := r.callFor(allSteps, keys)
	if r.roll(2) == 0 {
		r.returned("Invalidate", due, r.Invalidate(r.Context(), keys))
	} else {
		r.returned("InvalidateTogether", due, r.InvalidateTogether(r.Context(), keys))
	}
}

func (r *trial) publish() {
	keys := r.someKeys()[:1]
	due := r.callFor(addToFilter|announce, keys)
	r.returned("Publish", due, r.Publish(r.Context(), keys[0], true))
}

func (r *trial) clear() {
	space := []*wire.Space{cache, secondCache}[r.roll(2)]
	due := r.callFor(allSteps, slices.DeleteFunc(slices.Clone(trialKeys), func(k wire.Key) bool { return k.Space != space }))
	r.returned("Clear", due, r.Clear(r.Context(), space))
}

func (r *trial) retry() {
	r.RetryKeys(r.Context())
	if r.clearing.CompareAndSwap(false, true) {
		r.RetryDueClears(r.Context())
		r.clearing.Store(false)
	}
}

// update is a transaction, with an Update nested in it or not. Its commit may land at the last moment after it has failed.
func (r *trial) update() {
	keys := r.someKeys()
	ending := []error{nil, nil, errs.ErrRolledBack, refused}[r.roll(4)]
	var due duties
	err := r.marking(r.Context(), keys, func(ctx context.Context) error {
		if inner := r.someKeys(); r.roll(2) == 0 && r.marking(ctx, inner, succeed) == nil {
			keys = slices.Concat(keys, inner)
		}
		r.pause([]time.Duration{time.Millisecond, 2 * markTTL}[r.roll(2)])
		switch {
		case ending == nil:
			due = r.callFor(allSteps, keys)
		case errors.Is(ending, refused):
			time.AfterFunc(markTTL-1, func() { r.callFor(allSteps, keys) })
		}
		return ending
	})
	if due != nil {
		r.returned("Update", due, err)
	} else {
		expect.Same(r, "an Update that has not committed fails", err != nil, true)
	}
}

// marking is an Update whose commit must find every step taken, and its marks in Redis.
func (r *trial) marking(ctx context.Context, keys []wire.Key, commit func(context.Context) error) error {
	before := r.callFor(allSteps, keys)
	defer func() { // an Update that did not run owes nothing
		r.lock.Lock()
		defer r.lock.Unlock()
		r.open = slices.DeleteFunc(r.open, func(d *duty) bool { return slices.Contains(before, d) })
	}()
	return r.Update(ctx, keys, func(ctx context.Context) error {
		r.checkDone("before a commit", before)
		for _, k := range keys {
			entry, _ := r.server.Get(k.ID) // a missing one fails below
			expect.Same(r, fmt.Sprintf("%s, which is %q, is marked", k.ID, entry), strings.HasPrefix(entry, "M"), true)
		}
		return commit(ctx)
	})
}
