package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Keys in every state are read alone and in random batches. A key's state alone decides
// its answer, its outcome, its loads and what is cached, whatever is beside it.
func TestEachKeyOfABatchFaresAsItWouldAlone(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, featured := range map[string]bool{"plain": false, "featured": true} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				m := w.mixedReads(featured)
				var reads sync.WaitGroup
				got := make([]mixedResult, len(m.reads))
				for i, keys := range m.reads {
					reads.Go(func() { got[i] = m.read(keys) })
				}
				reads.Wait()
				for i, keys := range m.reads {
					m.checkRead(keys, got[i])
				}
				m.checkStats()
				m.checkCached(m.c)
				m.checkCached(m.other)
				m.c.isIdle()
			})
		})
	}
}

// Every load outlasts a lease, so an answer is stored only if its lease was renewed.
const (
	mixedLease   = 300 * time.Millisecond
	mixedLoad    = 320 * time.Millisecond
	mixedBlocked = 400 * time.Millisecond // for which a load that began earlier goes on
	mixedMaxWait = 900 * time.Millisecond
)

// keyState is a state that keys are in, and what a read must then do.
type keyState struct {
	name     string
	featured bool // it needs tags, a Bloom guard or a local tier
	unlisted bool // the Bloom filter lacks the key
	noRow    bool
	padding  int
	prepare  func(m *mixedReads, keys []string)
	loading  func(ctx context.Context, m *mixedReads, key string) // after the origin was read

	gives   string // the version; none for an error
	err     error
	outcome outcome
	loads   int
	ttl     time.Duration // if not the cache's
}

func loadedAfter(miss resicache.Miss, stored bool) outcome {
	return outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: miss, Stored: stored}
}

var (
	loadedAndStored = loadedAfter(resicache.MissEmpty, true)
	loadedAndFenced = outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty, Fenced: true}
)

var keyStates = []keyState{
	{name: "missing", gives: "current", outcome: loadedAndStored, loads: 1},
	{name: "absent", noRow: true, err: resicache.ErrNotFound, outcome: loadedAndStored, loads: 1, ttl: time.Minute},
	{name: "cached", prepare: (*mixedReads).cacheOld, gives: "old", outcome: outcome{Status: resicache.Hit}},
	{name: "cached as absent", noRow: true, prepare: (*mixedReads).cacheAbsence, err: resicache.ErrNotFound, outcome: outcome{Status: resicache.Hit}},
	{name: "too long", padding: resicache.MaxKeyBytes, noRow: true, err: resicache.ErrTooLarge},
	{name: "digested", padding: 1100, unlisted: true, gives: "current", outcome: loadedAndStored, loads: 1},
	{
		name: "due", prepare: (*mixedReads).makeOldDue, gives: "current", loads: 1,
		outcome: outcome{Status: resicache.Loaded, Role: resicache.Leader, Due: true, Stored: true},
	},
	{name: "corrupt", prepare: (*mixedReads).corrupt, gives: "current", outcome: loadedAfter(resicache.MissCorrupt, true), loads: 1},
	{name: "foreign", prepare: (*mixedReads).plantForeign, gives: "current", outcome: loadedAfter(resicache.MissFormat, true), loads: 1},
	{name: "being written", unlisted: true, prepare: (*mixedReads).mark, gives: "current", outcome: loadedAfter(resicache.MissMarked, false), loads: 1},
	{
		name: "owed an invalidation", prepare: (*mixedReads).failToInvalidate, gives: "current", loads: 1,
		outcome: outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissBypassed, Bypassed: true},
	},

	{name: "refused", err: resicache.ErrRefused, outcome: outcome{Status: resicache.Refused, Role: resicache.Leader, Miss: resicache.MissEmpty}},
	{name: "skipped", gives: "current", outcome: loadedAfter(resicache.MissEmpty, false), loads: 1},
	{name: "refused early", err: resicache.ErrRefused, outcome: outcome{Status: resicache.Refused, Miss: resicache.MissEmpty}},
	{name: "skipped early", gives: "current", outcome: loadedAfter(resicache.MissEmpty, false), loads: 1},
	{name: "refused late", gives: "current", outcome: loadedAfter(resicache.MissEmpty, false), loads: 1},
	{name: "shortened early", gives: "current", outcome: loadedAndStored, loads: 1, ttl: 2 * time.Minute},
	{name: "shortened", gives: "current", outcome: loadedAndStored, loads: 1, ttl: 2 * time.Minute},
	{
		name: "given a TTL", gives: "current", outcome: loadedAndStored, loads: 1, ttl: 3 * time.Minute,
		loading: func(ctx context.Context, _ *mixedReads, key string) { resicache.SetKeyTTL(ctx, key, 3*time.Minute) },
	},
	{
		name: "kept out", gives: "current", outcome: loadedAfter(resicache.MissEmpty, false), loads: 1,
		loading: func(ctx context.Context, _ *mixedReads, key string) { resicache.SetKeyTTL(ctx, key, 0) },
	},
	{
		name: "oversize", padding: 2100, unlisted: true, gives: "current", loads: 1,
		outcome: outcome{Status: resicache.WriteBackFailed, Role: resicache.Leader, Miss: resicache.MissEmpty},
	},
	{
		name: "overtaken", gives: "current", outcome: loadedAndFenced, loads: 1,
		loading: func(_ context.Context, m *mixedReads, key string) { m.redis.Del(m.ctx, id(key)) },
	},

	{
		name: "loading here", gives: "old", outcome: outcome{Status: resicache.Loaded, Role: resicache.Follower, Miss: resicache.MissLeased, Stored: true},
		prepare: func(m *mixedReads, keys []string) { m.loadOld(m.c, keys, mixedBlocked, nil) },
	},
	{
		name: "loading here, and since written", gives: "current", outcome: loadedAndStored, loads: 1,
		prepare: func(m *mixedReads, keys []string) {
			m.loadOld(m.c, keys, mixedBlocked, nil)
			ok(m, m.other.Invalidate(m.ctx, keys...))
		},
	},
	{
		name: "loading elsewhere", unlisted: true, gives: "old", outcome: outcome{Status: resicache.Hit, Role: resicache.Follower, Miss: resicache.MissLeased},
		prepare: func(m *mixedReads, keys []string) { m.loadOld(m.other, keys, mixedBlocked, nil) },
	},
	{
		name: "loading elsewhere, and awaited here", gives: "old", outcome: outcome{Status: resicache.Hit, Role: resicache.Follower, Miss: resicache.MissLeased},
		prepare: func(m *mixedReads, keys []string) {
			m.loadOld(m.other, keys, mixedBlocked, nil)
			m.loadOld(m.c, keys, 0, errOrigin)
		},
	},
	{
		name: "failing elsewhere", gives: "current", outcome: loadedAfter(resicache.MissLeased, true), loads: 1,
		prepare: func(m *mixedReads, keys []string) { m.loadOld(m.other, keys, mixedBlocked, errOrigin) },
	},
	{
		name: "hanging elsewhere", gives: "current", outcome: loadedAfter(resicache.MissLeased, false), loads: 1,
		prepare: func(m *mixedReads, keys []string) { m.loadOld(m.other, keys, time.Hour, errOrigin) },
	},

	{
		name: "rejected", featured: true, unlisted: true, noRow: true, err: resicache.ErrNotFound,
		outcome: outcome{Status: resicache.Rejected, Miss: resicache.MissEmpty},
	},
	{name: "badly tagged", featured: true, err: resicache.ErrInvalid},
	{
		name: "outdated by its tag", featured: true, gives: "current", outcome: loadedAfter(resicache.MissTag, true), loads: 1,
		prepare: func(m *mixedReads, keys []string) {
			m.copyOld(keys)
			ok(m, m.other.InvalidateTags(m.ctx, keys...))
		},
	},
	{
		name: "under a tag that is being written", featured: true, gives: "current", outcome: loadedAfter(resicache.MissMarked, false), loads: 1,
		prepare: func(m *mixedReads, keys []string) {
			m.cacheOld(keys)
			for _, key := range keys {
				m.plantMark(tagID(key))
			}
		},
	},
	{
		name: "given a new tag", featured: true, gives: "current", outcome: loadedAndFenced, loads: 1,
		loading: func(ctx context.Context, _ *mixedReads, key string) { resicache.TagKey(ctx, key, "new for "+key) },
	},
	{
		name: "loading here, and its tag since written", featured: true, gives: "current", outcome: loadedAfter(resicache.MissLeased, false), loads: 1,
		prepare: func(m *mixedReads, keys []string) {
			m.loadOld(m.c, keys, mixedBlocked, nil)
			ok(m, m.other.InvalidateTags(m.ctx, keys...))
		},
	},
	{
		name: "loading elsewhere, and its tag since written", featured: true, gives: "current", outcome: loadedAfter(resicache.MissLeased, false), loads: 1,
		prepare: func(m *mixedReads, keys []string) {
			m.loadOld(m.other, keys, mixedBlocked, nil)
			ok(m, m.other.InvalidateTags(m.ctx, keys...))
		},
	},
	// It comes last, since a write may drop the copies of other keys.
	{name: "copied", featured: true, prepare: (*mixedReads).copyOld, gives: "old", outcome: outcome{Status: resicache.Hit, Local: true}},
}

// mixedReads is a set of reads that share no key.
type mixedReads struct {
	*world
	resicache.NopObserver
	c, other *instance
	reads    [][]string
	stateOf  map[string]*keyState

	mu       sync.Mutex
	loadsOf  map[string]int
	outcomes []outcome            // of all that c has read
	stores   resicache.NodeResult // the sum of those of its store node
}

func (w *world) mixedReads(featured bool) *mixedReads {
	m := &mixedReads{world: w, stateOf: map[string]*keyState{}, loadsOf: map[string]int{}}
	keysIn := m.chooseKeys(featured)
	so := storeOptions{LeaseTTL: mixedLease, MarkTTL: 30 * time.Millisecond, MaxLoads: 1000, NoLocalTiers: !featured}
	o := early(resicache.EarlySync, time.Hour)
	o.NotFoundTTL, o.MaxWait, o.MaxValueBytes = time.Minute, mixedMaxWait, 2000
	if featured {
		o.Tags = m.tagsOf
	}
	m.other = w.store(so).cache(o)

	so.Observers = []resicache.Observer{m}
	o.Handlers = append(o.Handlers, m.handler(1, " early"), m.handler(resicache.OrderLoad-1, ""), m.handler(resicache.OrderStore-1, " late"))
	if featured {
		o.Bloom, o.LocalEntries = w.bloom(), 1000
	}
	m.c = w.store(so).cache(o)
	m.commitRows(func(state *keyState) bool { return !state.unlisted })
	if featured {
		ok(w, m.c.RebuildBloom(w.ctx))
		w.put("warm", "v")
		ok(w, m.c.Invalidate(w.ctx, "warm"))
		eventually(w, "the tier serves", func() bool { return m.c.reads("warm", "v").Local })
	}
	m.commitRows(func(*keyState) bool { return true })
	for i := range keyStates {
		if state := &keyStates[i]; state.prepare != nil && keysIn[state] != nil {
			state.prepare(m, keysIn[state])
		}
	}
	return m
}

// chooseKeys reads each state alone, in small batches, and twice in one batch with all others.
func (m *mixedReads) chooseKeys(featured bool) map[*keyState][]string {
	var states []*keyState
	for i := range keyStates {
		if featured || !keyStates[i].featured {
			states = append(states, &keyStates[i])
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	keysIn := map[*keyState][]string{}
	for _, size := range []int{1, 3, 6, 2 * len(states)} {
		drawn := slices.Repeat(states, min(size, 2))
		random.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
		for batch := range slices.Chunk(drawn, size) {
			var keys []string
			for _, state := range batch {
				key := fmt.Sprintf("%s %d%s", state.name, len(m.stateOf), strings.Repeat(".", state.padding))
				m.stateOf[key] = state
				keys = append(keys, key)
				keysIn[state] = append(keysIn[state], key)
			}
			m.reads = append(m.reads, keys)
		}
	}
	return keysIn
}

func (m *mixedReads) commitRows(chosen func(*keyState) bool) {
	for key, state := range m.stateOf {
		if chosen(state) {
			m.put(key, "current "+key)
		}
	}
}

func (m *mixedReads) isIn(name, key string) bool {
	return m.stateOf[key] != nil && m.stateOf[key].name == name
}

// tagsOf gives a key a tag of its own, after one that all share.
func (m *mixedReads) tagsOf(key string) []string {
	if m.isIn("badly tagged", key) {
		return []string{""}
	}
	return []string{"all", strings.TrimRight(key, ".")}
}

// handler acts on the states whose names end in when.
func (m *mixedReads) handler(order int, when string) resicache.Handler[string, string] {
	return handler(order, func(_ context.Context, r *request) resicache.Verdict {
		if value, loaded := r.Value(); loaded && !strings.HasSuffix(value, r.Key()) && m.stateOf[r.Key()] != nil {
			m.Errorf("a handler of %.60q got the value %.60q", r.Key(), value)
		}
		switch {
		case m.isIn("refused"+when, r.Key()):
			return resicache.Terminate
		case m.isIn("skipped"+when, r.Key()):
			return resicache.Skip
		case m.isIn("shortened"+when, r.Key()):
			r.ShortenTTL(2 * time.Minute)
		}
		return resicache.Continue
	})
}

func oldRows(_ context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		rows[key] = "old " + key
	}
	return rows, nil
}

func (m *mixedReads) cacheOld(keys []string) {
	ok(m, receive(m, m.other.beginMany(oldRows, keys...)).err)
}

func (m *mixedReads) cacheAbsence(keys []string) {
	ok(m, receive(m, m.other.beginMany(func(context.Context, []string) (map[string]string, error) { return nil, nil }, keys...)).err)
}

func (m *mixedReads) copyOld(keys []string) {
	m.cacheOld(keys)
	m.c.many(keys...)
}

func (m *mixedReads) makeOldDue(keys []string) {
	m.cacheOld(keys)
	for _, key := range keys {
		m.makeDue(key)
	}
}

func (m *mixedReads) corrupt(keys []string) {
	m.cacheOld(keys)
	for _, key := range keys {
		m.plant(key, strings.Replace(m.entry(key), "old ", "odd ", 1))
	}
}

func (m *mixedReads) plantForeign(keys []string) {
	for _, key := range keys {
		m.plant(key, "someone else's")
	}
}

func (m *mixedReads) mark(keys []string) {
	for _, key := range keys {
		m.plantMark(id(key))
	}
}

func (m *mixedReads) failToInvalidate(keys []string) {
	m.c.tap.watch(func(cmd redis.Cmder) {
		if slices.Contains(cmd.Args(), any(lua.Invalidate.SHA)) {
			cmd.SetErr(errSevered)
		}
	})
	is(m, m.c.Invalidate(m.ctx, keys...), resicache.ErrNotInvalidated)
	m.c.unwell = true
	m.cacheOld(keys)
}

// loadOld begins a load that has read the origin before its last change.
func (m *mixedReads) loadOld(on *instance, keys []string, takes time.Duration, failure error) {
	on.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
		rows, _ := oldRows(ctx, keys)
		return rows, failure
	}, keys...)
	synctest.Wait()
}

func (m *mixedReads) query(ctx context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		m.mu.Lock()
		m.loadsOf[key]++
		m.mu.Unlock()
		state := m.stateOf[key]
		if !state.noRow {
			rows[key] = "current " + key
		}
		if state.loading != nil {
			state.loading(ctx, m, key)
		}
	}
	time.Sleep(mixedLoad)
	return rows, nil
}

type mixedResult struct {
	batchResult
	outcomes []outcome
}

type mixedResultKey struct{}

func (m *mixedReads) ChainEnd(ctx context.Context, _ resicache.Chain, outcomes []outcome, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.outcomes = append(m.outcomes, outcomes...)
	if r, found := ctx.Value(mixedResultKey{}).(*mixedResult); found {
		r.outcomes = outcomes
	}
}

func (m *mixedReads) NodeEnd(_ context.Context, node resicache.Node, result resicache.NodeResult) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if node.Name == "store" {
		m.stores.Failed += result.Failed
		m.stores.Fenced += result.Fenced
		m.stores.Verdicts[resicache.Continue] += node.Keys - result.Verdicts[resicache.Terminate]
	}
}

// read is Get for one key. In a batch, it asks for the first key twice.
func (m *mixedReads) read(keys []string) (r mixedResult) {
	ctx := context.WithValue(m.ctx, mixedResultKey{}, &r)
	if len(keys) > 1 {
		r.found, r.err = m.c.GetMany(ctx, slices.Insert(slices.Clone(keys), 2, keys[0]), m.query)
		return r
	}
	value, err := m.c.Get(ctx, keys[0], func(ctx context.Context, key string) (string, error) {
		if rows, _ := m.query(ctx, []string{key}); len(rows) > 0 {
			return rows[key], nil
		}
		return "", resicache.ErrNotFound
	})
	if err == nil {
		r.found = map[string]string{keys[0]: value}
	}
	r.err = err
	return r
}

func (m *mixedReads) checkRead(keys []string, got mixedResult) {
	equal(m, len(got.outcomes), len(keys))
	var firstErr error
	for i, key := range keys {
		state := m.stateOf[key]
		where := fmt.Sprintf("%q, key %d of %d", state.name, i+1, len(keys))
		row, found := got.found[key]
		check(m, found == (state.err == nil) && (!found || row == state.gives+" "+key), "%s gave %.60q, want the version %q", where, row, state.gives)
		check(m, m.loadsOf[key] == state.loads, "%s was loaded %d times", where, m.loadsOf[key])

		o := got.outcomes[i]
		check(m, (o.Err != nil) == (o.Bypassed || o.Status == resicache.WriteBackFailed), "%s has the outcome %+v", where, o)
		o.Err = nil
		check(m, o == state.outcome, "%s has the outcome %+v, want %+v", where, o, state.outcome)
		if firstErr == nil && (len(keys) == 1 || !errors.Is(state.err, resicache.ErrNotFound)) {
			firstErr = state.err
		}
	}
	is(m, got.err, firstErr)
}

// checkCached finds what was stored under its own key and TTL, and no other answer or lease of these reads.
func (m *mixedReads) checkCached(on *instance) {
	for key, state := range m.stateOf {
		r := on.peek(key)
		switch {
		case on == m.c && state.outcome.Bypassed:
			is(m, r.err, resicache.ErrMiss)
		case state.outcome.Stored:
			is(m, r.err, state.err)
			check(m, state.noRow || r.value == state.gives+" "+key, "%q is cached as %.60q", state.name, r.value)
		case state.loads > 0:
			check(m, !strings.HasPrefix(r.value, "current"), "%q is cached", state.name)
		}
		if state.outcome.Stored && state.padding == 0 {
			ttl := cmp.Or(state.ttl, time.Hour)
			between(m, m.ttl(key), ttl-5*time.Second, ttl)
		}
		check(m, r.Miss != resicache.MissLeased || state.name == "hanging elsewhere", "%q is left with a lease", state.name)
	}
}

// checkStats counts the outcomes again.
func (m *mixedReads) checkStats() {
	got := m.c.Stats()
	want := resicache.Stats{Loads: got.Loads, BloomBuilds: got.BloomBuilds}
	byStatus := []*uint64{&want.Missed, &want.Hits, &want.Rejected, &want.Loaded, &want.WriteBackFailed, &want.LoadFailed, &want.Refused}
	count := func(counter *uint64, counts bool) {
		if counts {
			*counter++
		}
	}
	for _, o := range m.outcomes {
		count(byStatus[o.Status], true)
		count(&want.LocalHits, o.Local)
		count(&want.Followers, o.Role == resicache.Follower)
		count(&want.Bypassed, o.Bypassed)
		count(&want.Unusable, o.Miss == resicache.MissCorrupt || o.Miss == resicache.MissFormat)
		count(&want.FencedFills, o.Fenced)
		count(&want.Reloads, o.Due)
	}
	for key := range m.stateOf {
		count(&want.WaitTimeouts, m.isIn("hanging elsewhere", key))
	}
	equal(m, got, want)
	equal(m, m.stores, resicache.NodeResult{Failed: int(want.WriteBackFailed), Fenced: int(want.FencedFills)})
}
