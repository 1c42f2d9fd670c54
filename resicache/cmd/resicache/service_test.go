package main

import (
	"context"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// patience is the timeout of a service's calls. No passing test waits it out.
const patience = 30 * time.Second

// service is the instance whose entries the command works on. Its origin has one value for every key.
type service[K comparable] struct {
	*testing.T
	*resicache.Cache[K, string]
	store *resicache.Store
	value string
}

func newService[K comparable](t *testing.T, servers *server.Deployment, storeOptions resicache.StoreOptions, options resicache.Options[K, string]) *service[K] {
	storeOptions.Timeout = patience
	store, err := resicache.NewStore(servers.TestClient(t), storeOptions)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	options.Name = "shop"
	cache, err := resicache.New(store, options)
	must(t, err)
	return &service[K]{T: t, Cache: cache, store: store, value: "old"}
}

func (s *service[K]) reads(key K, want string) resicache.Outcome {
	s.Helper()
	got, outcome, err := s.Fetch(s.Context(), key, func(context.Context, K) (string, error) { return s.value, nil })
	must(s.T, err)
	if got != want {
		s.Fatalf("%v is %q, want %q", key, got, want)
	}
	return outcome
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for began := time.Now(); !reached(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
