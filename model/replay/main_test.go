package replay_test

import (
	"flag"
	"net"
	"runtime"
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

var (
	all       = flag.Bool("all", false, "replay every transition of each graph, and not a sample")
	seed      = flag.Uint64("seed", 1, "picks the sample")
	onRedis   = flag.Bool("redis", false, "replay on a real redis-server, and not on miniredis")
	reportDir = flag.String("report", "", "write each test's counts to a file in this directory")
	verbose   = flag.Bool("steps", false, "log each step, with the code's facts after it")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // only one goroutine runs at a time, and handing over between cores is slow
	debug.SetGCPercent(800)
	goleak.VerifyTestMain(m)
}

// replaySpec has a subtest for each of a spec's graphs, and for each of its broken variants.
func replaySpec(t *testing.T, spec replay.Spec) {
	if *onRedis && !spec.OnRedis {
		t.Skipf("NOT RUN: the driver of %s needs simulated servers", spec.Name)
	}
	setup, version := startServers(t)
	run := func(config replay.Config, test func(*testing.T, replay.Spec, replay.Config, replay.Setup) results.Replay) {
		t.Run(config.Name(), func(t *testing.T) {
			var err error
			if setup.Constants, err = config.Constants(); err != nil {
				t.Fatal(err)
			}
			c := test(t, spec, config, setup)
			c.Spec, c.Config, c.Server = spec.Name, config.Name(), version
			report(t, c)
		})
	}
	for _, config := range replay.Configs(spec.Name) {
		run(config, walkGraph)
	}
	for _, config := range replay.BrokenVariants(spec.Name) {
		run(config, forceCounterexample)
	}
	checkUndriven(t, spec)
}

func startServers(t *testing.T) (setup replay.Setup, version string) {
	for range 4 {
		memory := sim.NewMemory()
		t.Cleanup(memory.Close)
		setup.Servers = append(setup.Servers, memory)
	}
	if !*onRedis {
		setup.Redis = setup.Servers[0]
		return setup, "miniredis"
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
	setup.Redis = sim.NewRemote(conn, "*:wake")
	return setup, version
}
