package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// recorder is an observer that checks its scope tokens, and can panic in any hook.
type recorder struct {
	panics []string // the hooks that do

	mu      sync.Mutex
	spans   []*span
	notices []resicache.NoticeKind
	faults  []string
}

// span is a chain or a node.
type span struct {
	name     string
	chain    bool
	parent   *span
	ends     int
	result   resicache.NodeResult
	outcomes []outcome
}

func (r *recorder) only() []resicache.Observer { return []resicache.Observer{r} }

func (r *recorder) spanOf(ctx context.Context) *span {
	s, _ := ctx.Value(r).(*span)
	return s
}

func (r *recorder) hook(name string, record func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record(); slices.Contains(r.panics, name) {
		panic(name)
	}
}

func (r *recorder) start(ctx context.Context, hook string, s *span) context.Context {
	s.parent = r.spanOf(ctx)
	r.hook(hook, func() { r.spans = append(r.spans, s) })
	return context.WithValue(ctx, r, s)
}

func (r *recorder) end(scope context.Context, hook, name string, note func(*span)) {
	r.hook(hook, func() {
		if s := r.spanOf(scope); s == nil || s.name != name {
			r.faults = append(r.faults, name+" ended with another's token")
		} else {
			s.ends++
			note(s)
		}
	})
}

func (r *recorder) ChainStart(ctx context.Context, chain resicache.Chain) context.Context {
	return r.start(ctx, "ChainStart", &span{name: string(chain.Op), chain: true})
}

func (r *recorder) NodeStart(ctx context.Context, node resicache.Node) context.Context {
	return r.start(ctx, "NodeStart", &span{name: node.Name})
}

func (r *recorder) ChainEnd(scope context.Context, chain resicache.Chain, outcomes []outcome, _ error) {
	r.end(scope, "ChainEnd", string(chain.Op), func(s *span) { s.outcomes = outcomes })
}

func (r *recorder) NodeEnd(scope context.Context, node resicache.Node, result resicache.NodeResult) {
	r.end(scope, "NodeEnd", node.Name, func(s *span) { s.result = result })
}

func (r *recorder) Notice(notice resicache.Notice) {
	r.hook("Notice", func() { r.notices = append(r.notices, notice.Kind) })
}

func (r *recorder) noticed() []resicache.NoticeKind {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notices)
}

func (s *span) path() string {
	if s.parent == nil {
		return s.name
	}
	return s.parent.path() + "/" + s.name
}

// take checks that each span ended once, and returns them in the order of their starts.
func (r *recorder) take(t checker) (spans []*span, paths []string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	equal(t, r.faults, nil)
	for _, s := range r.spans {
		check(t, s.ends == 1, "%s ended %d times", s.path(), s.ends)
		paths = append(paths, s.path())
	}
	spans, r.spans = r.spans, nil
	return spans, paths
}

func TestObserverSeesAFragmentInsideItsChain(t *testing.T) {
	onEach(t, func(w *world) {
		var seen recorder
		audit := answering(260, resicache.Continue)
		audit.Name = "audit"
		c := w.store(storeOptions{Observers: seen.only()}).cache(handlers(audit))
		loaded := c.fetch(w.ctx, "k", func(ctx context.Context, _ string) (string, error) { return seen.spanOf(ctx).path(), nil })
		loaded.gives(w, "get/single_flight/load")
		spans, paths := seen.take(w)
		const in = "get/single_flight"
		equal(w, paths, []string{"get", in, in + "/audit", in + "/load", in + "/ttl", in + "/not_found", in + "/store"})
		equal(w, spans[0].outcomes, []outcome{loaded.outcome})
		equal(w, spans[2].result.Verdicts, [3]int{resicache.Continue: 1})

		c.hits("k", loaded.value)
		c.peek("k")
		c.many("k")
		ok(w, c.Update(w.ctx, "k", w.write("k", "v")))
		ok(w, c.Invalidate(w.ctx, "k"))
		ok(w, c.Clear(w.ctx))
		_, paths = seen.take(w)
		equal(w, paths, []string{"get", "peek", "get_many", "update", "invalidate", "clear"})
	})
}

func TestObserverLinksAFollowerToItsLeader(t *testing.T) {
	onEach(t, func(w *world) {
		var seen recorder
		c := w.store(storeOptions{Observers: seen.only()}).cache(joinable(options{}))
		g, leader := c.lead("k")
		follower := c.join(w.ctx, "k", failing)
		g.open()
		receive(w, leader)
		receive(w, follower)
		spans, _ := seen.take(w)
		flights := slices.DeleteFunc(spans, func(s *span) bool { return s.name != "single_flight" })
		check(w, flights[0].result.Followed == nil && seen.spanOf(flights[1].result.Followed) == flights[0], "no link")
	})
}

func TestObserverSeesTheEndOfAWriteThatPanics(t *testing.T) {
	inBubble(t, func(w *world) {
		var seen recorder
		c := w.store(storeOptions{Observers: seen.only()}).cache(options{})
		func() {
			defer func() { equal(w, recover(), "boom") }()
			_ = c.Update(w.ctx, "k", func(context.Context) error { panic("boom") })
		}()
		_, paths := seen.take(w)
		equal(w, paths, []string{"update"})
	})
}

// journal is an observer that notes the ends of chains, and notices, in a list that it may share.
type journal struct {
	resicache.NopObserver
	name    string
	entries chan<- string
}

// ChainStart returns no token, so the context goes on as it is.
func (journal) ChainStart(context.Context, resicache.Chain) context.Context { return nil }

func (j journal) ChainEnd(scope context.Context, chain resicache.Chain, _ []outcome, err error) {
	j.entries <- fmt.Sprint(j.name, chain, " failed: ", err != nil, ", scope: ", scope != nil)
}

func (j journal) Notice(notice resicache.Notice) {
	j.entries <- fmt.Sprintf("%s%s of %q, cause: %v", j.name, notice.Kind, notice.Cache, notice.Err != nil)
}

func drained(entries <-chan string) (all []string) {
	for len(entries) > 0 {
		all = append(all, <-entries)
	}
	return all
}

func TestObserversAreToldOfEachWriteAndEndInReverse(t *testing.T) {
	inBubble(t, func(w *world) {
		entries := make(chan string, 100)
		observers := []resicache.Observer{journal{name: "1", entries: entries}, journal{name: "2", entries: entries}}
		c := w.store(storeOptions{Observers: observers}).cache(options{})
		clear(observers) // the store has its own list
		changes := keyChanges(c, "a", "b", "a")
		changes.AddTags("t")
		for chain, write := range map[string]func() error{
			"{c update 1}": func() error { return c.Update(w.ctx, "a", returning(nil)) },
			"{c update 2}": func() error {
				return c.UpdateMany(w.ctx, []string{"a", "b"}, returning(resicache.RolledBack(errOrigin)))
			},
			"{c invalidate 2}": func() error { return c.Invalidate(w.ctx, "a", "b") },
			"{c clear 0}":      func() error { return c.Clear(w.ctx) },
			"{c set 1}":        func() error { return c.Set(w.ctx, "a", "v") },
			"{ commit 3}":      func() error { return c.Commit(w.ctx, changes, returning(nil)) },
			"{ invalidate 3}":  func() error { return c.Store.Invalidate(w.ctx, changes) },
		} {
			want := fmt.Sprint(chain, " failed: ", write() != nil, ", scope: true")
			equal(w, drained(entries), []string{"2" + want, "1" + want})
		}
	})
}

func TestNoticesNameTheirCacheAndCause(t *testing.T) {
	inBubble(t, func(w *world) {
		entries := make(chan string, 100)
		rowdy := &recorder{panics: []string{"Notice"}}
		c := w.store(storeOptions{MaxBacklog: 1, Observers: []resicache.Observer{rowdy, journal{entries: entries}}}).cache(options{})
		c.warm("k", "v")
		c.wire.set(severed)
		for _, key := range []string{"a", "b", "c"} {
			is(w, c.Invalidate(w.ctx, key), resicache.ErrNotInvalidated)
		}
		time.Sleep(time.Second)
		c.heal()
		c.awaitRecovery()
		notices := slices.DeleteFunc(drained(entries), func(entry string) bool { return entry[0] == '{' })
		equal(w, slices.Compact(slices.Sorted(slices.Values(notices))), []string{
			`breaker_closed of "", cause: false`, `breaker_opened of "", cause: true`,
			`cache_bypassed of "c", cause: true`, `invalidation_postponed of "c", cause: true`,
		})
	})
}

func TestObserversPairUpAndChangeNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, server.Options{Launcher: server.Default()})
	var before, after recorder
	rowdy := &recorder{}
	plain := w.store(storeOptions{Namespace: "plain"})
	observed := w.store(storeOptions{Observers: []resicache.Observer{&before, rowdy, &after}})
	const panics = resicache.Terminate + 1
	round := 0

	rapid.Check(t, func(t *rapid.T) {
		round++
		hooks := rapid.SliceOf(rapid.SampledFrom([]string{"ChainStart", "ChainEnd", "NodeStart", "NodeEnd"})).Draw(t, "panicking hooks")
		rowdy.hook("", func() { rowdy.panics, rowdy.spans, rowdy.faults = hooks, nil, nil })
		keys := []string{"found", "absent", "failing", "panicking"}
		o := options{Name: fmt.Sprint(round), NotFoundTTL: time.Hour, Disable: resicache.Protection(rapid.IntRange(0, int(resicache.AllProtections)).Draw(t, "off"))}
		for _, order := range rapid.SliceOfNDistinct(rapid.SampledFrom([]int{50, 150, 210, 260, 280, 350, 450}), 0, 4, rapid.ID).Draw(t, "orders") {
			verdicts := rapid.SliceOfN(rapid.SampledFrom([]resicache.Verdict{0, 0, 0, resicache.Skip, resicache.Terminate, panics}), 4, 4).Draw(t, "verdicts")
			h := handler(order, func(_ context.Context, r *request) resicache.Verdict {
				verdict := verdicts[slices.Index(keys, r.Key())]
				if verdict == panics {
					panic("handler")
				}
				return verdict
			})
			h.Name = fmt.Sprint("at", order)
			o.Handlers = append(o.Handlers, h)
		}
		load := func(_ context.Context, key string) (string, error) {
			if key == "panicking" {
				panic("loader")
			}
			return key, map[string]error{"absent": resicache.ErrNotFound, "failing": errOrigin}[key]
		}

		without, with := plain.cache(o), observed.cache(o)
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 3).Draw(t, "reads") {
			want, got := without.fetch(w.ctx, key, load), with.fetch(w.ctx, key, load)
			equal(t, got.summary(), want.summary())

			spans, paths := before.take(t)
			_, others := after.take(t)
			equal(t, others, paths)
			for i, s := range spans {
				check(t, s.chain == (i == 0) && (s.chain || s.parent != nil), "%s is not within the one chain: %v", s.path(), paths)
			}
		}
	})
}

// summary leaves out the stacks of panics.
func (r result) summary() string {
	errs := fmt.Sprintf("%T %T", r.err, r.Err)
	r.Err = nil
	return fmt.Sprintf("%q %+v %s", r.value, r.outcome, errs)
}
