package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// Whoever takes a grant renews it while a user's code runs, and then fills or releases it, once and at once.
func TestEachCallKeepsItsGrantUntilItsLoadEndsAndNoLonger(t *testing.T) {
	t.Parallel()
	for _, call := range grantCalls {
		t.Run(call.name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				var stage *grantStage
				for _, ending := range grantEndings {
					if !call.meets(ending) {
						continue
					}
					w.Log(ending.name)
					if stage == nil || stage.node.Health().Closed {
						stage = w.grantStage(call)
					}
					stage.scene(ending).play()
				}
			})
		})
	}
}

// Each step of a user's code has one renewal in it, and the three together outlast a lease.
const (
	grantLease    = 60 * time.Millisecond
	grantStepTime = 22 * time.Millisecond
	// timeToReturn is what a user's code takes once its context has ended.
	timeToReturn = time.Millisecond
)

const atAcquire, atFirstHandler, atLoader, atLastHandler = "acquire", "first handler", "loader", "last handler"

// grantCall is a call that takes grants.
type grantCall struct {
	name    string
	mode    string   // of its acquire
	granted []string // the first is "a"
	marked  []string // which it loads beside them
	early   resicache.EarlyMode
	sets    bool
}

var grantCalls = []grantCall{
	{name: "GetMany", mode: "load", granted: []string{"a", "c", "e"}, marked: []string{"0", "d"}},
	{name: "Refresh", mode: "force", granted: []string{"a"}},
	{name: "Set", mode: "force", granted: []string{"a"}, sets: true},
	{name: "reload", mode: "refresh", granted: []string{"a", "c"}, early: resicache.EarlySync},
	{name: "background reload", mode: "refresh", granted: []string{"a", "c"}, early: resicache.EarlyLogical},
}

func (call grantCall) isShared() bool     { return call.mode == "load" }
func (call grantCall) inBackground() bool { return call.early == resicache.EarlyLogical }

func (call grantCall) steps() []string {
	if call.sets {
		return []string{atLastHandler}
	}
	return []string{atFirstHandler, atLoader, atLastHandler}
}

// meets leaves out the endings that the call outlasts, or that strike at a step which it lacks.
func (call grantCall) meets(e grantEnding) bool {
	if e.leaves && call.inBackground() || e.closes && (call.inBackground() || call.sets) {
		return false
	}
	return e.step == atAcquire || slices.Contains(call.steps(), e.step)
}

// grantEnding is what happens at one step, and what must follow.
type grantEnding struct {
	name, step string

	leaves, closes, evicts bool // midway through the step
	crash                  func()
	verdict                resicache.Verdict
	loading                func(context.Context) error
	loadTimeout            time.Duration
	losesReplyTo           string

	stopsAfter          time.Duration // into the step, if no other follows it
	sends, privateSends []string      // at the end; the second if a flight that is not shared differs
	err, writeErr       error         // the second if Set and Refresh differ
}

const (
	sendsFill     = "fill"
	keepsValue    = "release 700"
	dropsValue    = "release drop"
	inVain        = ", in vain"
	midway        = grantStepTime / 2
	midwayNoticed = midway + timeToReturn
)

var grantEndings = []grantEnding{
	{name: "it is stored", step: atLastHandler, sends: []string{sendsFill}},
	{name: "a write overtakes it", step: atLastHandler, evicts: true, sends: []string{sendsFill, dropsValue}, writeErr: resicache.ErrFenced},
	{name: "the fill's reply is lost", step: atLastHandler, losesReplyTo: "fill", sends: []string{sendsFill, dropsValue}, writeErr: resicache.ErrUnavailable},
	{name: "the acquire's reply is lost", step: atAcquire, losesReplyTo: "acquire", sends: []string{keepsValue}, writeErr: resicache.ErrUnavailable},

	{name: "there is no row", step: atLoader, loading: returning(resicache.ErrNotFound), sends: []string{dropsValue + inVain}},
	{name: "the loader fails", step: atLoader, loading: returning(errOrigin), stopsAfter: grantStepTime, sends: []string{keepsValue + inVain}, err: errOrigin},
	{name: "the loader exits", step: atLoader, crash: runtime.Goexit, stopsAfter: grantStepTime, sends: []string{keepsValue + inVain}, err: errCrash},
	{
		name: "the loader hangs", step: atLoader, loading: hangUntilCancelled, loadTimeout: 2 * grantLease / 3,
		stopsAfter: 2 * grantLease / 3, sends: []string{keepsValue + inVain}, err: resicache.ErrLoadTimeout,
	},
	{name: "a handler refuses", step: atFirstHandler, verdict: resicache.Terminate, stopsAfter: grantStepTime, sends: []string{keepsValue + inVain}, err: resicache.ErrRefused},
	{name: "a handler skips the store", step: atLastHandler, verdict: resicache.Skip, sends: []string{dropsValue + inVain}},
	{name: "the first handler exits", step: atFirstHandler, crash: runtime.Goexit, stopsAfter: grantStepTime, sends: []string{keepsValue + inVain}, err: errCrash},
	{name: "the last handler exits", step: atLastHandler, crash: runtime.Goexit, sends: []string{dropsValue + inVain}, writeErr: errCrash},

	{name: "the caller leaves the acquire", step: atAcquire, leaves: true, stopsAfter: midway, sends: []string{keepsValue}, err: context.Canceled},
	{name: "the caller leaves the first handler", step: atFirstHandler, leaves: true, stopsAfter: midwayNoticed, sends: []string{keepsValue}, err: context.Canceled},
	{name: "the caller leaves the loader", step: atLoader, leaves: true, stopsAfter: midway, sends: []string{keepsValue}, err: context.Canceled},
	{
		name: "the caller leaves the last handler", step: atLastHandler, leaves: true,
		stopsAfter: midwayNoticed, sends: []string{sendsFill}, privateSends: []string{dropsValue}, err: context.Canceled,
	},
	{name: "Close in the first handler", step: atFirstHandler, closes: true, stopsAfter: midwayNoticed, sends: []string{keepsValue}, err: resicache.ErrClosed},
	{name: "Close in the loader", step: atLoader, closes: true, stopsAfter: midway, sends: []string{keepsValue}, err: resicache.ErrClosed},
	{
		name: "Close in the last handler", step: atLastHandler, closes: true,
		stopsAfter: midwayNoticed, sends: []string{sendsFill}, privateSends: []string{dropsValue}, err: resicache.ErrClosed,
	},
}

func hangUntilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// grantStage is a store on which one call is made again and again.
type grantStage struct {
	*world
	call    grantCall
	node    *node
	steps   *stepper
	entries map[string]string // that the call replaces
}

func (w *world) grantStage(call grantCall) *grantStage {
	stage := &grantStage{world: w, call: call, entries: map[string]string{}}
	stage.node, stage.steps = w.steppedStore(leasing(grantLease, len(call.granted)+len(call.marked)))
	for _, key := range call.marked {
		w.plantMark(id(key))
	}
	for _, key := range call.granted {
		w.put(key, "new "+key)
		if call.isShared() {
			continue
		}
		ok(w, stage.node.cache(early(resicache.EarlyOff, time.Hour)).Set(w.ctx, key, "old "+key))
		w.makeDue(key)
		stage.entries[key] = w.entry(key)
	}
	return stage
}

type grantScene struct {
	*grantStage
	ending grantEnding
	c      *instance
	ledger *grantLedger
	leave  context.CancelFunc

	mu       sync.Mutex
	ran      []string
	contexts map[string]context.Context // by step
}

func (stage *grantStage) scene(ending grantEnding) *grantScene {
	s := &grantScene{grantStage: stage, ending: ending, contexts: map[string]context.Context{}}
	o := early(s.call.early, time.Hour)
	o.Early.Backoff = 700 * time.Millisecond
	o.LoadTimeout = ending.loadTimeout
	o.Handlers = append(o.Handlers, s.handler(resicache.OrderLoad-1, atFirstHandler), s.handler(resicache.OrderLoad+1, atLastHandler))
	s.c = s.node.cache(o)
	s.evictKeys(s.call.granted...)
	for key, entry := range s.entries {
		s.plant(key, entry)
	}
	s.ledger = s.node.ledger()
	s.steps.take.Store(new(s.sendStep))
	return s
}

func (s *grantScene) sendStep(step string, send func() error) error {
	err := send()
	switch {
	case step == s.ending.losesReplyTo:
		return errSevered
	case step == s.ending.step:
		s.strike()
		time.Sleep(midway)
	}
	return err
}

func (s *grantScene) strike() {
	switch e := s.ending; {
	case e.leaves:
		s.leave()
	case e.closes:
		_ = s.c.Close() // the store's cleanup checks it
	case e.evicts:
		for _, key := range s.call.granted {
			s.redis.Del(s.ctx, id(key))
		}
	}
}

func (s *grantScene) userCode(ctx context.Context, step string) {
	s.mu.Lock()
	s.ran = append(s.ran, step)
	if loader := s.contexts[atLoader]; loader != nil && loader.Err() == nil {
		s.Errorf("the loader's context goes on in the %s", step)
	}
	s.contexts[step] = ctx
	s.mu.Unlock()

	if step == s.ending.step {
		time.AfterFunc(midway, s.strike)
	}
	select {
	case <-time.After(grantStepTime):
	case <-ctx.Done():
		time.Sleep(timeToReturn)
	}
	if step == s.ending.step && s.ending.crash != nil {
		s.ending.crash()
	}
}

func (s *grantScene) handler(order int, step string) resicache.Handler[string, string] {
	return handler(order, func(ctx context.Context, r *request) resicache.Verdict {
		if r.Key() == "a" {
			s.userCode(ctx, step)
		}
		if step == s.ending.step {
			return s.ending.verdict
		}
		return resicache.Continue
	})
}

func (s *grantScene) loadOne(ctx context.Context, key string) (string, error) {
	s.userCode(ctx, atLoader)
	if s.ending.loading != nil {
		return "", s.ending.loading(ctx)
	}
	return s.load(ctx, key)
}

func (s *grantScene) loadMany(ctx context.Context, keys []string) (map[string]string, error) {
	if !slices.Contains(keys, "a") {
		return nil, nil
	}
	_, err := s.loadOne(ctx, "a")
	switch {
	case errors.Is(err, resicache.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return s.loadAll(ctx, keys)
}

// run returns the answer for "a", which is empty if there is no row.
func (s *grantScene) run(ctx context.Context) (string, error) {
	keys := slices.Sorted(slices.Values(slices.Concat(s.call.granted, s.call.marked)))
	switch {
	case s.call.sets:
		return "new a", s.c.Set(ctx, "a", "new a")
	case s.call.mode == "force":
		return s.c.Refresh(ctx, "a", s.loadOne)
	}
	found, err := s.c.GetMany(ctx, keys, s.loadMany)
	return found["a"], err
}

type grantCallerKey struct{}

func (s *grantScene) play() {
	ctx, leave := context.WithCancel(context.WithValue(s.ctx, grantCallerKey{}, true))
	defer leave()
	s.leave = leave
	value, err := s.run(ctx)
	time.Sleep(2 * grantLease) // in which nothing more may be sent

	s.checkAnswer(value, err)
	steps, end := s.expectedSteps()
	s.checkSent(end)
	s.c.isIdle()

	s.mu.Lock()
	defer s.mu.Unlock()
	equal(s, s.ran, steps)
	for step, ctx := range s.contexts {
		check(s, ctx.Value(grantCallerKey{}) != nil, "the %s lacks the caller's values", step)
	}
}

// expectedSteps returns the user's code that runs, and when the grant ends.
func (s *grantScene) expectedSteps() (steps []string, end time.Duration) {
	e := s.ending
	if e.step == atAcquire {
		if s.call.isShared() && !e.leaves {
			steps = s.call.steps() // without a grant
		}
		return steps, e.stopsAfter
	}
	for _, step := range s.call.steps() {
		steps = append(steps, step)
		if step == e.step && e.stopsAfter > 0 {
			return steps, end + e.stopsAfter
		}
		end += grantStepTime
	}
	return steps, end
}

func (s *grantScene) checkAnswer(value string, err error) {
	e := s.ending
	want, wantErr := "new a", e.err
	if s.call.mode == "force" {
		wantErr = cmp.Or(e.writeErr, e.err)
	}
	switch {
	case s.call.inBackground(), s.call.early == resicache.EarlySync && (e.err != nil || e.step == atAcquire):
		want, wantErr = "old a", nil // nothing fails a hit
	case e.loading != nil && e.err == nil:
		want = ""
		if len(s.call.granted) == 1 {
			wantErr = resicache.ErrNotFound
		}
	}
	if _, crashed := errors.AsType[*resicache.PanicError](err); crashed {
		err = errCrash
	}
	is(s, err, wantErr)
	check(s, err != nil || value == want, "got %q, want %q", value, want)
}

func (s *grantScene) checkSent(end time.Duration) {
	e := s.ending
	want := []string{fmt.Sprintf("0s acquire %s %d", s.call.mode, grantLease.Milliseconds())}
	for at := grantLease / 3; at < min(end, cmp.Or(e.loadTimeout, end)); at += grantLease / 3 {
		want = append(want, fmt.Sprintf("%v renew %d", at, grantLease.Milliseconds()))
	}
	sends := e.sends
	if !s.call.isShared() && e.privateSends != nil {
		sends = e.privateSends
	}
	for _, script := range sends {
		if s.call.sets && script == keepsValue { // it had its answer from the start
			script = dropsValue
		}
		want = append(want, fmt.Sprint(end, " ", script))
	}

	for _, key := range s.call.granted {
		got := s.ledger.of(key)
		if e.leaves && !s.call.isShared() && len(got) > 0 { // such a load may be cancelled before its caller has left it
			got[len(got)-1] = strings.TrimSuffix(got[len(got)-1], inVain)
		}
		check(s, slices.Equal(got, want), "sent %q for %s, want %q", got, key, want)
		stored := strings.Contains(s.entry(key), "new "+key)
		check(s, stored == (sends[0] == sendsFill && !e.evicts), "%s is left as %q", key, s.entry(key))
	}
	for _, key := range s.call.marked {
		equal(s, s.ledger.of(key), nil)
	}
}
