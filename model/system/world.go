package system

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// Simulator runs one seed after another.
type Simulator struct{ interpreter *servers.Interpreter }

// NewSimulator is called outside any bubble.
func NewSimulator() *Simulator { return &Simulator{servers.NewInterpreter()} }

// Result tells what a run did.
type Result struct {
	Steps, Calls, Commands int
	Simulated              time.Duration
	// Reached counts each fault that fired, and each rare branch that ran.
	Reached map[string]int
	trace   *trace
}

// Trace lists all that happened.
func (r *Result) Trace() string { return r.trace.about(nil, len(r.trace.lines)) }

// Run must be called by the root goroutine of a bubble. It stops at the first violation, and
// reports that before it ends the stores, since stores that are broken may never end.
func (s *Simulator) Run(seed uint64, report func(*Violation)) *Result {
	d := newDice(seed)
	w := newWorld(s.interpreter, seed, newSetup(d), d)
	return w.play(report, w.work)
}

// play runs some steps, and then demands recovery.
func (w *world) play(report func(*Violation), steps func()) (result *Result) {
	defer w.close()
	defer func() {
		result = &w.Result
		result.Simulated = time.Since(w.trace.began)
		switch cause := recover().(type) {
		case nil:
		case *Violation:
			report(cause)
		default:
			panic(cause)
		}
	}()
	steps()
	w.recover()
	return nil
}

// world is one run.
type world struct {
	loop
	setup
	Result
	seed  uint64
	dice  dice
	redis *servers.Deployment

	ctx              context.Context // ends with the run
	end              context.CancelFunc
	goroutines       sync.WaitGroup
	goroutinesBefore int

	origin
	workload
	network
	observed
	instances []*instance // that take calls
	started   []*instance // all
	calls     []*call     // that have not returned
	loads     []*load     // that are running
	writes    []*write    // that may yet commit, or keep a promise late

	healed       bool
	twoPrimaries bool
	staleUntil   time.Time // what two primaries at once have left may be read until then
}

func newWorld(interpreter *servers.Interpreter, seed uint64, s setup, d dice) *world {
	w := &world{seed: seed, setup: s, dice: d, observed: newObserved()}
	w.woken = make(chan struct{}, 1)
	w.reader = resp.NewReader(&w.source)
	w.goroutinesBefore = runtime.NumGoroutine()
	w.Reached = map[string]int{}
	w.trace = &trace{began: time.Now()}
	w.ctx, w.end = context.WithCancel(context.Background())
	w.redis = servers.New(interpreter, servers.Config{
		Shards: w.Shards, ScanPages: w.ScanPages, DeniesInfo: w.NoInfo, NeedsReplicas: w.NeedsReplicas, ClockOffset: w.ClockOffset,
		Publish: w.publish, OnExpiry: w.checkExpiry,
	})
	w.makeKeys(w.dice.fork())
	w.chooseWorkload(w.dice.fork())
	w.addForeignKeys()
	return w
}

func (w *world) close() {
	w.end()
	for _, in := range w.started {
		w.crash(in)
	}
	w.goroutines.Wait()
	time.Sleep(time.Second) // a Cluster client sleeps after it has loaded its map, even once it is closed
}

// reach counts a fault or a rare branch, if it has happened.
func (w *world) reach(branch string, happened bool) {
	if happened {
		w.Reached[branch]++
	}
}

// mayBeStale reports whether the promise leaves a read open that began at a time.
func (w *world) mayBeStale(began time.Time) bool { return w.twoPrimaries || began.Before(w.staleUntil) }

// Violation is a promise that a run has broken.
type Violation struct {
	Seed     uint64
	Promise  string
	Sentence string
	Setup    string
	Trace    string // the last events that concern the key
}

func (v *Violation) String() string {
	return fmt.Sprintf("seed %d: %s violated: %s\n%s\n%s", v.Seed, v.Promise, v.Sentence, v.Setup, v.Trace)
}

// violate ends the run. id is the Redis key concerned, if there is one.
func (w *world) violate(promise, id, format string, args ...any) {
	const lines = 70
	panic(&Violation{
		Seed: w.seed, Promise: promise, Sentence: fmt.Sprintf(format, args...),
		Setup: fmt.Sprintf("%+v", w.setup), Trace: w.trace.about(w.relatedTo(id), lines),
	})
}
