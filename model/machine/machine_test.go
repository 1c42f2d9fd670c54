package machine

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/model/internal/sim"
)

var reportDir = flag.String("report", "", "write each machine's counts to a file in this directory")

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"seed": "1", "checks": "400", "steps": "40", "nofailfile": "true", "shrinktime": "20s"} {
		if err := flag.Set("rapid."+name, value); err != nil { // defaults: the command line comes later
			panic(err)
		}
	}
	runtime.GOMAXPROCS(1) // goroutines that race for one batch then do so in the same order
	debug.SetGCPercent(800)
	goleak.VerifyTestMain(m)
}

// machine is a mix of options and steps, and the branches that it is there to reach.
type machine struct {
	bloom, local, absent, traps, peeks, deaths, noInfo int             // percentages
	tags, lags, shapes                                 int             // percentages of runs, and for shapes of instances after the first
	names, pages, neverAsks                            int             // percentages of steps
	early                                              bool            // always, and not just sometimes
	ttls, durations                                    []time.Duration // in milliseconds
	weights                                            map[string]int
	contested                                          []string // the writes of a contest
	branches                                           string
}

func mix(weights map[string]int) map[string]int {
	all := map[string]int{
		"Get": 22, "GetMany": 4, "Peek": 1, "Set": 2, "Refresh": 3, "Update": 8, "Invalidate": 8, "Clear": 2,
		"resume": 26, "fail": 3, "cancel": 3, "pass": 8, "trap": 2, "evict": 2, "crash": 2, "reset connections": 1,
	}
	maps.Copy(all, weights)
	return all
}

var usualTTLs = []time.Duration{400, 10_000, 10_000, 10_000}

var core = machine{
	bloom: 5, absent: 20, deaths: 8, peeks: 5, traps: 40, ttls: usualTTLs, durations: []time.Duration{110, 110, 210, 400},
	weights: mix(map[string]int{"cut off": 1, "reconnect": 3, "lose a message": 1}),
	branches: `fill fenced out, late fill fenced out, late acquire granted, resent acquire knew its token,
		acquire found a lease, acquire found a value, acquire found a mark, lease renewed, release spared another's lease,
		TTL shortened, invalidate kept a mark, two marks at once, late mark, unmark removed a value, follower,
		follower of a load without a lease, two leaders on one instance, Redis bypassed, breaker open, wait ran out,
		early reload, read cancelled, read failed by its loader, Update not run, Set or Refresh overtaken,
		invalidation postponed, whole cache bypassed, commit after the mark was lost, marked commit after a renewal,
		marked commit by a dead writer, commit in doubt landed under the mark`,
}

var early = machine{
	absent: 5, traps: 40, early: true, ttls: []time.Duration{200, 400, 5000}, durations: []time.Duration{60, 60, 110, 410},
	weights:  mix(map[string]int{"Get": 30, "pass": 16, "Update": 2, "Invalidate": 4, "Refresh": 5, "Set": 4, "trap": 4}),
	branches: "early reload, hit past its TTL, TTL shortened, shorten refused",
}

var bloom = machine{
	bloom: 80, local: 5, absent: 55, deaths: 25, traps: 25, ttls: usualTTLs, durations: []time.Duration{110, 210, 370},
	weights:  mix(map[string]int{"read all": 6, "Update": 12, "RebuildBloom": 5, "evict filter": 3, "pass": 14, "evict": 4, "Peek": 0, "Refresh": 1}),
	branches: "rejected by the filter, lost filter noticed, unready filter passed, build fenced out",
}

var localTier = machine{
	bloom: 10, local: 100, absent: 15, deaths: 8, peeks: 50, traps: 20, ttls: usualTTLs, durations: []time.Duration{110, 260, 260, 800},
	weights: mix(map[string]int{
		"read all": 8, "Get": 10, "evict roster": 4, "pass": 12, "resume": 16, "Refresh": 2, "cancel": 1, "cut off": 2, "deafen": 2, "reconnect": 4, "lose a message": 2, "trap": 4,
	}),
	branches: "local hit, local hit after a write, announcement lost, roster unsettled",
}

var failover = machine{
	bloom: 30, local: 30, noInfo: 35, absent: 30, peeks: 20, traps: 20, ttls: usualTTLs, durations: []time.Duration{110, 260, 510, 510},
	weights:  mix(map[string]int{"read all": 6, "lose probes": 3, "replicate": 7, "fail over": 4, "pass": 12, "trap": 3, "cut off": 1, "reconnect": 2}),
	branches: "revived entry refused, revived entry refused without INFO",
}

var tags = machine{
	tags: 100, names: 50, pages: 40, local: 30, absent: 10, deaths: 8, peeks: 20, traps: 30, ttls: usualTTLs, durations: []time.Duration{60, 110, 210, 400},
	weights: mix(map[string]int{
		"Commit": 10, "Store.Invalidate": 6, "InvalidateTags": 6, "Update": 2, "Invalidate": 2, "Clear": 1, "read all": 2, "pass": 4, "contest": 4,
		"evict": 4, "evict tag": 4, "replicate": 3, "fail over": 1, "cut off": 1, "reconnect": 2, "lose a message": 1,
	}),
	contested: []string{"Commit", "Commit", "Store.Invalidate", "Store.Invalidate", "InvalidateTags"},
	branches: `tag outdated, tagged local hit, tagged early reload, late joiner took the answer, late joiner loaded again,
		page built from a cached row, pin found a mark, pin replaced a revived tag, late renewal of a tag, unmark found its mark lost,
		second load of a Refresh, rolled back, marked commit by a dead writer, invalidation postponed`,
}

var laggingReplica = machine{
	lags: 100, tags: 60, names: 50, pages: 10, neverAsks: 15, bloom: 25, local: 10, absent: 20, deaths: 10, peeks: 10, traps: 30,
	ttls: usualTTLs, durations: []time.Duration{60, 160, 160, 400},
	weights: mix(map[string]int{
		"Commit": 4, "Store.Invalidate": 2, "InvalidateTags": 4, "Update": 4, "Invalidate": 6, "RebuildBloom": 2, "pass": 8, "contest": 2,
		"evict": 5, "evict tag": 2, "evict slot": 2, "replicate": 2, "fail over": 1,
	}),
	contested: []string{"Invalidate", "Invalidate", "Update", "Commit", "InvalidateTags"},
	branches: `replica read, replica read after a write, replica was behind, second load from the primary, unasked value cached,
		rejected by the filter, marked commit by a dead writer`,
}

var shapes = machine{
	shapes: 85, tags: 50, names: 20, local: 15, absent: 15, deaths: 5, peeks: 10, traps: 30,
	ttls: []time.Duration{200, 400, 10_000}, durations: []time.Duration{60, 110, 210},
	weights:  mix(map[string]int{"read all": 5, "Commit": 2, "InvalidateTags": 3, "Update": 3, "Invalidate": 5, "replicate": 3, "fail over": 1}),
	branches: "other shape found, body carried, body carried a second time, tagged body carried",
}

func TestMachineCore(t *testing.T)      { core.check(t) }
func TestMachineEarly(t *testing.T)     { early.check(t) }
func TestMachineBloom(t *testing.T)     { bloom.check(t) }
func TestMachineLocalTier(t *testing.T) { localTier.check(t) }
func TestMachineFailover(t *testing.T)  { failover.check(t) }
func TestMachineTags(t *testing.T)      { tags.check(t) }
func TestMachineReplica(t *testing.T)   { laggingReplica.check(t) }
func TestMachineShapes(t *testing.T)    { shapes.check(t) }

// counts is what a machine reports. Branches counts the sequences that reached each.
type counts struct {
	Machine   string         `json:"machine"`
	Sequences int            `json:"sequences"`
	Steps     int            `json:"steps"`
	Calls     int            `json:"calls"`
	Branches  map[string]int `json:"branches"`
}

func (m machine) check(t *testing.T) {
	redis := sim.NewMemory()
	defer redis.Close()
	total := counts{Machine: t.Name(), Branches: map[string]int{}}
	shortest := "" // the last run that failed, even if rapid could not repeat it
	defer func() {
		if shortest != "" {
			t.Log("trace:", shortest)
		}
	}()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(redis, m.setups().Draw(t, "setup"), func(verdict, trace string) {
				shortest = trace + "\n" + verdict
				t.Fatal(verdict)
			})
			defer w.close()
			w.warmUp()
			d := newDice(t)
			steps, slowLoad := m.steps(d), d.extra(20)
			t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
				w.apply(steps.Draw(t, "step"))
				total.Steps++
			}})
			w.recover(slowLoad)
			total.Sequences++
			total.Calls += w.begun
			for branch := range w.reached {
				total.Branches[branch]++
			}
		})
	})
	for _, branch := range slices.Sorted(maps.Keys(total.Branches)) {
		t.Logf("%6d  %s", total.Branches[branch], branch)
	}
	for branch := range strings.SplitSeq(m.branches, ",") {
		if branch = strings.TrimSpace(branch); total.Branches[branch] == 0 && total.Sequences >= 400 {
			t.Errorf("no sequence reached: %s", branch)
		}
	}
	if *reportDir != "" && !t.Failed() {
		data, _ := json.Marshal(total)
		name := fmt.Sprintf("%s-%s.json", t.Name(), flag.Lookup("rapid.seed").Value)
		if err := os.WriteFile(filepath.Join(*reportDir, name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
