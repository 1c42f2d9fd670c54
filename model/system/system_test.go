package system_test

import (
	"flag"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/resicache/resicache-go/model/system"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	runs      = flag.Int("runs", 60, "how many seeds to run")
	showTrace = flag.Bool("trace", false, "print all that happens in each run")
	keepGoing = flag.Bool("keep-going", false, "go on after a violation")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

func TestSystem(t *testing.T) {
	simulator := system.NewSimulator()
	reached := map[string]int{}
	var steps, calls, commands int
	for seed := *firstSeed; seed < *firstSeed+uint64(*runs) && (!t.Failed() || *keepGoing); seed++ {
		var result *system.Result
		synctest.Test(t, func(*testing.T) {
			result = simulator.Run(seed, func(v *system.Violation) { t.Error(v) })
		})
		if *showTrace {
			t.Log(result.Trace())
		}
		steps, calls, commands = steps+result.Steps, calls+result.Calls, commands+result.Commands
		for branch := range result.Reached {
			reached[branch]++
		}
	}
	for _, branch := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%6d  %s", reached[branch], branch)
	}
	t.Log(steps, calls, commands)
}
