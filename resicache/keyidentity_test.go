package resicache_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"uuid"

	"github.com/resicache/resicache-go/resicache"
)

// awaitLocal reads a key until the local tier serves it.
func awaitLocal[K comparable](w *world, c *resicache.Cache[K, string], key K, load func(context.Context, K) (string, error)) {
	w.Helper()
	eventually(w, "the tier serves the key", func() bool {
		_, outcome, err := c.Fetch(w.ctx, key, load)
		ok(w, err)
		return outcome.Local
	})
}

func TestKeyTypeWithSeveralTextsNeedsAKeyFunction(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		o := resicache.Options[time.Time, string]{Name: "c"}
		_, err := resicache.New(n.Store, o)
		is(w, err, resicache.ErrInvalid)
		mentions(w, err.Error(), "Key: func(k time.Time) string { return k.UTC().Format(time.RFC3339Nano) }")

		o.Key = func(k time.Time) string { return k.UTC().Format(time.RFC3339Nano) }
		c := newCache(n, o)
		utc := time.Date(2026, 1, 2, 9, 0, 0, 0, time.UTC)
		local := utc.In(time.FixedZone("", 2*60*60))
		found, err := c.GetMany(w.ctx, []time.Time{local}, func(context.Context, []time.Time) (map[time.Time]string, error) {
			return map[time.Time]string{utc: "v"}, nil
		})
		ok(w, err)
		equal(w, found[local], "v")
		check(w, w.entry("2026-01-02T09:00:00Z") != "", "the entry is not where MarshalText put that of a UTC key")
		ok(w, c.Update(w.ctx, local, w.write("k", "new")))
		_, _, err = c.Peek(w.ctx, utc)
		is(w, err, resicache.ErrMiss)
	})
}

func TestStructOfPlainFieldsIsAKey(t *testing.T) {
	type before struct {
		Tenant string
		User   uuid.UUID
	}
	type after struct {
		User uuid.UUID
		Org  string `resicache:"Tenant"`
	}
	inBubble(t, func(w *world) {
		old := newCache(w.store(storeOptions{}), resicache.Options[before, string]{})
		next := newCache(w.store(storeOptions{}), resicache.Options[after, string]{})
		user := uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff")
		ok(w, old.Set(w.ctx, before{"acme", user}, "v"))
		check(w, w.entry(`Tenant="acme",User=0x00112233445566778899aabbccddeeff`) != "", "the entry is not under the pinned name")

		// A release that reorders and renames the fields shares the entry, and its invalidation.
		value, _, err := next.Peek(w.ctx, after{user, "acme"})
		ok(w, err)
		equal(w, value, "v")
		ok(w, next.Invalidate(w.ctx, after{user, "acme"}))
		_, _, err = old.Peek(w.ctx, before{"acme", user})
		is(w, err, resicache.ErrMiss)
	})
}

// query is a key that == does not see all of.
type query struct{ text *string }

func queryText(q query) string { return *q.text }

func loadQuery(_ context.Context, q query) (string, error) { return "row " + *q.text, nil }

func TestLocalTierTellsKeysApartByTheirEncoding(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[query, string]{Key: queryText, LocalEntries: 10})
		text := "a"
		awaitLocal(w, c, query{&text}, loadQuery)
		text = "b"
		value, err := c.Get(w.ctx, query{&text}, loadQuery)
		ok(w, err)
		equal(w, value, "row b")

		value, outcome, err := c.Fetch(w.ctx, query{new("a")}, loadQuery)
		ok(w, err)
		equal(w, value, "row a")
		check(w, outcome.Local, "another pointer to the same text missed the copy")
	})
}

func TestLocalTierTakesAPointerInAnInterfaceAsAKey(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[any, string]{Key: func(key any) string { return *key.(*string) }, LocalEntries: 10})
		awaitLocal[any](w, c, new("a"), giving[any]("v"))
		ok(w, c.Invalidate(w.ctx, new("a")))
		_, _, err := c.Peek(w.ctx, new("a"))
		is(w, err, resicache.ErrMiss)
	})
}

func TestReloadOfAKeyThatHasChangedStoresNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[query, string]{
			Key: queryText, TTL: 10 * time.Second, Early: resicache.Early{Mode: resicache.EarlyLogical},
		})
		text := "a"
		ok(w, c.Set(w.ctx, query{&text}, "row a"))
		synctest.Sleep(9 * time.Second)
		g := w.gate()
		_, err := c.Get(w.ctx, query{&text}, func(ctx context.Context, q query) (string, error) {
			g.pass(ctx)
			return loadQuery(ctx, q)
		})
		ok(w, err)
		receive(w, g.entered)
		text = "b"
		g.open()
		synctest.Wait()

		value, _, err := c.Peek(w.ctx, query{new("a")})
		ok(w, err)
		equal(w, value, "row a")
		equal(w, c.Stats().ReloadsFailed, 1)
	})
}

func TestBatchOfKeysThatAMapCannotFind(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[any, string]{Key: func(key any) string { return fmt.Sprint(key) }})
		found, err := c.GetMany(w.ctx, []any{math.NaN(), []int{1}}, func(_ context.Context, keys []any) (map[any]string, error) {
			return map[any]string{keys[0]: "v"}, nil
		})
		is(w, err, resicache.ErrInvalid)
		equal(w, fmt.Sprint(found), "map[NaN:v]")
	})
}

func TestLongKeyCountsTowardsLocalBytes(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{LocalEntries: 10, LocalBytes: 10_000})
		c.holds(strings.Repeat("x", 2000), "v")
		tooLong := strings.Repeat("x", 20_000)
		c.warm(tooLong, "v")
		for range 3 {
			check(w, !c.hits(tooLong, "v").Local, "the tier holds a key that is over its bound")
		}
	})
}

func TestNameInUseWithOtherTypesIsRefused(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		_, err := resicache.New(n.Store, resicache.Options[query, string]{Name: "c"})
		is(w, err, resicache.ErrInvalid) // and so does not take the name
		n.cache(options{})
		n.cache(options{TTL: time.Hour})

		_, err = resicache.New(n.Store, resicache.Options[int64, string]{Name: "c"})
		is(w, err, resicache.ErrInvalid)
		mentions(w, err.Error(), `Options.Name: "c" is in use on this store by a Cache[string, string]`)
		_, err = resicache.New(n.Store, resicache.Options[string, []byte]{Name: "c"})
		is(w, err, resicache.ErrInvalid)
	})
}

func TestBatchStoresNothingIfAnyKeyChangesUnderIt(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		for changed := range 3 {
			for _, early := range []bool{true, false} {
				keys := []query{{new("a")}, {new("b")}, {new("c")}}
				text := keys[changed].text
				original := *text
				changeIf := func(now bool) {
					*text = original
					if now {
						*text = "other"
					}
				}
				c := newCache(n, resicache.Options[query, string]{Key: queryText, Handlers: []resicache.Handler[query, string]{{
					Order: resicache.OrderLoad - 1,
					Handle: func(context.Context, *resicache.Request[query, string]) resicache.Verdict {
						changeIf(early)
						return resicache.Continue
					},
				}}})
				_, err := c.GetMany(w.ctx, keys, func(_ context.Context, keys []query) (map[query]string, error) {
					defer changeIf(!early)
					return map[query]string{keys[changed]: "the row of another key"}, nil
				})
				is(w, err, resicache.ErrInvalid)
				equal(w, w.entry(original), "")
			}
		}
	})
}
