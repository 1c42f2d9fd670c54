package resicachetest_test

// The code of docs/testing.md.

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/resicachetest"
)

func TestRename(t *testing.T) {
	store := resicachetest.NewStore(t, resicache.StoreOptions{})
	shops := newShops(t, store, newDatabase()) // your code

	shops.wantName(1, "Corner Cafe")
	shops.rename(1, "Corner Bakery")
	shops.wantName(1, "Corner Bakery")
}

func TestNamesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		shops := newShops(t, resicachetest.NewStore(t, resicache.StoreOptions{}), db) // with a TTL of a minute

		shops.wantName(1, "Corner Cafe")
		db[1] = "Corner Bakery" // without telling the cache
		shops.wantName(1, "Corner Cafe")
		synctest.Sleep(time.Minute)
		shops.wantName(1, "Corner Bakery")
	})
}

func TestTwoInstances(t *testing.T) {
	server, db := resicachetest.NewServer(t), newDatabase()
	here := newShops(t, server.NewStore(t, resicache.StoreOptions{}), db)
	there := newShops(t, server.NewStore(t, resicache.StoreOptions{}), db)

	there.wantName(1, "Corner Cafe")
	here.rename(1, "Corner Bakery")
	there.wantName(1, "Corner Bakery")
}

func openStore(redisURL string) (store *resicache.Store, stop func() error, err error) {
	if redisURL == "memory" {
		return resicachetest.Open(resicache.StoreOptions{})
	}
	return openOnRedis(redisURL) // your code
}

func ExampleOpen() {
	store, stop, err := resicachetest.Open(resicache.StoreOptions{})
	if err != nil {
		panic(err)
	}
	defer func() { _ = stop() }()

	squares, err := resicache.New(store, resicache.Options[int, int]{Name: "square"})
	if err != nil {
		panic(err)
	}
	load := func(_ context.Context, n int) (int, error) {
		fmt.Println("loading", n)
		return n * n, nil
	}
	fmt.Println(squares.Get(context.Background(), 3, load))
	fmt.Println(squares.Get(context.Background(), 3, load))
	// Output:
	// loading 3
	// 9 <nil>
	// 9 <nil>
}

func openOnRedis(string) (*resicache.Store, func() error, error) {
	return nil, nil, errors.ErrUnsupported
}

type database map[int]string

func newDatabase() database { return database{1: "Corner Cafe"} }

// shops stands in for the code that a user tests.
type shops struct {
	t     *testing.T
	db    database
	names *resicache.Cache[int, string]
}

func newShops(t *testing.T, store *resicache.Store, db database) *shops {
	names, err := resicache.New(store, resicache.Options[int, string]{Name: "name", TTL: time.Minute, LocalEntries: 10})
	must(t, err)
	return &shops{t, db, names}
}

func (s *shops) wantName(id int, want string) resicache.Outcome {
	s.t.Helper()
	got, outcome, err := s.names.Fetch(s.t.Context(), id, func(_ context.Context, id int) (string, error) { return s.db[id], nil })
	must(s.t, err)
	if got != want {
		s.t.Fatalf("got %q, want %q", got, want)
	}
	return outcome
}

func (s *shops) rename(id int, name string) {
	s.t.Helper()
	must(s.t, s.names.Update(s.t.Context(), id, func(context.Context) error {
		s.db[id] = name
		return nil
	}))
}
