package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// grantStage is a store on which one call is made again and again.
type grantStage struct {
	*world
	call    grantCall
	node    *node
	steps   *stepper
	entries map[string]string // that the call replaces, or finds filled
}

func (w *world) grantStage(call grantCall) *grantStage {
	stage := &grantStage{world: w, call: call, entries: map[string]string{}}
	so := leasing(grantLease, len(call.keys()))
	so.Timeout = grantLease / 4 // it is no limit on a load, and nor is MaxWait
	stage.node, stage.steps = w.steppedStore(so)
	for _, key := range call.marked {
		w.plantMark(id(key))
	}
	for _, key := range slices.Concat(call.granted, call.filled) {
		w.put(key, "new "+key)
		if call.isShared() && !slices.Contains(call.filled, key) {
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
	o.LoadTimeout, o.MaxWait = ending.loadTimeout, time.Millisecond
	o.Handlers = append(o.Handlers, s.handler(resicache.OrderLoad-1, atFirstHandler), s.handler(resicache.OrderLoad+1, atLastHandler))
	o.Handlers = append(o.Handlers, handler(1, s.fillMeanwhile))
	s.c = s.node.cache(o)
	s.evictKeys(slices.Concat(s.call.granted, s.call.filled)...)
	if !s.call.isShared() {
		for key, entry := range s.entries {
			s.plant(key, entry)
		}
	}
	s.ledger = s.node.ledger()
	s.steps.take.Store(new(s.sendStep))
	return s
}

func (s *grantScene) fillMeanwhile(_ context.Context, r *request) resicache.Verdict {
	if slices.Contains(s.call.filled, r.Key()) {
		s.plant(r.Key(), s.entries[r.Key()])
	}
	return resicache.Continue
}

func (s *grantScene) sendStep(step string, send func() error) error {
	err := send()
	if step == s.ending.step && s.ending.leaves {
		s.leave()
		time.Sleep(midway)
	}
	if step == s.ending.losesReplyTo {
		return errSevered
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
	switch {
	case s.call.sets:
		return "new a", s.c.Set(ctx, "a", "new a")
	case s.call.mode == "force":
		return s.c.Refresh(ctx, "a", s.loadOne)
	}
	found, err := s.c.GetMany(ctx, s.call.keys(), s.loadMany)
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
	for at := grantLease / 3; at < end; at += grantLease / 3 {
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
