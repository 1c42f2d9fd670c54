package stepwise

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// Where a call can be paused.
const (
	starting = "starting" // its loader is about to be called
	loading  = "loading"
	writing  = "writing"
)

var errOrigin = errors.New("the origin failed")

// call is one call of the public API. The system touches it only while the bubble is at rest.
type call struct {
	who    string
	cancel context.CancelFunc

	reads         bool
	oldest        int // the oldest version that a read may return
	committed     int // the version that a write stands for
	pausesAtStart bool
	unreported    bool // the facts do not have its return

	pausedAt string
	resumed  chan error

	done bool
	row  string
	err  error
}

type callKey struct{}

// begin runs a call until it comes to rest.
func (s *system) begin(c *call, run func(context.Context) (row string, err error)) {
	ctx, cancel := context.WithCancel(context.WithValue(s.ctx, callKey{}, c))
	c.cancel = cancel
	c.resumed = make(chan error)
	c.oldest = s.oldestAllowed()
	s.calls = append(s.calls, c)
	s.running.Go(func() {
		c.row, c.err = run(ctx)
		c.done = true
	})
	s.settle()
}

// oldestAllowed is P1, unless the counterexample is about a property that asks for more, or less.
func (s *system) oldestAllowed() int {
	switch s.Violates {
	case "Linearizable":
		return s.origin()
	case "StaleEnds", "FreshAfterSwitch":
		return 0
	}
	return s.promised
}

// beginInvalidation commits, and then makes a call that stands for that commit.
func (s *system) beginInvalidation(who string, invalidate func(context.Context) error) {
	s.commit()
	s.begin(&call{who: who, committed: s.origin()}, func(ctx context.Context) (string, error) { return "", invalidate(ctx) })
}

// beginUpdate makes a call whose write is paused, and commits if it is resumed with no error.
func (s *system) beginUpdate(who string, update func(ctx context.Context, write func(context.Context) error) error) {
	c := &call{who: who}
	write := func(ctx context.Context) error {
		if err := pause(ctx, writing); err != nil {
			return err
		}
		s.commit()
		c.committed = s.origin()
		return nil
	}
	s.begin(c, func(ctx context.Context) (string, error) { return "", update(ctx, write) })
}

// pause blocks the user's code of a call until resume, and returns the error that is given there.
func pause(ctx context.Context, at string) error {
	c := ctx.Value(callKey{}).(*call)
	c.pausedAt = at
	defer func() { c.pausedAt = "" }()
	select {
	case err := <-c.resumed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// loadStarts pauses a load before it notes the time, for the calls that ask for that.
type loadStarts struct{ resicache.NopObserver }

func (loadStarts) NodeStart(ctx context.Context, node resicache.Node) context.Context {
	if c, found := ctx.Value(callKey{}).(*call); found && c.pausesAtStart && node.Name == "load" {
		_ = pause(ctx, starting) // if the call has ended, so does the load
	}
	return ctx
}

// loadOrigin is a loader that reads the origin at once.
func (s *system) loadOrigin(context.Context, string) (string, error) { return sim.Row(s.origin()), nil }

// callOf returns the newest call of someone that has not returned, or nil.
func (s *system) callOf(who string) *call {
	for _, c := range slices.Backward(s.calls) {
		if c.who == who {
			return c
		}
	}
	return nil
}

func (s *system) isPaused(who, at string) bool {
	c := s.callOf(who)
	return c != nil && c.pausedAt == at
}

// resume refuses the step unless the call is paused there.
func (s *system) resume(who, at string, err error) {
	if !s.isPaused(who, at) {
		s.refuse()
		return
	}
	s.callOf(who).resumed <- err
	s.settle()
}

// collectReturns holds each call that has returned against the promise.
func (s *system) collectReturns() {
	for _, c := range s.calls {
		if !c.done {
			continue
		}
		if result := s.judge(c); !c.unreported {
			s.returned = append(s.returned, c.who+" returned "+result)
		}
	}
	s.calls = slices.DeleteFunc(s.calls, func(c *call) bool { return c.done })
}

// judge returns a call's result, as the facts have it.
func (s *system) judge(c *call) string {
	switch {
	case c.err != nil:
		return "an error"
	case c.reads:
		s.checkRead(c.who, c.row, c.oldest)
		return versionOf(c.row)
	}
	s.promised = max(s.promised, c.committed)
	return "nil"
}

func (s *system) checkRead(who, row string, oldest int) {
	if sim.VersionIn(row) < oldest {
		s.breaks("%s got %s, and may get nothing older than v%d", who, versionOf(row), oldest)
	}
}

func versionOf(row string) string { return "v" + strconv.Itoa(sim.VersionIn(row)) }

// callFacts tells which calls are paused, and which have returned in this step.
func (s *system) callFacts() []string {
	facts := slices.Clone(s.returned)
	for _, c := range s.calls {
		if c.pausedAt != "" {
			facts = append(facts, c.who+" is "+c.pausedAt)
		}
	}
	return facts
}

// complete makes a whole call at once. No new operation of its instance is held meanwhile.
func (s *system) complete(in *sim.Instance, run func(context.Context)) {
	s.unheld = append(s.unheld, in)
	defer func() { s.unheld = s.unheld[:len(s.unheld)-1] }()
	done := make(chan struct{})
	s.running.Go(func() {
		run(s.ctx)
		close(done)
		s.net.Wake()
	})
	s.await(time.Minute, func() bool { return isClosed(done) })
}

// mustComplete is complete for a call that has no reason to fail.
func (s *system) mustComplete(in *sim.Instance, run func(context.Context) error) {
	var err error
	s.complete(in, func(ctx context.Context) { err = run(ctx) })
	if err != nil {
		panic(fmt.Errorf("stepwise: a call on %s failed: %w", in.Name, err))
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// crash ends an instance, with its calls and all that it has on the wire.
func (s *system) crash(who string) {
	if in := s.instances[who]; in != nil {
		in.Crash()
	}
	if c := s.callOf(who); c != nil {
		c.cancel()
		s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
	}
	s.withAll(who, "", "", (*operation).drop)
}
