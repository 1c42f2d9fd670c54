package compat

import (
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache"
)

func leaseIsWaitedFor(t *testing.T, s stage) {
	leader, follower := s.startBoth(t)
	finishLoad := leader.hold(t, plain(resicache.OpGet, "key", "the leader's"))
	got := follower.peek(t, "key")
	expect(t, "a lease", got, got.Miss == "leased")

	finishWait := follower.begin(t, plain(resicache.OpGet, "key", "the follower's"))
	eventually(t, "the follower has flagged the lease", func() bool {
		lease, err := s.redis.Get(t.Context(), plainEntry("key")).Result()
		ok(t, err)
		return strings.HasSuffix(lease, "W")
	})
	loaded := finishLoad()
	expect(t, "a load that is stored", loaded, loaded.Stored)
	got = finishWait()
	expect(t, "the leader's value", got, got.Role == "follower" && got.Value == loaded.Origin)
}

func writesFenceALoad(t *testing.T, s stage) {
	reader, writer := s.startBoth(t)
	for _, op := range writes {
		key := string(op)
		finishLoad := reader.hold(t, plain(resicache.OpGet, key, "stale"))
		expectWriteSeen(t, writer, reader, op, key)
		stale := finishLoad()
		expect(t, "a fill that is fenced by "+key, stale, stale.Fenced && !stale.Stored)
		got := writer.peek(t, key)
		expect(t, "no trace of the stale value", got, got.Value != stale.Origin)
	}
}
