package resicache_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// Whoever takes a grant renews it while a user's code runs, and then fills or releases it, once and at once.
func TestEachCallKeepsItsGrantUntilItsLoadEndsAndNoLonger(t *testing.T) {
	expect.Long(t)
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
	filled  []string // by someone else, after its lookup
	early   resicache.EarlyMode
	sets    bool
}

var grantCalls = []grantCall{
	{name: "GetMany", mode: "load", granted: []string{"a", "c", "e"}, marked: []string{"0", "d"}, filled: []string{"z"}},
	{name: "Refresh", mode: "force", granted: []string{"a"}},
	{name: "Set", mode: "force", granted: []string{"a"}, sets: true},
	{name: "reload", mode: "refresh", granted: []string{"a", "c"}, early: resicache.EarlySync},
	{name: "background reload", mode: "refresh", granted: []string{"a", "c"}, early: resicache.EarlyLogical},
}

func (call grantCall) isShared() bool     { return call.mode == "load" }
func (call grantCall) inBackground() bool { return call.early == resicache.EarlyLogical }

func (call grantCall) keys() []string {
	return slices.Sorted(slices.Values(slices.Concat(call.granted, call.marked, call.filled)))
}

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
	{
		name: "the caller leaves an acquire whose reply is lost", step: atAcquire, leaves: true, losesReplyTo: "acquire",
		stopsAfter: midway, sends: []string{keepsValue}, err: context.Canceled,
	},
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
