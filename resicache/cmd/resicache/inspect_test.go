package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

func TestInspectShowsEachStateAndNoValue(t *testing.T) {
	t.Parallel()
	servers := withUser(t, server.Standalone, documentedRules(t))
	admin := servers.Nodes()[0].Admin()
	shops := newService(t, servers, resicache.StoreOptions{LeaseTTL: patience, MarkTTL: patience}, resicache.Options[int, string]{
		NotFoundTTL: time.Minute,
		Tags:        func(int) []string { return []string{"city:7", "odd\x1b[2J"} },
	})
	sh, entry, tag := asUser(t, servers), words("inspect -cache shop 1"), words("inspect -tags city:7")
	sh.want(exitOK, entry, `"rc:shop:1" state empty`)
	sh.want(exitOK, tag, `"rc:#tag:city:7" state empty`)

	_, err := shops.Get(t.Context(), 1, func(context.Context, int) (string, error) {
		sh.want(exitOK, entry, "state leased", "age")
		return secret, nil // which no output may hold
	})
	must(t, err)
	sh.want(exitOK, entry, "state cached", "TTL left", "a value of 8 bytes, and a hit", `"city:7" is current`, `"odd\x1b[2J" is current`)
	sh.want(exitOK, tag, "has a version", "age")

	good := admin.Get(t.Context(), "rc:shop:1").Val()
	for planted, want := range map[string][]string{
		"something else": {"unusable: it is of an unknown format"},
		strings.Replace(good, secret, "hunter3", 1): {"damaged, and a miss"},
		good[:2] + "previous" + good[10:]:           {"unusable: it was written under another primary", "a miss"},
	} {
		must(t, admin.Set(t.Context(), "rc:shop:2", planted, time.Minute).Err())
		sh.want(exitOK, words("inspect -cache shop 2"), want...)
	}

	must(t, shops.store.InvalidateTags(t.Context(), "city:7"))
	sh.want(exitOK, entry, "and a miss", `"city:7" is outdated`)

	var changes resicache.Changes
	changes.Add(shops.Cache, 1)
	changes.AddTags("city:7")
	must(t, shops.store.Commit(t.Context(), &changes, func(context.Context) error {
		sh.want(exitOK, entry, "state marked", "writer its mark ends in")
		sh.want(exitOK, tag, "state marked", "writer its mark ends in")
		return nil
	}))

	_, _ = shops.Get(t.Context(), 1, func(context.Context, int) (string, error) { return "", resicache.ErrNotFound })
	sh.want(exitOK, words("inspect -cache shop 1 3"), "an absence, and a hit", `"rc:shop:3" state empty`)

	must(t, admin.Do(t.Context(), "acl", "setuser", "app", "-get").Err())
	sh.want(exitFailed, entry, "cannot read the key", "Allow +get,")
}
