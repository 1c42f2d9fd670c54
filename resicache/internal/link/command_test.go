package link

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestCallsOfOneScriptShareACommandUnlessTheyMustGoAlone(t *testing.T) {
	a, b, invalidate, leave := wire.Lookup("a", 0), wire.Lookup("b", 0), wire.Invalidate.OfEntry("a"), wire.NewRoster("", "store").Leave()
	calls := []wire.Call{a, invalidate, b, a, leave, leave, invalidate}
	for perKey, want := range map[bool][]string{
		false: {"[0 2 3] false", "[1 6] true", "[4] true", "[5] true"},
		true:  {"[0 3] true", "[1 6] true", "[2] true", "[4] true", "[5] true"},
	} {
		var got []string
		for _, c := range group(calls, perKey) {
			got = append(got, fmt.Sprint(c.indexes, c.oneKey))
		}
		expect.Same(t, "the calls of each command, and whether they have one key", got, want)
	}
}

func TestOnlyALookupTakesAKeyOfAnotherTypeForNone(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetFault(failing(" key", memredis.Refusal("WRONGTYPE Operation against a key")))
		expect.Same(f, "a lookup and a script fail", []bool{f.lookUp("key").Err != nil, f.invalidate("key").Err != nil}, []bool{false, true})
		f.server.SetFault(nil)
		expect.Is(f, "a reply of two texts for one call", (&command{cmd: redis.NewStringSliceResult([]string{"a", "b"}, nil), indexes: []int{0}}).answer(make([]Reply, 1)), errMalformed)
	})
}

func TestOnlyWhatDependsOnTheIdentityIsCheckedAndSentAgain(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.invalidate("k")
		f.server.TakeLog()
		f.invalidate("k")
		expect.Same(f, "a write", sent(f.server), []string{"evalsha"})

		f.server.SetInfo(secondPrimary)
		_, _ = f.link.only.execute(f.Context(), &f.link.only.scripts, []wire.Call{wire.Invalidate.OfEntry("k"), wire.Lookup("k", 0)})
		pipelines := sent(f.server)
		expect.Same(f, "the first and last pipelines across a failover", []string{pipelines[0], pipelines[len(pipelines)-1]}, []string{"evalsha get info", "get info"})
	})
}

func TestOneSenderServesOneCallerAfterAnother(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		for range 3 {
			f.lookUp("k")
			f.told()
		}
		bt := &f.link.only.lookups
		bt.mu.Lock()
		defer bt.mu.Unlock()
		expect.Same(f, "senders that are idle, and starting", []int{bt.idle, bt.starting}, []int{1, 0})
	})
}

func TestANilClientIsRefused(t *testing.T) {
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		_, err := New(rdb, Config{})
		expect.Same(t, "the error", fmt.Sprint(err), "the Redis client is nil")
	}
}

func TestAClientThatMayReadStaleEntriesIsRefused(t *testing.T) {
	for name, rdb := range map[string]redis.UniversalClient{
		"ReadOnly":       redis.NewClusterClient(&redis.ClusterOptions{ReadOnly: true}),
		"RouteByLatency": redis.NewClusterClient(&redis.ClusterOptions{RouteByLatency: true}),
		"RouteRandomly":  redis.NewClusterClient(&redis.ClusterOptions{RouteRandomly: true}),
		"a Ring":         redis.NewRing(&redis.RingOptions{}),
	} {
		_, err := New(rdb, Config{})
		expect.Same(t, name+" is refused", err != nil, true)
		_ = rdb.Close()
	}
}
