package compat

import (
	"flag"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/compat/internal/instance"
)

func TestMain(m *testing.M) {
	// These tests mostly wait. The command line, parsed later, still overrides this.
	_ = flag.Set("test.parallel", "8")
	goleak.VerifyTestMain(m)
}

// A story has two instances of different versions, and is played with each version in each part.
var stories = map[string]func(t *testing.T, s stage){
	"values and keys open":               valuesAndKeysOpen,
	"entries outlive their writer":       entriesOutliveTheirWriter,
	"writes reach entries":               writesReachEntries,
	"writes reach the local tier":        writesReachTheLocalTier,
	"writes reach the tier without INFO": writesReachTheLocalTierWithoutInfo,
	"a mark is honoured":                 markIsHonoured,
	"a failed write's mark is honoured":  failedWritesMarkIsHonoured,
	"a lease is waited for":              leaseIsWaitedFor,
	"writes fence a load":                writesFenceALoad,
	"a Bloom filter is shared":           bloomFilterIsShared,
}

// stage is a new server, and the versions that play a story's two parts.
type stage struct {
	redis         *redis.Client
	first, second version
}

func (s stage) startFirst(t *testing.T, config instance.Config) *app {
	return start(t, s.first, s.redis.Options().Addr, config)
}

func (s stage) startSecond(t *testing.T, config instance.Config) *app {
	return start(t, s.second, s.redis.Options().Addr, config)
}

func (s stage) startBoth(t *testing.T) (first, second *app) {
	return s.startFirst(t, instance.Config{}), s.startSecond(t, instance.Config{})
}

func TestReleasesRunBesideToday(t *testing.T) {
	server.Require(t)
	for _, commit := range releases {
		t.Run(commit[:7], func(t *testing.T) {
			release := released(buildRelease(t, commit))
			play(t, "format 2 is a miss that writes remove", formatTwoIsAMissThatWritesRemove, release, today)
			for name, story := range stories {
				play(t, name+"/release first", story, release, today)
				play(t, name+"/today first", story, today, release)
			}
		})
	}
}

func play(t *testing.T, name string, story func(*testing.T, stage), first, second version) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		deployment := server.ForTest(t, server.Options{})
		story(t, stage{deployment.Nodes()[0].Admin(), first, second})
	})
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, reply instance.Reply, holds bool) {
	t.Helper()
	if !holds {
		t.Fatalf("want %s, got %+v", what, reply)
	}
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	deadline := time.Now().Add(instance.Patience)
	for !reached() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
