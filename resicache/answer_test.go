package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// turnsDown has Redis refuse the round trips that have a command of this name; see commandName. With "" it refuses none.
func (n *node) turnsDown(command string) {
	n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		isRefused := func(cmd redis.Cmder) bool { return command != "" && commandName(cmd) == command }
		if !slices.ContainsFunc(cmds, isRefused) {
			return send()
		}
		return refuseForMemory(cmds)
	})
}

func refuseForMemory(cmds []redis.Cmder) error {
	const full = memredis.Refusal("OOM command not allowed")
	for _, cmd := range cmds {
		cmd.SetErr(full)
	}
	return full
}

// firstTag is [brittle] for a value with pointers. It knows no limit, and takes an empty payload for a value.
type firstTag struct{ brittle }

func (c firstTag) Marshal(s *shop) ([]byte, error) { return c.brittle.Marshal(s.Tags[0]) }

func (c firstTag) Unmarshal(data []byte) (*shop, error) {
	text, err := c.brittle.Unmarshal(data)
	return &shop{Tags: []string{text}}, err
}

const sharedLimit, sharedLoadTimeout = 100, 20 * time.Millisecond

// originAnswer is a way for a load to end.
type originAnswer struct {
	name       string
	text       string // of the value, if there is one
	err        error
	custom     bool  // it needs firstTag for a codec
	unstorable error // why
	uncopyable bool  // so that each caller has to load its own
}

var originAnswers = []originAnswer{
	{name: "a value", text: "v"},
	{name: "a value at the limit", text: strings.Repeat("v", sharedLimit), custom: true},
	{name: "a value over the limit", text: strings.Repeat("v", sharedLimit+1), unstorable: resicache.ErrTooLarge},
	{name: "an unencodable value", text: "unencodable", custom: true, unstorable: errCodec, uncopyable: true},
	{name: "an undecodable value", text: "undecodable", custom: true, uncopyable: true},
	{name: "an absence", err: resicache.ErrNotFound},
	{name: "a failure", err: errOrigin},
	{name: "a query's own timeout", err: context.DeadlineExceeded},
	{name: "a cancelled query", err: context.Canceled},
	{name: "a hang", err: resicache.ErrLoadTimeout},
	{name: "a panic", err: errCrash},
}

func (a originAnswer) failure() error {
	if errors.Is(a.err, resicache.ErrNotFound) {
		return nil
	}
	return a.err
}

func (a originAnswer) load(ctx context.Context) (*shop, error) {
	time.Sleep(time.Millisecond)
	switch a.name {
	case "a hang":
		<-ctx.Done()
		return nil, ctx.Err()
	case "a panic":
		panic(a.err)
	}
	return &shop{Tags: []string{a.text}}, a.err
}

// flightSetting is what a flight meets on its way.
type flightSetting struct {
	before, during func(n *node, key string)
	skips          bool    // a handler says so
	hasNoTTL       bool    // likewise
	namesTag       bool    // one that is new, so that the answer is not stored even if it could be
	outcome        outcome // of a sound answer, but for Role and Err
}

var flightSettings = map[string]flightSetting{
	"under a lease": {outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty, Stored: true}},
	"skipped":       {skips: true, outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty}},
	"given no TTL":  {hasNoTTL: true, outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty}},
	"overtaken": {
		during:  func(n *node, key string) { n.w.evict(id(key)) },
		outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty, Fenced: true},
	},
	"under a new tag": {namesTag: true, outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty, Fenced: true}},
	"refused its tag": {
		namesTag: true, before: func(n *node, _ string) { n.turnsDown(lua.TagPin.Name) },
		outcome: outcome{Status: resicache.WriteBackFailed, Miss: resicache.MissEmpty},
	},
	"during a write": {
		before:  func(n *node, key string) { n.w.plantMark(id(key)) },
		outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissMarked},
	},
	"in an outage": {
		before:  func(n *node, _ string) { n.wire.set(severed) },
		outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissBypassed, Bypassed: true},
	},
	"refused a lease": {
		before:  func(n *node, _ string) { n.turnsDown(lua.Acquire.Name) },
		outcome: outcome{Status: resicache.Loaded, Miss: resicache.MissEmpty, Bypassed: true},
	},
	"refused its fill": {
		before:  func(n *node, _ string) { n.turnsDown(lua.Fill.Name) },
		outcome: outcome{Status: resicache.WriteBackFailed, Miss: resicache.MissEmpty},
	},
}

// outcomeOf is the reference. Its Err is what the real one must match.
func (in flightSetting) outcomeOf(a originAnswer) outcome {
	o := in.outcome
	triesToStore := o.Stored || o.Fenced || o.Status == resicache.WriteBackFailed
	switch {
	case a.failure() != nil:
		o = outcome{Status: resicache.LoadFailed, Miss: o.Miss, Bypassed: o.Bypassed}
	case a.unstorable != nil && triesToStore && !in.namesTag:
		return outcome{Status: resicache.WriteBackFailed, Miss: o.Miss, Err: a.unstorable}
	}
	if o.Bypassed || o.Status == resicache.WriteBackFailed {
		o.Err = resicache.ErrUnavailable
	}
	return o
}

// shopResult is a read's result, whose caller has since changed the value.
type shopResult struct {
	result
	shop *shop
}

type shopCache = resicache.Cache[string, *shop]

func beginShopRead(ctx context.Context, c *shopCache, key string, load func(context.Context, string) (*shop, error)) <-chan shopResult {
	return async(func() (r shopResult) {
		r.shop, r.outcome, r.err = c.Fetch(ctx, key, load)
		if r.shop != nil {
			r.value = r.shop.Tags[0]
			r.shop.Tags[0] = "scribbled"
		}
		return r
	})
}

func TestCallersShareOneLoadWhateverItGivesAndWhateverBecomesOfIt(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, in := range flightSettings {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				n := w.store(storeOptions{NoLocalTiers: true})
				for _, custom := range []bool{false, true} {
					c := newCache(n, in.options(custom))
					for _, a := range originAnswers {
						if custom && a.failure() == nil || !custom && !a.custom {
							in.share(n, c, fmt.Sprint(a.name, ", custom codec: ", custom), a)
						}
					}
				}
			})
		})
	}
}

func (in flightSetting) options(custom bool) shopOptions {
	o := shopOptions{MaxValueBytes: sharedLimit, LoadTimeout: sharedLoadTimeout, NotFoundTTL: time.Hour}
	if custom {
		o.Codec = firstTag{}
	}
	if in.namesTag {
		o.Tags = func(string) []string { return nil }
	}
	type shopRequest = resicache.Request[string, *shop]
	o.Handlers = []resicache.Handler[string, *shop]{
		{Order: resicache.OrderSingleFlight - 1, Handle: func(ctx context.Context, _ *shopRequest) resicache.Verdict { return park(ctx, nil) }},
		{Order: resicache.OrderLoad - 1, Handle: func(_ context.Context, r *shopRequest) resicache.Verdict {
			if in.hasNoTTL {
				r.ShortenTTL(0)
			}
			if in.skips {
				return resicache.Skip
			}
			return resicache.Continue
		}},
	}
	return o
}

// share has three callers miss before the first begins its flight.
func (in flightSetting) share(n *node, c *shopCache, key string, a originAnswer) {
	const callers = 3
	w, parked := n.w, n.w.gate()
	if in.before != nil {
		in.before(n, key)
	}
	var loads atomic.Int64
	var first atomic.Pointer[shop]
	load := func(ctx context.Context, _ string) (*shop, error) {
		loads.Add(1)
		if in.namesTag {
			resicache.Tag(ctx, key)
		}
		s, err := a.load(ctx)
		first.CompareAndSwap(nil, s)
		return s, err
	}
	var reads []<-chan shopResult
	for range callers {
		reads = append(reads, beginShopRead(context.WithValue(w.ctx, parkedKey{}, parked), c, key, load))
		receive(w, parked.entered)
	}
	parked.open()
	synctest.Wait()
	if in.during != nil {
		in.during(n, key)
	}

	leaders := 0
	for _, read := range reads {
		got := receive(w, read)
		check(w, got.value == a.text && strings.Contains(fmt.Sprint(got.err), fmt.Sprint(a.err)), "%s: a caller got %q, %v", key, got.value, got.err)
		if a.uncopyable && got.shop != first.Load() {
			check(w, got.Status == resicache.Loaded && !got.Stored, "%s: a caller took its turn at the lease: %+v", key, got.outcome)
			continue
		}
		want := in.outcomeOf(a)
		is(w, got.Err, want.Err)
		want.Err, want.Role = got.Err, resicache.Follower
		if got.Role == resicache.Leader {
			leaders++
			want.Role = resicache.Leader
			check(w, a.err != nil || got.shop == first.Load(), "%s: the leader got a copy", key)
		}
		check(w, got.outcome == want, "%s: got %+v, want %+v", key, got.outcome, want)
	}
	check(w, leaders == 1, "%s had %d leaders", key, leaders)
	check(w, loads.Load() == 1 || a.uncopyable && loads.Load() == callers, "%s was loaded %d times", key, loads.Load())
	synctest.Wait() // for a lease that is given back
}

func TestCallersThatWaitForAnotherInstanceEachGetAnAnswerOfTheirOwn(t *testing.T) {
	inBubble(t, func(w *world) {
		o := shopOptions{NotFoundTTL: time.Hour}
		c, other := newCache(w.store(storeOptions{}), o), newCache(w.store(storeOptions{}), o)
		for _, a := range []originAnswer{{name: "a value", text: "v"}, {name: "an absence", err: resicache.ErrNotFound}} {
			beginShopRead(w.ctx, other, a.name, func(ctx context.Context, _ string) (*shop, error) { return a.load(ctx) })
			var reads []<-chan shopResult
			for range 3 {
				synctest.Wait()
				reads = append(reads, beginShopRead(w.ctx, c, a.name, giving[string](&shop{Tags: []string{"its own"}})))
			}
			for _, read := range reads {
				equal(w, receive(w, read).gives(w, a.text), outcome{Status: resicache.Hit, Role: resicache.Follower, Miss: resicache.MissLeased})
			}
		}
	})
}

func TestFollowerReportsItsOwnLookupAndNotTheLeaders(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(handlers(handler(resicache.OrderSingleFlight-1, park)))
		w.plantMark(id("k"))
		begin := func() (*gate, <-chan result) {
			parked := w.gate()
			read := c.begin(context.WithValue(w.ctx, parkedKey{}, parked), "k", taking(time.Millisecond))
			receive(w, parked.entered)
			return parked, read
		}
		first, leader := begin()
		c.wire.set(severed)
		second, follower := begin()
		first.open()
		synctest.Wait()
		second.open()

		equal(w, receive(w, leader).gives(w, "k"), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissMarked})
		got := receive(w, follower).gives(w, "k")
		is(w, got.Err, resicache.ErrUnavailable)
		equal(w, got, outcome{Status: resicache.Loaded, Role: resicache.Follower, Miss: resicache.MissBypassed, Bypassed: true, Err: got.Err})
	})
}
