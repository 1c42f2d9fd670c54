package resicache_test

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/link"
)

// pausedScene is a scene in which nothing times out, so that other things can happen while a step is held.
type pausedScene struct {
	*readScene
	scriptsFail atomic.Bool // those of calls; a store's own commands pass no hook
}

// steppedCodec makes a step of each decoding.
type steppedCodec struct {
	release
	scene *readScene
}

func (c steppedCodec) Unmarshal(data []byte) (string, error) {
	c.scene.userCode(c.scene.ctx, "decoder")
	return c.release.Unmarshal(data)
}

// pausedAt stages three keys. If o has tags, the loader names one more.
func (w *world) pausedAt(step string, so storeOptions, o options) *pausedScene {
	s := &pausedScene{readScene: &readScene{world: w, keys: []string{"a", "b", "c"}, holdAt: step, held: w.gate()}}
	if o.Tags != nil {
		s.named = []string{"of the loader"}
	}
	so.Timeout = patience
	so.NoLocalTiers = o.LocalEntries == 0
	o.Disable = resicache.Jitter
	s.other = w.store(so).cache(options{Codec: release("a"), Tags: o.Tags, TTL: o.TTL, Disable: o.Disable})
	o.Codec = steppedCodec{"a", s.readScene}
	s.c = w.store(so).cache(o)
	s.c.tap.intercept(s.failOrStep)
	if s.named != nil {
		s.other.fetch(w.ctx, "makes the tags", s.loader(s.other))
	}
	if o.LocalEntries > 0 {
		s.put("shows a member", "v")
		eventually(w, "the tier keeps copies", func() bool { return s.c.fetch(w.ctx, "shows a member", s.loader(s.c)).Local })
	}
	return s
}

func (s *pausedScene) failOrStep(cmds []redis.Cmder, send func() error) error {
	isScript := func(cmd redis.Cmder) bool { return strings.HasPrefix(cmd.Name(), "eval") }
	if !s.scriptsFail.Load() || !slices.ContainsFunc(cmds, isScript) {
		return s.roundTrip(cmds, send)
	}
	for _, cmd := range cmds {
		cmd.SetErr(errSevered)
	}
	return errSevered
}

// owes makes a write fail, and leaves it to the backlog.
func (s *pausedScene) owes(write func() error) {
	s.Helper()
	s.scriptsFail.Store(true)
	is(s, write(), resicache.ErrNotInvalidated)
	s.scriptsFail.Store(false)
}

func (s *pausedScene) cacheElsewhere(version string) {
	s.commit(version)
	s.isRead(s.other, version)
}

func (s *pausedScene) isRead(on *instance, version string) {
	s.Helper()
	r := s.read(s.ctx, on)
	ok(s, r.err)
	s.hasVersion("a read", r, version)
}

// readAround does something while a read is held at the scene's step.
func (s *pausedScene) readAround(meanwhile func(), versions ...string) {
	s.Helper()
	s.beginSteps()
	done := async(func() batchResult { return s.read(s.ctx, s.c) })
	receive(s, s.held.entered)
	meanwhile()
	s.held.open()
	r := receive(s, done)
	ok(s, r.err)
	s.hasVersion("the held read", r, versions...)
}

// suspectFailover tells the store what its link would. A real failover also breaks the subscription, which hides the rest.
func (n *node) suspectFailover(certain bool) {
	(*link.Link)(fieldOf(n.Store, "link").UnsafePointer()).Failover(certain)
}

var (
	stepsOfAHit       = []string{"after lookup", "decoder"}
	stepsOfATaggedHit = []string{"after lookup", "after lookup 2"}
)

// atEachStepOfAHit gives each step a scene in which Redis has the old rows, and the tier has not.
func atEachStepOfAHit(t *testing.T, o options, test func(*pausedScene)) {
	steps := stepsOfAHit
	if o.Tags != nil {
		steps = stepsOfATaggedHit
	}
	o.LocalEntries = 10
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.pausedAt(step, storeOptions{}, o)
				s.cacheElsewhere("old")
				test(s)
			})
		})
	}
}

func TestChangeAtAnyStepOfAHitLeavesNoOldCopy(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	tagged := withTags(options{}, "of the key")
	for name, change := range map[string]struct {
		options options
		make    func(*pausedScene)
	}{
		"keys":         {options{}, func(s *pausedScene) { ok(s, s.other.Invalidate(s.ctx, s.keys...)) }},
		"Clear":        {options{}, func(s *pausedScene) { ok(s, s.other.Clear(s.ctx)) }},
		"tagged keys":  {tagged, func(s *pausedScene) { ok(s, s.other.Invalidate(s.ctx, s.keys...)) }},
		"key's tag":    {tagged, func(s *pausedScene) { ok(s, s.other.InvalidateTags(s.ctx, "of the key")) }},
		"loader's tag": {tagged, func(s *pausedScene) { ok(s, s.other.InvalidateTags(s.ctx, "of the loader")) }},
		"owed keys":    {options{}, func(s *pausedScene) { s.owes(func() error { return s.c.Invalidate(s.ctx, s.keys...) }) }},
		"owed tag":     {tagged, func(s *pausedScene) { s.owes(func() error { return s.c.InvalidateTags(s.ctx, "of the loader") }) }},
		"failover": {options{}, func(s *pausedScene) {
			for _, key := range s.keys {
				s.evict(id(key))
			}
			s.c.suspectFailover(false)
			time.Sleep(2 * link.Beat) // for the tier to keep copies again
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachStepOfAHit(t, change.options, func(s *pausedScene) {
				s.readAround(func() {
					s.commit("new")
					change.make(s)
				}, "old", "new")
				s.isRead(s.c, "new")
			})
		})
	}
}

func TestDelayAtAnyStepOfAHitDoesNotLengthenTheLifeOfItsCopy(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	const ttl = 200 * time.Millisecond
	for name, o := range map[string]options{"plain": {TTL: ttl}, "tagged": withTags(options{TTL: ttl}, "of the key")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachStepOfAHit(t, o, func(s *pausedScene) {
				expired := time.After(ttl)
				s.commit("new")
				s.readAround(func() { time.Sleep(ttl / 2) }, "old")
				check(s, s.c.peek("c").Local, "no copy was kept")
				<-expired
				s.isRead(s.c, "new")
			})
		})
	}
}

func TestCopiesAreGoneBeforeObserversHearOfAFailover(t *testing.T) {
	inBubble(t, func(w *world) {
		observer := noticeGate{gate: w.gate()}
		c := w.store(storeOptions{Observers: []resicache.Observer{observer}}).cache(options{LocalEntries: 10})
		c.holds("k", "v")
		go c.suspectFailover(true)
		receive(w, observer.gate.entered)
		check(w, !c.hits("k", "v").Local, "a slow observer keeps the old primary's copies alive")
		observer.gate.open()
	})
}

// noticeGate is an observer that is slow to take the news of a failover.
type noticeGate struct {
	resicache.NopObserver
	gate *gate
}

func (n noticeGate) Notice(notice resicache.Notice) {
	if notice.Kind == resicache.PrimaryChanged {
		n.gate.pass(context.Background())
	}
}

// Were the backlog checked last, this could happen: Redis replies with what is stale, the retry lands, and the backlog is empty.
func TestRetryThatLandsDuringAReadDoesNotVouchForAnEarlierReply(t *testing.T) {
	t.Parallel()
	tagged := withTags(options{}, "of the key")
	for name, owed := range map[string]struct {
		options options
		step    string
		write   func(*pausedScene) error
	}{
		"keys":         {options{}, "after lookup", func(s *pausedScene) error { return s.c.Invalidate(s.ctx, s.keys...) }},
		"tagged keys":  {tagged, "after lookup", func(s *pausedScene) error { return s.c.Invalidate(s.ctx, s.keys...) }},
		"key's tag":    {tagged, "after lookup", func(s *pausedScene) error { return s.c.InvalidateTags(s.ctx, "of the key") }},
		"loader's tag": {tagged, "after lookup 2", func(s *pausedScene) error { return s.c.InvalidateTags(s.ctx, "of the loader") }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.pausedAt(owed.step, storeOptions{}, owed.options)
				s.cacheElsewhere("old")
				s.commit("new")
				s.owes(func() error { return owed.write(s) })
				s.keys = append(s.keys, "d") // which is not owed, so that there is a lookup
				s.commit("new")
				s.readAround(s.c.awaitEmptyBacklog, "new")
			})
		})
	}
}

func TestRetryThatLandsDuringABloomCheckDoesNotVouchForIt(t *testing.T) {
	inBubble(t, func(w *world) {
		s := w.pausedAt("after bloom_check", storeOptions{MarkTTL: 30 * time.Millisecond}, options{Bloom: w.bloom()})
		s.put("a", "new a")
		s.put("c", "new c")
		ok(w, s.c.RebuildBloom(w.ctx))
		s.commit("new")
		s.owes(func() error {
			s.scriptsFail.Store(false)
			s.c.tap.watch(func(cmd redis.Cmder) {
				if commandName(cmd) == "fill" && cmd.Err() == nil {
					s.scriptsFail.Store(true) // so that only the filter is owed
				}
			})
			defer s.c.tap.watch(func(redis.Cmder) {})
			return s.c.Set(w.ctx, "b", "new b")
		})
		s.evict(id("b"))
		s.readAround(s.c.awaitEmptyBacklog, "new")
	})
}

func (n *node) awaitEmptyBacklog() {
	eventually(n.w, "the retry has landed", func() bool { return n.Health().Backlog == 0 })
}

// It is not parallel, so that the goroutine that it finds is its own.
func TestReadTakesItsSnapshotBeforeItChecksTheBacklog(t *testing.T) {
	bubble(t, func(w *world, _ *miniredis.Miniredis) {
		s := w.pausedAt("none", storeOptions{}, options{LocalEntries: 10})
		s.cacheElsewhere("old")
		s.owes(func() error { return s.c.Invalidate(w.ctx, "unrelated") }) // an empty backlog is not locked
		synctest.Wait()

		backlog := fieldOf(s.c.Store, "writer.backlog.mu")
		lock := reflect.NewAt(backlog.Type(), backlog.Addr().UnsafePointer()).Interface().(sync.Locker)
		lock.Lock()
		read := async(func() result { return s.c.peek("a") })
		for stacks := make([]byte, 8<<20); len(read) == 0 && !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "(*Writer).EntryIsOwed"); {
			runtime.Gosched()
		}
		err := s.other.Set(w.ctx, "a", "old a") // it voids snapshots as a failed write would, which needs the lock
		lock.Unlock()
		ok(w, err)
		receive(w, read).gives(w, "old a")
		check(w, !s.c.peek("a").Local, "a write that failed after the check would have left this copy")
	})
}

func TestDelayAtAnyStepOfALoadNeverMakesAWriteLookOlder(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	const lag = 200 * time.Millisecond
	for name, write := range map[string]func(*pausedScene) error{
		"keys":         func(s *pausedScene) error { return s.other.Invalidate(s.ctx, s.keys...) },
		"key's tag":    func(s *pausedScene) error { return s.other.InvalidateTags(s.ctx, "of the key") },
		"loader's tag": func(s *pausedScene) error { return s.other.InvalidateTags(s.ctx, "of the loader") },
	} {
		for _, step := range []string{"before tag_pin", "loader", "before tag_pin 2"} {
			t.Run(name+"/"+step, func(t *testing.T) {
				inBubble(t, func(w *world) {
					s := w.pausedAt(step, storeOptions{ReplicaLag: lag}, withTags(options{}, "of the key"))
					s.cacheElsewhere("old")
					time.Sleep(2 * lag)
					s.commit("new")
					ok(w, write(s))
					s.beginSteps()
					done := async(func() (r batchResult) {
						r.found, r.err = s.c.GetMany(w.ctx, s.keys, func(ctx context.Context, keys []string) (map[string]string, error) {
							if !resicache.MustReadPrimary(ctx) {
								defer s.commit("new")
								s.commit("old")
							}
							return s.query(ctx, s.c, keys)
						})
						return r
					})
					receive(w, s.held.entered)
					time.Sleep(3 * lag / 4) // counted twice, it is over the lag
					s.held.open()
					r := receive(w, done)
					ok(w, r.err)
					s.hasVersion("the read", r, "new")
				})
			})
		}
	}
}

func TestTimeInALoaderThatNeverAsksCountsTowardsTheLag(t *testing.T) {
	inBubble(t, func(w *world) {
		const lag = 200 * time.Millisecond
		s := w.pausedAt("loader", storeOptions{ReplicaLag: lag}, options{})
		s.commit("old")
		ok(w, s.other.Invalidate(w.ctx, s.keys...))
		s.readAround(func() { time.Sleep(lag / 2) }, "old")
		for _, key := range s.keys {
			between(w, w.ttl(key), time.Millisecond, lag/2)
		}
	})
}

func TestWakeUpWhileAnAcquireIsAnsweredIsNotLost(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"after lookup", "after acquire", "before acquire 2", "after acquire 2"} {
		t.Run(step, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.pausedAt(step, storeOptions{}, options{})
				s.commit("v")
				g := w.gate()
				go s.other.GetMany(w.ctx, s.keys, g.loadAll) //nolint:errcheck // the waiter shows what it stored
				synctest.Wait()
				equal(w, expect.Timed(func() {
					s.readAround(func() {
						g.open()
						synctest.Wait()
					}, "v")
				}), 0)
				equal(w, w.loads(), 1)
			})
		})
	}
}

// Only an acquire that hangs is a reason to go around Redis once half of a deadline has passed.
func TestShortDeadlineDoesNotTakeASlowLoadForAHungRedis(t *testing.T) {
	t.Parallel()
	const deadline = 100 * time.Millisecond
	for name, slow := range map[string]struct {
		step      string
		keys      int
		elsewhere bool
	}{
		"loader":           {step: "loader", keys: 1},
		"batch loader":     {step: "loader", keys: 3},
		"fill":             {step: "before fill", keys: 3},
		"another instance": {step: "none", keys: 3, elsewhere: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.pausedAt(slow.step, storeOptions{}, handlers(handler(resicache.OrderSingleFlight-1, park)))
				s.keys = s.keys[:slow.keys]
				s.commit("v")
				s.beginSteps()
				if slow.elsewhere {
					go s.other.GetMany(w.ctx, s.keys, s.held.loadAll) //nolint:errcheck // the waiters show what it stored
					synctest.Wait()
				}
				// The first two callers begin to wait before the acquire is answered.
				acquire := w.gate()
				s.c.tap.watch(func(cmd redis.Cmder) {
					if commandName(cmd) == "acquire" {
						acquire.pass(w.ctx)
					}
				})
				ctx, cancel := context.WithTimeout(w.ctx, deadline)
				defer cancel()
				parked := w.gate()
				follower := async(func() batchResult { return s.read(context.WithValue(ctx, parkedKey{}, parked), s.c) })
				synctest.Wait()
				leader := async(func() batchResult { return s.read(ctx, s.c) })
				synctest.Wait()
				parked.open()
				synctest.Wait()
				acquire.open()
				synctest.Wait()
				late := async(func() batchResult { return s.read(ctx, s.c) })
				time.Sleep(3 * deadline / 4)
				s.held.open()
				for _, done := range []<-chan batchResult{leader, follower, late} {
					r := receive(w, done)
					ok(w, r.err)
					s.hasVersion("a caller", r, "v")
				}
				equal(w, w.loads(), 1)
				equal(w, s.c.Stats().Bypassed, 0)
			})
		})
	}
}
