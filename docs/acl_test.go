package docs_test

import (
	"context"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

func TestDocumentedACLAllowsEverything(t *testing.T) {
	rule := regexp.MustCompile(`(?m)^ACL SETUSER (.*)$`).FindStringSubmatch(read(t, "operations.md"))[1]
	for name, topology := range map[string]server.Topology{"standalone": server.Standalone, "cluster": server.Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := server.ForTest(t, server.Options{Topology: topology, Config: []string{"user " + rule}})
			rdb := servers.TestClient(t, func(o *redis.UniversalOptions) { o.Username, o.Password = "app", "secret" })
			useEverything(t, rdb)

			for _, node := range servers.Nodes() {
				denials, err := node.Admin().ACLLog(t.Context(), 10).Result()
				must(t, err)
				for _, denial := range denials {
					t.Errorf("denied: %s %s", denial.Reason, strings.ToLower(denial.Object))
				}
			}
		})
	}
}

func useEverything(t *testing.T, rdb redis.UniversalClient) {
	ctx := t.Context()
	store, err := resicache.NewStore(rdb, resicache.StoreOptions{Timeout: 10 * time.Second, MarkTTL: 50 * time.Millisecond, ReplicaLag: time.Millisecond})
	must(t, err)
	defer func() { must(t, store.Close()) }()
	keys := []int{1, 2, 3}
	cache, err := resicache.New(store, resicache.Options[int, int]{
		Name: "acl", LocalEntries: 10, Tags: func(int) []string { return []string{"tag"} },
		Bloom: &resicache.Bloom[int]{ExpectedKeys: 10, Keys: func(context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				_ = slices.ContainsFunc(keys, func(k int) bool { return !yield(k, nil) })
			}
		}},
	})
	must(t, err)
	for deadline := time.Now().Add(30 * time.Second); store.Health() != (resicache.Health{}); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("unhealthy: %+v", store.Health())
		}
	}

	load := func(_ context.Context, key int) (int, error) { return key, nil }
	must(t, cache.RebuildBloom(ctx))
	if _, err := cache.Get(ctx, 99, load); !errors.Is(err, resicache.ErrNotFound) {
		t.Errorf("a key outside the filter gave %v", err)
	}
	_, err = cache.GetMany(ctx, keys, func(context.Context, []int) (map[int]int, error) { return map[int]int{1: 1, 2: 2}, nil })
	must(t, err)
	_, err = cache.Refresh(ctx, 1, load)
	must(t, err)
	must(t, cache.Update(ctx, 1, func(context.Context) error { return nil }))
	must(t, cache.Invalidate(ctx, 2))
	must(t, store.InvalidateTags(ctx, "tag"))
	must(t, cache.Clear(ctx))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
