package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

// The hashes have no seed, so no key here is a false positive by chance.
func bloomFilterIsShared(t *testing.T, s stage) {
	var known []string
	for i := range 20 {
		known = append(known, fmt.Sprint("known", i))
	}
	// A build first waits for one MarkTTL.
	builder := s.startFirst(t, instance.Config{Bloom: true, BloomKeys: known, MarkTTL: 500 * time.Millisecond})
	user := s.startSecond(t, instance.Config{Bloom: true})
	builder.do(t, plain(resicache.OpBuildBloom, "", ""))

	expectRejected(t, user, "unknown")
	for _, key := range known {
		user.fill(t, key, "row")
	}

	for _, op := range []resicache.Op{resicache.OpUpdate, resicache.OpInvalidate, resicache.OpSet} {
		key := string(op)
		expectRejected(t, builder, key)
		user.do(t, plain(op, key, "new"))
		// Set leaves an entry, and only a miss asks the filter.
		ok(t, s.redis.Del(t.Context(), plainEntry(key)).Err())
		builder.fill(t, key, "new")
	}
	expectRejected(t, builder, "unknown")

	user.do(t, plain(resicache.OpClear, "", ""))
	builder.fill(t, "unknown", "imported")
}

func expectRejected(t *testing.T, reader *app, key string) {
	t.Helper()
	got := reader.get(t, key, "row")
	expect(t, "the filter to reject "+key, got, got.Status == "rejected")
}
