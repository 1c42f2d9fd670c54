package resicache_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

var wholeSweep = flag.Bool("whole-sweep", false, "strike each step of each call in every setting, and not in one")

// Each call is held at each of its steps, where each mishap strikes it. The same things must hold every time.
func TestAnyMishapAtAnyStepOfARead(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for _, call := range sweptCalls {
		t.Run(call.name, func(t *testing.T) {
			t.Parallel()
			for _, step := range call.steps {
				for _, m := range mishaps {
					for _, in := range call.settingsFor(step, m) {
						t.Run(step+"/"+m.name+"/"+in.name, func(t *testing.T) {
							bubble(t, func(w *world, _ *miniredis.Miniredis) { call.stage(w, in, step).play(m) })
						})
					}
				}
			}
		})
	}
}

func (call sweptCall) settingsFor(step string, m mishap) []setting {
	if m.strikesAt != nil && !m.strikesAt(step) {
		return nil
	}
	fitting := slices.DeleteFunc(slices.Clone(settings), func(in setting) bool {
		return !in.featured && slices.Contains(featureSteps, step) || call.ignoresOrigin && in.write != nil || !in.followers && !*wholeSweep
	})
	if *wholeSweep {
		return fitting
	}
	chosen := crc32.ChecksumIEEE([]byte(call.name+step+m.name)) % uint32(len(fitting))
	return fitting[chosen : chosen+1]
}

// sweptCall is a call, with what it finds.
type sweptCall struct {
	name     string
	steps    []string
	keys     int
	mode     resicache.EarlyMode
	maxLoads int
	prepare  func(*readTrial)
	run      func(context.Context, *readTrial) batchResult // by default, a read

	loads         int // of a key by all callers, at most, if nothing goes wrong
	overwrites    bool
	ignoresOrigin bool
	outlastsClose bool
	mayRunOut     bool // of a short deadline while Redis hangs: its callers wait for another load, or have no deadline of their own
}

var featureSteps = []string{"before bloom_check", "before tag_pin", "before tag_pin 2", "before lookup 2", "before bloom_add", "before announce"}

// The first call has every step. The others have those at which they differ.
var sweptCalls = []sweptCall{
	{name: "GetMany", keys: 3, loads: 1, steps: []string{
		"before lookup", "before bloom_check", "before acquire", "after acquire", "first handler", "before tag_pin",
		"loader", "before tag_pin 2", "last handler", "before fill", "after fill",
	}},
	{name: "Get", keys: 1, loads: 1, steps: []string{"before acquire"}},
	{
		name: "GetMany that stores nothing", keys: 3, loads: 4, steps: []string{"before release"},
		prepare: func(t *readTrial) { t.unstored = true },
	},
	{name: "GetMany during a write", keys: 3, loads: 3, steps: []string{"loader"}, prepare: (*readTrial).markKeys},
	{
		name: "GetMany behind another instance", keys: 3, mayRunOut: true, steps: []string{waitingStep, "after acquire 2", "before lookup 2"},
		prepare: func(t *readTrial) { t.block(t.other, t.keys...) },
	},
	{
		name: "Get that is queued for a slot", keys: 1, loads: 1, maxLoads: 1, steps: []string{waitingStep},
		prepare: func(t *readTrial) { t.block(t.c, "blocking") },
	},
	{name: "Get in a loader", keys: 1, loads: 1, maxLoads: 1, mayRunOut: true, steps: []string{"loader"}, run: inLoader},
	{
		name: "Set", keys: 1, overwrites: true, ignoresOrigin: true, outlastsClose: true, prepare: (*readTrial).copyOld, run: setKey,
		steps: []string{"after acquire", "last handler", "before fill", "before announce"},
	},
	{name: "Refresh", keys: 1, loads: 1, overwrites: true, prepare: (*readTrial).copyOld, run: refreshKey, steps: []string{"loader", "after fill"}},
	{name: "Refresh of a missing key", keys: 1, loads: 2, overwrites: true, mayRunOut: true, run: refreshKey, steps: []string{"after acquire"}},
	{
		name: "reload", keys: 3, loads: 1, mode: resicache.EarlySync, prepare: (*readTrial).makeOldDue,
		steps: []string{"before acquire", "loader", "before fill"},
	},
	{
		name: "background reload", keys: 3, loads: 1, mode: resicache.EarlyLogical, outlastsClose: true, prepare: (*readTrial).makeOldDue,
		steps: []string{"after acquire", "loader"},
	},
}

func setKey(ctx context.Context, t *readTrial) batchResult {
	row := "current " + t.keys[0]
	return t.resultOf(row, t.c.Set(ctx, t.keys[0], row))
}

func refreshKey(ctx context.Context, t *readTrial) batchResult {
	return t.resultOf(t.c.Refresh(ctx, t.keys[0], t.loader(t.c)))
}

func inLoader(ctx context.Context, t *readTrial) batchResult {
	outer := t.c.cache(options{Name: "outer"})
	return t.resultOf(outer.Get(ctx, "k", func(ctx context.Context, _ string) (string, error) {
		resicache.DoNotCache(ctx)
		r := t.read(ctx, t.c)
		return r.found[t.keys[0]], r.err
	}))
}

func (t *readTrial) markKeys() {
	for _, key := range t.keys {
		t.plantMark(id(key))
	}
}

func (t *readTrial) block(on *instance, keys ...string) {
	go on.GetMany(t.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) { //nolint:errcheck // a mishap may fail it
		defer time.Sleep(sceneBlocked)
		if t.named != nil {
			resicache.Tag(ctx, t.named...)
		}
		return t.loadAll(ctx, keys)
	})
	synctest.Wait()
}

func (t *readTrial) cacheOld() {
	t.commit("old")
	ok(t, t.read(t.ctx, t.other).err)
	t.commit("current")
	t.versions = append(t.versions, "old")
}

func (t *readTrial) copyOld() {
	t.cacheOld()
	if t.in.featured {
		eventually(t, "the other instance has a copy", func() bool { return t.other.peek(t.keys[0]).Local })
	}
}

func (t *readTrial) makeOldDue() {
	t.cacheOld()
	for _, key := range t.keys {
		t.makeDue(key)
	}
}

// setting is what surrounds a call.
type setting struct {
	name      string
	featured  bool // with tags and a Bloom guard, and for a call that replaces a value, a local tier elsewhere
	followers bool
	write     func(*readTrial) error // comes at the held step, before the late followers begin
}

func writeKeys(t *readTrial) error { return t.other.Invalidate(t.ctx, t.keys...) }

func writeTag(name string) func(*readTrial) error {
	return func(t *readTrial) error { return t.other.InvalidateTags(t.ctx, name) }
}

var settings = []setting{
	{name: "alone"},
	{name: "followed", followers: true},
	{name: "overtaken", followers: true, write: writeKeys},
	{name: "featured, alone", featured: true},
	{name: "featured, followed", featured: true, followers: true},
	{name: "featured, overtaken by the key's tag", featured: true, followers: true, write: writeTag("of the key")},
	{name: "featured, overtaken by the loader's tag", featured: true, followers: true, write: writeTag("of the loader")},
}

// mishap strikes while a step is held, and lets it go on.
type mishap struct {
	name      string
	deadline  time.Duration          // of each caller
	strikesAt func(step string) bool // nil for any
	strike    func(*readTrial)
}

func isNoUserStep(step string) bool    { return !isUserStep(step) }
func isHandlerStep(step string) bool   { return strings.HasSuffix(step, "handler") }
func isNoRequestStep(step string) bool { return !strings.HasPrefix(step, "before") }

var mishaps = []mishap{
	{name: "the caller leaves", strikesAt: isNoRequestStep, strike: func(t *readTrial) { t.cancel(t.callers[:1]) }},
	{name: "all leave", strike: func(t *readTrial) { t.cancel(t.callers) }},
	{name: "Close", strike: (*readTrial).closeStore},
	{name: "the step fails", strike: (*readTrial).breakStep},
	{name: "Goexit", strikesAt: isHandlerStep, strike: (*readTrial).exitStep},
	{name: "it outlasts a lease", strikesAt: isUserStep, strike: (*readTrial).dawdle},
	{name: "Redis is down", strikesAt: isUserStep, strike: func(t *readTrial) { t.cutOff(severed) }},
	{name: "Redis hangs", strikesAt: isNoUserStep, strike: func(t *readTrial) { t.cutOff(frozen) }},
	{name: "Redis hangs past the deadline", strikesAt: isNoUserStep, deadline: sceneDeadline, strike: func(t *readTrial) { t.cutOff(frozen) }},
}

func (t *readTrial) dawdle() {
	time.Sleep(sceneLease + sceneHold)
	ok(t, t.heldIn.Err())
	t.held.open()
}

func (t *readTrial) cancel(leaving []*caller) {
	for _, c := range leaving {
		c.mayFail = append(c.mayFail, context.Canceled)
		c.cancel()
	}
	t.returnAtOnce(leaving)
	if isUserStep(t.holdAt) && t.call.mode != resicache.EarlyLogical && (len(leaving) == len(t.callers) || t.call.overwrites) {
		check(t, t.heldIn.Err() != nil, "nobody waits for the %s, and its context goes on", t.holdAt)
	}
	t.spareLoads++ // if it came too early to be shared
	t.held.open()
}

func (t *readTrial) returnAtOnce(callers []*caller) {
	synctest.Wait()
	for _, c := range callers {
		check(t, len(c.done) == 1, "%s has not returned", c.name)
	}
}

func (t *readTrial) closeStore() {
	t.allMayFail(resicache.ErrClosed)
	t.spareLoads++
	t.closed = async(t.c.Close)
	if isUserStep(t.holdAt) {
		var grace time.Duration
		if t.call.outlastsClose {
			grace = sceneLease
		}
		equal(t, expect.Timed(func() { receive(t, t.heldIn.Done()) }), grace)
		t.returnAtOnce(t.callers)
	}
	synctest.Wait()
	t.held.open()
}

func (t *readTrial) breakStep() {
	t.breaks = true
	if isRedisStep(t.holdAt) {
		t.redisFails()
		t.leaseMayStay = strings.Contains(t.holdAt, "release")
	} else {
		t.allMayFail(errCrash)
		t.spareLoads += 2
	}
	t.held.open()
}

func (t *readTrial) exitStep() {
	t.exits = true
	t.breakStep()
}

func (t *readTrial) cutOff(state wireState) {
	t.redisFails()
	t.leaseMayStay = true
	t.c.wire.set(state)
	if state == frozen && isRedisStep(t.holdAt) {
		time.AfterFunc(2*sceneTimeout, t.held.open)
	} else {
		t.held.open()
	}
}

func (t *readTrial) redisFails() {
	t.spareLoads += 3 // one under the lost lease, and two that take turns without one
	t.patience += 4 * sceneTimeout
	if t.call.overwrites {
		t.callers[0].mayFail = append(t.callers[0].mayFail, resicache.ErrUnavailable, resicache.ErrNotInvalidated, context.DeadlineExceeded)
	}
}

func (t *readTrial) allMayFail(err error) {
	for _, c := range t.callers {
		c.mayFail = append(c.mayFail, err)
	}
}

// readTrial is a scene with its callers, and with what its mishap excuses.
type readTrial struct {
	*readScene
	call     sweptCall
	in       setting
	deadline time.Duration
	versions []string // that a caller who begins now may get

	callers []*caller // on c; the first makes the call
	remote  *caller
	heldIn  context.Context
	closed  <-chan error

	patience     time.Duration
	spareLoads   int
	leaseMayStay bool
}

type caller struct {
	name     string
	cancel   context.CancelFunc
	done     <-chan batchResult
	versions []string
	mayFail  []error
}

// errCrash stands for any PanicError in mayFail.
var errCrash = errors.New("a panic")

func (call sweptCall) stage(w *world, in setting, holdAt string) *readTrial {
	s := &readScene{world: w, keys: []string{"a", "b", "c"}[:call.keys], holdAt: holdAt, held: w.gate()}
	t := &readTrial{readScene: s, call: call, in: in, versions: []string{"current"}, patience: sceneBlocked + sceneHold}
	s.commit("current")
	tiered := in.featured && call.overwrites && call.prepare != nil
	so := storeOptions{Timeout: sceneTimeout, LeaseTTL: sceneLease, MarkTTL: 30 * time.Millisecond, NoLocalTiers: !tiered, NoBloomGuards: !in.featured}
	o := options{TTL: time.Hour, Disable: resicache.Jitter, Early: resicache.Early{Mode: call.mode}}
	if in.featured {
		o = withTags(o, "of the key")
		s.named = []string{"of the loader"}
	}
	elsewhere := o
	if tiered {
		elsewhere.LocalEntries = 10
	}
	s.other = w.store(so).cache(elsewhere)

	so.MaxLoads = call.maxLoads
	o.Handlers = s.handlers()
	if in.featured {
		o.Bloom = w.bloom()
	}
	s.c = w.store(so).cache(o)
	s.c.tap.intercept(s.roundTrip)
	if in.featured {
		s.other.fetch(w.ctx, "makes the tags", s.loader(s.other))
		w.put("blocking", "v")
		ok(w, s.c.RebuildBloom(w.ctx))
	}
	synctest.Wait()
	if call.prepare != nil {
		call.prepare(t)
	}
	return t
}

func (t *readTrial) begin(ctx context.Context, name string, run func(context.Context) batchResult) *caller {
	c := &caller{name: name, versions: append(slices.Clone(t.versions), "new")}
	ctx, c.cancel = endingAsNotFound(ctx, t.deadline)
	t.Cleanup(c.cancel)
	c.done = async(func() batchResult { return run(ctx) })
	return c
}

func (t *readTrial) beginCall() {
	t.beginSteps()
	first := t.begin(t.ctx, "the caller", func(ctx context.Context) batchResult {
		if t.call.run != nil {
			return t.call.run(ctx, t)
		}
		return t.read(ctx, t.c)
	})
	t.callers = slices.Insert(t.callers, 0, first)
	if t.holdAt == waitingStep {
		time.AfterFunc(sceneLoad, func() { t.reach(t.ctx, waitingStep) })
	}
}

func (t *readTrial) beginFollowers(ctx context.Context, name string, mayFail ...error) {
	for range 5 {
		follower := t.begin(ctx, name, func(ctx context.Context) batchResult { return t.read(ctx, t.c) })
		follower.mayFail = slices.Clone(mayFail)
		t.callers = append(t.callers, follower)
	}
}

func (t *readTrial) beginLateFollowers() {
	var mayFail []error
	// They need Redis to vouch for the tags of a load that began before them, or to say when a lease that they wait for ends.
	if t.deadline > 0 && (t.in.featured || t.holdAt == "after acquire") {
		mayFail = append(mayFail, context.DeadlineExceeded)
	}
	t.beginFollowers(t.ctx, "a late follower", mayFail...)
	t.remote = &caller{name: "the other instance", versions: append(slices.Clone(t.versions), "new")}
	t.remote.done = async(func() batchResult { return t.read(t.ctx, t.other) })
}

func (t *readTrial) play(m mishap) {
	t.deadline = m.deadline
	parked := t.gate()
	if t.in.followers && t.call.mode == resicache.EarlyOff {
		t.beginFollowers(context.WithValue(t.ctx, parkedKey{}, parked), "an early follower")
		synctest.Wait()
	}
	t.beginCall()
	t.heldIn = receive(t, t.held.entered)
	parked.open()
	synctest.Wait()
	if t.in.write != nil {
		t.overtake()
	}
	if t.in.followers {
		t.beginLateFollowers()
	}
	time.Sleep(sceneHold)
	m.strike(t)
	t.checkAnswers()
	t.checkNothingIsLeft()
	t.checkNextStampede()
}

func (t *readTrial) overtake() {
	t.commit("new")
	ok(t, t.in.write(t))
	t.versions = nil
	t.spareLoads += 3
	if t.call.overwrites {
		t.callers[0].mayFail = append(t.callers[0].mayFail, resicache.ErrFenced)
	}
}

func (t *readTrial) checkAnswers() {
	if t.deadline > 0 && t.call.mayRunOut {
		t.allMayFail(context.DeadlineExceeded)
	}
	var first batchResult
	between(t, expect.Timed(func() {
		first = t.answerOf(t.callers[0])
		for _, c := range t.callers[1:] {
			t.answerOf(c)
		}
	}), 0, t.patience)
	if t.call.overwrites && first.err == nil {
		t.versions = slices.DeleteFunc(t.versions, func(version string) bool { return version == "old" })
		t.hasVersion("a later read", t.read(t.ctx, t.other), append(t.versions, "new")...)
	}
	if t.remote != nil {
		between(t, expect.Timed(func() { t.answerOf(t.remote) }), 0, t.patience)
	}
	if t.closed != nil {
		between(t, expect.Timed(func() { ok(t, receive(t, t.closed)) }), 0, t.patience)
	}
	between(t, t.mostLoadsOfAKey(), 0, t.call.loads+t.spareLoads)
}

func (t *readTrial) answerOf(c *caller) batchResult {
	t.Helper()
	r := receive(t, c.done)
	t.hasVersion(c.name, r, c.versions...)
	err := r.err
	if _, crashed := errors.AsType[*resicache.PanicError](err); crashed {
		err = errCrash
	}
	excused := slices.ContainsFunc(c.mayFail, func(target error) bool { return errors.Is(err, target) })
	check(t, err == nil || excused, "%s failed: %v", c.name, r.err)
	return r
}

func (t *readTrial) checkNothingIsLeft() {
	if t.leaseMayStay {
		time.Sleep(2 * sceneTimeout)
		t.c.heal()
		time.Sleep(sceneLease)
	}
	time.Sleep(sceneBlocked + sceneHold)
	if t.closed == nil {
		t.c.awaitRecovery()
	}
	for _, key := range t.keys {
		check(t, !t.isGranted(key), "%s is left as %q", key, t.entry(key))
	}
	t.c.isIdle()
	t.other.isIdle()

	before := len(t.stepsSoFar())
	time.Sleep(sceneLease / 3)
	equal(t, fmt.Sprint(t.stepsSoFar()[before:]), "[]")

	// No local tier serves another value than Redis has.
	for _, key := range t.keys {
		if r := t.other.peek(key); r.err == nil {
			check(t, t.entry(key) == "" || strings.Contains(t.entry(key), r.value), "%q is served, and Redis has %q", r.value, t.entry(key))
			t.hasVersion("a last read", batchResult{found: map[string]string{key: r.value}, err: resicache.ErrMiss}, append(t.versions, "new")...)
		}
	}
}

func (t *readTrial) checkNextStampede() {
	if t.closed != nil {
		return
	}
	t.unstored = false
	for _, key := range t.keys {
		t.evict(id(key))
	}
	t.commit("last")
	t.forgetLoads()
	read := func() batchResult { return t.read(t.ctx, t.c) }
	equal(t, expect.Timed(func() {
		for _, done := range []<-chan batchResult{async(read), async(read)} {
			r := receive(t, done)
			ok(t, r.err)
			t.hasVersion("the next stampede", r, "last")
		}
	}), sceneLoad)
	equal(t, t.mostLoadsOfAKey(), 1)
	check(t, strings.Contains(t.entry(t.keys[0]), "last"), "the next load was not stored")
}
