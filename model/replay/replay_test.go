package replay

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/model/internal/sim"
)

var (
	reportDir = flag.String("report", "", "write each configuration's counts to a file in this directory")
	onRedis   = flag.Bool("redis", false, "replay on a real redis-server, and not on miniredis")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // only one goroutine runs at a time, and handing over between cores is slow
	debug.SetGCPercent(800)
	goleak.VerifyTestMain(m)
}

func TestGraphsMatchTheSpecs(t *testing.T) {
	configs := Configs("*")
	if files, _ := filepath.Glob("testdata/*.json.gz"); len(configs) == 0 || len(files) != len(configs) {
		t.Errorf("%d graphs for %d configurations", len(files), len(configs))
	}
	for _, config := range configs {
		if _, err := config.Load(); err != nil {
			t.Error(err)
		}
	}
}

func TestReplaySingleFlight(t *testing.T)   { replayAll(t, "SingleFlight") }
func TestReplayStaleTaskFence(t *testing.T) { replayAll(t, "StaleTaskFence") }

func startRedis(t *testing.T) (redis sim.Redis, version string) {
	if !*onRedis {
		memory := sim.NewMemory()
		t.Cleanup(memory.Close)
		return memory, "miniredis"
	}
	deployment := server.ForTest(t, server.Options{})
	version, err := deployment.Version(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", deployment.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return sim.NewRemote(conn, "*:wake"), version
}

func replayAll(t *testing.T, spec string) {
	redis, version := startRedis(t)
	for _, config := range Configs(spec) {
		t.Run(config.Name(), func(t *testing.T) {
			g, err := config.Load()
			if err != nil {
				t.Fatal(err)
			}
			behaviours := g.Behaviours()
			replayed, total := map[int]bool{}, 0
			for _, behaviour := range behaviours {
				replayOne(t, redis, g, spec, behaviour)
				for _, edge := range behaviour {
					replayed[edge] = true
				}
				total += len(behaviour)
			}
			if len(replayed) != len(g.Edges) {
				t.Fatalf("only %d of %d transitions were replayed", len(replayed), len(g.Edges))
			}
			report(t, map[string]any{
				"spec": spec, "config": config.Name(), "server": version,
				"states": g.States, "transitions": len(replayed), "behaviours": len(behaviours), "steps": total,
			})
		})
	}
}

func replayOne(t *testing.T, redis sim.Redis, g *Graph, spec string, behaviour []int) {
	var steps []step
	for _, edge := range behaviour {
		words := strings.Split(g.Texts[g.Edges[edge].Step], " ")
		s := step{action: words[0], who: words[1], what: words[2]}
		for _, fact := range g.Edges[edge].Facts {
			s.facts = append(s.facts, g.Texts[fact])
		}
		slices.Sort(s.facts)
		steps = append(steps, s)
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRun(redis, spec == "SingleFlight", steps)
		defer r.close()
		if at, difference := r.replay(g.Warm); at >= 0 {
			var story strings.Builder
			for _, s := range steps[:at+1] {
				fmt.Fprintf(&story, "\n\t%s %s %s", s.action, s.who, s.what)
			}
			t.Fatalf("the code departs from the spec after:%s\n%s", &story, difference)
		}
	})
}

func report(t *testing.T, counts map[string]any) {
	data, _ := json.Marshal(counts)
	if t.Log(string(data)); *reportDir != "" {
		name := fmt.Sprintf("%s-%s-%s.json", counts["spec"], counts["config"], strings.Fields(counts["server"].(string))[0])
		if err := os.WriteFile(filepath.Join(*reportDir, name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
