package compat

import (
	"context"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

// The first part is a release's. The second is a cache with tags, which a release cannot be asked to open.
func formatTwoIsAMissThatWritesRemove(t *testing.T, s stage) {
	release := s.startFirst(t, instance.Config{})
	store, err := resicache.NewStore(s.redis, resicache.StoreOptions{Timeout: instance.Patience})
	ok(t, err)
	defer func() { ok(t, store.Close()) }()
	tagged, err := resicache.New(store, resicache.Options[string, string]{
		Name: instance.Plain,
		Tags: func(string) []string { return []string{"tag"} },
	})
	ok(t, err)
	loadTagged := func(key string) {
		t.Helper()
		_, outcome, err := tagged.Fetch(t.Context(), key, func(context.Context, string) (string, error) { return "tagged", nil })
		ok(t, err)
		if entry := s.redis.Get(t.Context(), "rc:plain:"+key).Val(); !outcome.Stored || !strings.HasPrefix(entry, "2V") {
			t.Fatalf("got %+v and the entry %q, want a load that is stored in format 2", outcome, entry)
		}
	}

	for _, op := range writes {
		key := string(op)
		loadTagged(key)
		got := release.peek(t, key)
		expect(t, "a miss of another format", got, got.Miss == "format")
		release.fill(t, key, "old")
		loadTagged(key) // which carries the release's value
		release.do(t, plain(op, key, "new"))
		loadTagged(key)
	}
}
