package bloom

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// roundTrip is how long each command of a watched build takes to reach Redis.
const roundTrip = 7 * time.Millisecond

// A starter is one of the ways in which a build begins.
type starter struct {
	mode       wire.Mode
	background bool
}

var starters = []starter{{mode: wire.Force}, {mode: wire.Load, background: true}}

// step is a command of a build, or its scan.
type step struct {
	what string
	at   time.Duration // when it began, by the link's clock
	life string        // the milliseconds that it gives the filter
}

// watched is a filter whose builds are recorded step by step.
type watched struct {
	*Filter
	server   *memredis.Server
	close    context.CancelFunc
	ids      []string // that the origin has
	scanTime time.Duration
	// disturb runs before a command lands, and fails it with its error.
	disturb func(what string, cmd redis.Cmder) error

	mu       sync.Mutex
	steps    []step
	underWay int
}

func withWatched(t *testing.T, test func(*testing.T, *watched)) {
	withFilter(t, nil, func(t *testing.T, f *Filter, server *memredis.Server) {
		w := &watched{Filter: f, server: server, ids: []string{"first", "second", "third"}}
		w.disturb = func(string, redis.Cmder) error { return nil }
		f.Closing, w.close = context.WithCancel(t.Context())
		f.IDs = w.origin
		for _, script := range []*lua.Script{lua.BloomBegin, lua.BloomMerge, lua.BloomFinish, lua.BloomDiscard} {
			server.Direct.ScriptLoad(t.Context(), script.Source) // so that each step is one command
		}
		server.SetFault(w.watch)
		test(t, w)
	})
}

// enter records a step, which is under way until leave.
func (w *watched) enter(s step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.at = w.Link.Now()
	w.steps = append(w.steps, s)
	w.underWay++
}

func (w *watched) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.underWay--
}

// take returns the steps since its last call, and how many are still under way.
func (w *watched) take() (steps []step, underWay int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	steps, w.steps = w.steps, nil
	return steps, w.underWay
}

// origin is deaf to its context for as long as its query runs.
func (w *watched) origin(context.Context) iter.Seq2[string, error] {
	w.enter(step{what: "scan"}) // a query may take its snapshot before the first row is read
	return func(yield func(string, error) bool) {
		defer w.leave()
		time.Sleep(w.scanTime)
		for _, id := range w.ids {
			if !yield(id, nil) {
				return
			}
		}
	}
}

func (w *watched) watch(_ context.Context, cmd redis.Cmder) error {
	s, ofABuild := stepOf(cmd)
	if !ofABuild {
		return nil
	}
	w.enter(s)
	defer w.leave()
	time.Sleep(roundTrip)
	return w.disturb(s.what, cmd)
}

func stepOf(cmd redis.Cmder) (_ step, ofABuild bool) {
	var args []string // the call's own, which go by pointer
	for _, arg := range cmd.Args() {
		if text, own := arg.(*string); own {
			args = append(args, *text)
		}
	}
	if cmd.Name() != "evalsha" {
		return step{}, false
	}
	switch cmd.Args()[1] {
	case lua.BloomBegin.SHA:
		return step{what: "begin", life: args[1]}, true
	case lua.BloomMerge.SHA:
		if args[3] == "" {
			return step{what: "renew", life: args[1]}, true
		}
		return step{what: "merge at " + args[2], life: args[1]}, true
	case lua.BloomFinish.SHA:
		return step{what: "finish", life: args[1]}, true
	case lua.BloomDiscard.SHA:
		return step{what: "discard"}, true
	}
	return step{}, false
}

// start begins a build as a store does.
func (w *watched) start(ctx context.Context, how starter) <-chan error {
	result := make(chan error, 1)
	if !how.background {
		w.Pool.Go(func() { result <- w.Build(ctx, how.mode) })
		return result
	}
	w.Observe = func(_ context.Context, build func(context.Context) error) error {
		err := build(ctx)
		result <- err
		return err
	}
	w.replace()
	return result
}

func names(steps []step) (all []string) {
	for _, s := range steps {
		all = append(all, s.what)
	}
	return all
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// schedule is what a build that begins now must do, if the primary is young until the link's clock shows youngUntil.
func (w *watched) schedule(youngUntil time.Duration) []step {
	lease := millis(w.LeaseTTL)
	granted := w.Link.Now() + roundTrip
	at := max(granted, youngUntil) + w.MarkLifetime + w.ReplicaLag
	steps := []step{{"begin", w.Link.Now(), lease}, {"scan", at, ""}}
	at += w.scanTime
	for offset := 0; offset < int(w.Size.Bits/8); offset += mergeChunk {
		steps = append(steps, step{fmt.Sprint("merge at ", offset), at, lease})
		at += roundTrip
	}
	steps = append(steps, step{"finish", at, millis(w.TTL)})
	for due := granted + w.LeaseTTL/3; due < at; due += w.LeaseTTL / 3 {
		next := slices.IndexFunc(steps, func(s step) bool { return s.at > due })
		steps = slices.Insert(steps, next, step{"renew", due, lease})
	}
	return steps
}

// Each setting is the shortest in some case and the longest in another, so that none can stand in for another, or limit it.
func TestABuildKeepsToItsScheduleWhateverItsSettings(t *testing.T) {
	expect.Long(t)
	const ms, s, m, day = time.Millisecond, time.Second, time.Minute, 24 * time.Hour
	for name, c := range map[string]struct {
		ttl, lease, mark, lag, youth, scan time.Duration
		bytes                              uint64
		builds                             int
	}{
		"the usual":            {day, 9 * s, 5 * s, 0, 2 * s, 100 * ms, 1024, 2},
		"a short-lived filter": {s, 30 * s, 13 * s, 4 * s, 8 * s, 2 * s, mergeChunk + 1, 1},
		"a short lease":        {365 * day, 1800 * ms, 1910 * ms, 1920 * ms, 1930 * ms, 100 * ms, 1024, 1},
		"long marks":           {10 * m, 33 * m, 50 * m, s, s, s, 1024, 1},
		"a long lag":           {10 * m, 33 * m, 100 * ms, 50 * m, s, s, 1024, 1},
		"a long youth":         {10 * m, 33 * m, s, 100 * ms, 50 * m, s, 1024, 1},
		"a long scan":          {10 * m, 33 * m, s, s, 100 * ms, 50 * m, 1024, 1},
	} {
		for _, how := range starters {
			withWatched(t, func(t *testing.T, w *watched) {
				w.TTL, w.LeaseTTL = c.ttl, c.lease
				w.MarkLifetime, w.ReplicaLag = c.mark, c.lag
				w.Link.SwitchTime = c.youth
				w.scanTime = c.scan
				w.Size.Bits = 8 * c.bytes
				for _, which := range []string{"first", "second"}[:c.builds] {
					what := fmt.Sprintf("the %s build %+v with %s", which, how, name)
					if how.background {
						w.server.Del(w.Space.Filter)
					}
					w.ids = append(w.ids, "new before the "+which)
					want := w.schedule(c.youth)
					expect.Is(t, what, <-w.start(t.Context(), how), nil)
					steps, underWay := w.take()
					expect.Same(t, "the steps of "+what, steps, want)
					expect.Same(t, "steps that outlast "+what, underWay, 0)
					expect.Same(t, "keys rejected after "+what, w.rejects(w.ids...), 0)
					expect.Same(t, "others rejected after "+what, w.rejects("unknown"), 1)
					synctest.Wait()
				}
			})
		}
	}
}

func TestABuildWaitsOutTheYouthOfAPrimaryThatItsBeginningDiscovers(t *testing.T) {
	for _, how := range starters {
		withWatched(t, func(t *testing.T, w *watched) {
			w.LeaseTTL = time.Hour
			expect.Is(t, "the first build", w.Build(t.Context(), wire.Load), nil)
			w.take()
			w.server.SetInfo("role:master master_replid:primary3 second_repl_offset:42")
			w.server.Del(w.Space.Filter)
			earliest := w.Link.Now() + youth + markLifetime + lag
			expect.Is(t, "the second", <-w.start(t.Context(), how), nil)
			steps, _ := w.take()
			if scan := slices.Index(names(steps), "scan"); scan < 0 || steps[scan].at < earliest {
				t.Errorf("%+v took the steps %v, want a scan from %v", how, steps, earliest)
			}
		})
	}
}

// An earlier build's scan may have passed the rows that the later one is asked for.
func TestARebuildDuringAnotherBuildWaitsAndScansForItself(t *testing.T) {
	for _, how := range starters {
		for _, at := range []int{0, 2, 3} {
			withWatched(t, func(t *testing.T, w *watched) {
				what := fmt.Sprintf("a rebuild during %q of a build %+v", w.inChunks(1)[at], how)
				w.scanTime = time.Second
				asked := w.schedule(youth)[at].at + roundTrip/2
				earliest := max(asked, youth) + markLifetime + lag
				w.IDs = func(ctx context.Context) iter.Seq2[string, error] {
					if w.Link.Now() < earliest {
						return func(func(string, error) bool) { time.Sleep(w.scanTime) }
					}
					return w.origin(ctx)
				}
				earlier := w.start(t.Context(), how)
				time.Sleep(asked)
				expect.Is(t, what, w.Build(t.Context(), wire.Force), nil)
				t.Logf("%s leaves that one with the error %v", what, <-earlier)
				expect.Same(t, "keys and others rejected after "+what, []int{w.rejects(w.ids...), w.rejects("unknown")}, []int{0, 1})
			})
		}
	}
}

// A reader's context may hold a transaction or a tenant, under which the origin lists only some keys.
func TestOnlyARebuildScansWithItsCallersValues(t *testing.T) {
	type tenantKey struct{}
	withWatched(t, func(t *testing.T, w *watched) {
		w.LeaseTTL = time.Hour
		tenants := make(chan any, 2)
		w.IDs = func(ctx context.Context) iter.Seq2[string, error] {
			tenants <- ctx.Value(tenantKey{})
			return w.origin(ctx)
		}
		ctx := context.WithValue(t.Context(), tenantKey{}, "acme")
		w.answers(ctx, t, []string{"k"})
		expect.Same(t, "the tenant of a build in the background", <-tenants, nil)
		time.Sleep(time.Second)
		expect.Is(t, "a rebuild", w.Build(ctx, wire.Force), nil)
		expect.Same(t, "its tenant", <-tenants, "acme")
	})
}

func TestABuildThatHasNoTimeForItsWaitNeverScans(t *testing.T) {
	for _, c := range []struct{ timeout, mark time.Duration }{{youth + markLifetime + lag - 1, markLifetime}, {2 * buildTimeout, buildTimeout}} {
		withWatched(t, func(t *testing.T, w *watched) {
			w.LeaseTTL, w.MarkLifetime = 4*buildTimeout, c.mark
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			err := w.Build(ctx, wire.Force)
			steps, _ := w.take()
			if err == nil || !slices.Equal(names(steps), []string{"begin", "discard"}) {
				t.Errorf("%+v: got %v after the steps %v", c, err, steps)
			}
		})
	}
}
