package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/router"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/linearizability"
)

const (
	// patience bounds each wait for something that must happen, such as recovery.
	patience = 30 * time.Second
	// deadline is that of each call's context, and a call that has not returned by hangTime counts as hung.
	deadline, hangTime = 15 * time.Second, 25 * time.Second
	// slack is added to a subject's time limits, for a busy machine.
	slack = 2 * time.Second
	// overtime is how far a scenario may outlast Options.Duration before it is broken off.
	overtime = 3 * time.Minute
)

// A trial is one scenario run on one subject. Its script runs in one goroutine, which alone may call the
// methods that end it: must, abort and those that use them.
type trial struct {
	subject  Subject
	scenario Scenario
	opts     Options

	ctx        context.Context
	breakOff   context.CancelCauseFunc
	servers    *server.Deployment
	router     *router.Router // in front of the servers, if not nil
	origin     *origin
	recorder   linearizability.Recorder
	instances  []*instance
	calls      sync.WaitGroup // the goroutines that call instances
	streams    atomic.Uint64  // random sources handed out
	amnesty    amnesty
	exercised  bool // see exercise
	hasUpdater bool

	// For a Service. Of it, origin knows only the last acknowledged write of each row.
	rows     serviceRows
	dir      string
	cleanups []func() error

	mu     sync.Mutex
	result Result
	found  map[string]int // index in result.Findings, by kind

	commands *proxy.Log // see startEvidence
}

func (t *trial) run(ctx context.Context) Result {
	t.result, t.found = Result{Subject: t.subject.Name, Scenario: t.scenario.Name}, map[string]int{}
	if status, reason := t.excluded(); status != "" {
		t.result.Status, t.result.Reason = status, t.subject.spell(reason)
		return t.result
	}
	start := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, t.opts.Duration+overtime+t.scenario.extraTime, errors.New("the scenario ran out of time"))
	defer cancel()
	t.ctx, t.breakOff = context.WithCancelCause(ctx)
	t.startEvidence()
	t.origin = newOrigin(t.random(), t.replicaLag())

	deployment := t.scenario.servers
	deployment.Launcher = t.opts.Launcher
	var err error
	if t.servers, err = server.Start(ctx, deployment); err != nil {
		t.inconclusive(err)
	} else {
		t.play()
		t.inconclusive(t.servers.Close())
	}
	return t.conclude(time.Since(start))
}

// play runs the script and then tears down, but does not wait for ever on a subject that hangs.
func (t *trial) play() {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer t.teardown()
		defer t.checkHistory(1)
		t.prepareOrigin()
		t.scenario.script(t)
		counts := t.counts()
		t.update(func(r *Result) { r.Counts = counts })
		t.closeAll()
	}()
	select {
	case <-ended:
	case <-t.ctx.Done():
		select {
		case <-ended:
		case <-time.After(patience):
			t.inconclusive(errors.New("a call of the subject never returned"))
			t.checkHistory(1)
		}
	}
}

func (t *trial) teardown() {
	t.breakOff(nil)
	for _, in := range t.instances {
		in.discard()
	}
	if t.router != nil {
		t.inconclusive(t.router.Close())
	}
	t.calls.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.inconclusive(cleanup())
	}
}

// random returns a new source. The seed and the order of the calls fix its numbers.
func (t *trial) random() *rand.Rand { return rand.New(rand.NewPCG(t.opts.Seed, t.streams.Add(1))) }
