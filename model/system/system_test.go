package system

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/resicache/resicache-go/internal/results"
)

const defaultRuns, longRuns = 75, 600

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	runs      = flag.Int("runs", defaultRuns, "how many seeds to run")
	showTrace = flag.Bool("trace", false, "log all that happens in each run")
	keepGoing = flag.Bool("keep-going", false, "go on with the next seed after a violation")
	report    = flag.String("report", "", "write the counts to this file")
	steady    = flag.Bool("steady", false, "the test was built with the overlay of ./steady, so that a seed replays exactly")
)

// Each run checks for itself that no goroutine is left.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // goroutines that race for one batch then do so in the same order
	runtime.MemProfileRate = 0
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

func TestSystem(t *testing.T) {
	simulator := NewSimulator()
	var total results.Machine
	for seed := *firstSeed; total.Sequences < *runs && (!t.Failed() || *keepGoing); seed++ {
		result := run(t, simulator, seed)
		if *showTrace {
			t.Log(result.Trace())
		}
		total.Add(countsOf(result))
	}
	if t.Failed() {
		return
	}
	for _, branch := range slices.Sorted(maps.Keys(total.Branches)) {
		t.Logf("%6d  %s", total.Branches[branch], branch)
	}
	demand(t, total, defaultRuns, common)
	demand(t, total, longRuns, rare)
	if *report != "" && !t.Failed() {
		if err := os.WriteFile(*report, must(json.Marshal(total)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func run(t *testing.T, simulator *Simulator, seed uint64) (result *Result) {
	if *steady { // a collection would interrupt goroutines at any point
		debug.SetGCPercent(-1)
		runtime.GC()
		runtime.GC() // only the second empties a sync.Pool
	}
	synctest.Test(t, func(*testing.T) {
		result = simulator.Run(seed, func(v *Violation) { t.Error(v) })
	})
	return result
}

func countsOf(r *Result) results.Machine {
	counts := results.Machine{Sequences: 1, Steps: r.Steps, Calls: r.Calls, Branches: map[string]int{}}
	for branch := range r.Reached {
		counts.Branches[branch] = 1
	}
	return counts
}

// demand fails if so many runs have missed one of the branches.
func demand(t *testing.T, total results.Machine, enoughRuns int, branches string) {
	if total.Sequences < enoughRuns {
		t.Logf("SKIPPED: only %d runs or more must reach %s", enoughRuns, strings.Join(strings.Fields(branches), " "))
		return
	}
	for branch := range strings.SplitSeq(branches, ",") {
		if branch = strings.TrimSpace(branch); total.Branches[branch] == 0 {
			t.Errorf("no run reached: %s", branch)
		}
	}
}

const common = `fault: eviction, fault: commands disturbed, fault: messages disturbed, fault: partition, fault: crash, fault: Close,
	fault: failover, fault: restart, fault: migration, old primary that refuses writes,
	request delayed, reply delayed, request lost, reply lost, request repeated later, command refused, pipeline paused halfway,
	connection broken before a request, connection broken before a reply, message delayed, message lost,
	Redis replied ASK, Redis replied MOVED, Redis replied READONLY, Redis replied NOREPLICAS, empty page of a scan,
	batch of lookup, batch of announce, batch of mark, batch of acquire, batch of fill, load limit reached,
	contest of load, contest of commit, fill replied F, acquire replied N, acquire replied M, tag_pin replied M,
	bloom_check replied A, bloom_merge replied F, roster unsettled, read lease ran out, local hit, local copy probed,
	follower, hit that was due, miss: failover, miss: tag, miss: type, other shape carried, page built from a cached row,
	replica read, invalidation postponed, promise kept by the backlog, write not run,
	commit after its mark was lost, write fails after its commit, write rolls back, a stampede whose loads store nothing,
	a flood, scene of a lost mark, scene of a member in trouble, scene of an overtaken lookup, scene of a busy member`

const rare = `fault: two primaries, fault: flush, fault: damage, fault: out of memory, fault: scripts flushed, fault: demotion and promotion,
	fault: too few replicas, Redis replied OOM, key migrated during a Clear, stale read under two primaries, full batch,
	marked commit by a dead writer, marked commit after a renewal, promise kept by Close, Close abandoned work,
	shorten replied F, hit past its TTL, replica was behind, read failed by the load limit, read failed by the load timeout,
	fill after its client gave up, acquire after its client gave up, miss: corrupt, reentrant read, breaker open,
	value cached only for the lag`
