package resicache_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// announcements are the calls that leave no old value of a key, which has a tag of its own name.
var announcements = map[string]func(ctx context.Context, c *instance, key string) error{
	"Invalidate": func(ctx context.Context, c *instance, key string) error { return c.Invalidate(ctx, key) },
	"Clear":      func(ctx context.Context, c *instance, _ string) error { return c.Clear(ctx) },
	"Update":     func(ctx context.Context, c *instance, key string) error { return c.Update(ctx, key, returning(nil)) },
	"Set":        func(ctx context.Context, c *instance, key string) error { return c.Set(ctx, key, "new") },
	"Store.Invalidate": func(ctx context.Context, c *instance, key string) error {
		return c.Store.Invalidate(ctx, keyChanges(c, key))
	},
	"InvalidateTags": func(ctx context.Context, c *instance, key string) error { return c.InvalidateTags(ctx, key) },
	"Commit of a tag": func(ctx context.Context, c *instance, key string) error {
		return c.Commit(ctx, tagChanges(key), returning(nil))
	},
}

// The backlog holds back only this store's reads, so it cannot stand in for a write.
func TestWriteReachesOtherStoresThoughAnEarlierOneIsStillOwed(t *testing.T) {
	inBubble(t, func(w *world) {
		o := options{Tags: tagOfItsOwn}
		reader, writer := w.plainStore(0).cache(o), w.plainStore(0).cache(o)
		for _, owed := range []string{"Invalidate", "Clear", "InvalidateTags"} {
			for name, announce := range announcements {
				if name == "Set" && owed == "InvalidateTags" {
					continue // which fails, since it cannot pin the tag
				}
				key := name + " after " + owed
				ok(w, reader.Set(w.ctx, key, "old"))
				writer.givesUp(func(ctx context.Context) error { return announcements[owed](ctx, writer, key) })
				ok(w, announce(w.ctx, writer, key))
				check(w, reader.peek(key).value != "old", "%s left the old value", key)
			}
			writer.awaitRecovery()
			synctest.Wait()
		}
	})
}

func TestCloseWaitsForWhatIsOnItsWayToRedis(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		closeDuring := func(c *instance, g *gate) {
			receive(w, g.entered)
			closed := async(c.Close)
			synctest.Sleep(2 * behindAHang)
			equal(w, len(closed), 0)
			g.open()
			ok(w, receive(w, closed))
		}
		for name, step := range map[string]string{
			"Invalidate": lua.Invalidate.SHA, "Clear": "scan", "Update": lua.Unmark.SHA, "Set": lua.Acquire.SHA,
			"Store.Invalidate": lua.Mark.SHA, "InvalidateTags": lua.Mark.SHA,
		} {
			c, g := w.plainStore(0).cache(options{}), w.gate()
			c.peek("k") // connects
			c.wire.holdReply(step, g)
			write := async(func() error { return announcements[name](w.ctx, c, "k") })
			closeDuring(c, g)
			ok(w, receive(w, write))
		}

		c, g := w.cache(tiered), w.gate()
		c.holds("copied", "v")
		c.wire.holdReply(lua.Heartbeat.SHA, g)
		closeDuring(c, g)
		equal(w, w.members(), 0)
	})
}

// It is in no bubble, since the second Close waits on a mutex, which stops virtual time.
func TestSecondCloseWaitsForTheFirst(t *testing.T) {
	on(t, server.Options{Launcher: server.Miniredis{}}, func(w *world) {
		c := w.plainStore(0).cache(options{})
		g, write := c.writing("k", "v")
		first := async(c.Close)
		eventually(w, "the store is closing", func() bool { return c.Health().Closed })
		second := async(c.Close)
		w.entry("k") // a round trip, in which it could return
		equal(w, len(second), 0)
		g.open()
		ok(w, errors.Join(receive(w, write), receive(w, first), receive(w, second)))
	})
}

// A commit may have been sent before its error, whatever that is and however its caller fares.
func TestOnlyRolledBackTakesAWriteOutOfDoubt(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(options{})
		try := func(key string, result error, callerLeaves, staysMarked bool) {
			ctx, cancel := context.WithCancel(w.ctx)
			defer cancel()
			if errors.Is(result, context.DeadlineExceeded) {
				ctx, cancel = context.WithTimeout(ctx, time.Millisecond)
				defer cancel()
			}
			err := c.Update(ctx, key, func(ctx context.Context) error {
				if callerLeaves {
					time.AfterFunc(2*time.Millisecond, cancel)
					<-ctx.Done()
				}
				return result
			})
			failsOnlyWith(w, err, resicache.ErrWriteFailed)
			check(w, strings.HasPrefix(w.entry(key), "M") == staysMarked, "%s: it left %q", key, w.entry(key))
		}
		for _, cause := range []error{context.Canceled, context.DeadlineExceeded, sql.ErrTxDone, sql.ErrNoRows, resicache.ErrNotFound, resicache.ErrNotRun} {
			try(fmt.Sprint(cause), cause, false, true)
			try(fmt.Sprint(cause, ", alone"), cause, true, true)
			try(fmt.Sprint(cause, ", rolled back"), fmt.Errorf("wrapped: %w", resicache.RolledBack(cause)), true, false)
		}
	})
}

// These keys and tags are alike by ==, in print, or after some normalisation, and yet each has an entry of its own.
func TestWriteTellsKeysAndTagsApartByTheirEntriesAlone(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.plainStore(0)
		c := newCache(n, resicache.Options[any, string]{Key: func(key any) string {
			if reused, isPointer := key.(*string); isPointer {
				return *reused
			}
			return fmt.Sprintf("%#v", key)
		}})
		long := strings.Repeat("x", 2000)
		keys := []any{7, "7", 7.5, "a", "A", "a ", []string{"a b", "c"}, []string{"a", "b c"}, long + "1", long + "2", nil}
		want := map[string]bool{}
		for _, key := range keys {
			found, err := c.Inspect(w.ctx, key)
			ok(w, err)
			want[found.RedisKey] = true
		}
		equal(w, len(want), len(keys))
		marksAll := func(context.Context) error {
			equal(w, w.marked(), want)
			return nil
		}
		ok(w, c.UpdateMany(w.ctx, keys, marksAll))
		for entry := range want {
			ok(w, w.redis.Set(w.ctx, entry, "old", 0).Err())
		}
		ok(w, c.Invalidate(w.ctx, keys...))
		equal(w, len(w.redis.Keys(w.ctx, id("*")).Val()), 0)

		var changes resicache.Changes
		changes.Add(c, keys...)
		var reused string
		for _, reused = range []string{"t", "T", " t", "t ", "{t}", "t:", "\xff", "\xfe", long[:resicache.MaxTagBytes], long[:resicache.MaxTagBytes-1]} {
			changes.Add[any](c, &reused)
			changes.AddTags(reused)
			want[id(reused)], want[tagID(reused)] = true, true
		}
		ok(w, n.Commit(w.ctx, &changes, marksAll))
	})
}

// In parts, a page of one part could be built anew from a cached row of the next.
func TestLargestChangesAreAllMarkedBeforeAnyIsUnmarked(t *testing.T) {
	expect.Long(t)
	onReal(t, func(w *world) {
		n, _ := w.steppedStore(entriesOnly)
		c := n.cache(options{})
		changes := keyChanges(c, numberedTags("k", resicache.MaxUpdateKeys/2)...)
		changes.AddTags(numberedTags("t", resicache.MaxUpdateKeys/2)...)
		var mu sync.Mutex
		marked, unmarking := map[string]bool{}, false
		c.tap.watch(func(cmd redis.Cmder) {
			mu.Lock()
			defer mu.Unlock()
			unmarking = unmarking || stepOf(cmd) == lua.Unmark.Name
			if unmarking || stepOf(cmd) != lua.Mark.Name {
				return
			}
			for _, arg := range cmd.Args() {
				if key, _ := arg.(string); strings.HasPrefix(key, id("")) || strings.HasPrefix(key, tagID("")) {
					marked[key] = true
				}
			}
		})
		ok(w, c.Store.Invalidate(w.ctx, changes))
		mu.Lock()
		defer mu.Unlock()
		equal(w, len(marked), resicache.MaxUpdateKeys)
	})
}

// An inner write may be part of the outer transaction, whichever call, cache or store makes it.
func TestNestedWriteOfAnyKindStaysMarkedUntilTheOuterOneEnds(t *testing.T) {
	inBubble(t, func(w *world) {
		var seen recorder
		observed := entriesOnly
		observed.Observers = seen.only()
		plain, watched := w.plainStore(0).cache(options{}), w.store(observed).cache(options{})
		writes := []struct {
			entry func(string) string
			call  func(ctx context.Context, key string, write func(context.Context) error) error
		}{
			{id, plain.Update},
			{id, watched.Update},
			{tagID, func(ctx context.Context, tag string, write func(context.Context) error) error {
				return watched.Commit(ctx, tagChanges(tag), write)
			}},
		}
		for _, outer := range writes {
			for _, inner := range writes {
				ok(w, outer.call(w.ctx, "outer", func(ctx context.Context) error {
					ok(w, inner.call(ctx, "inner", returning(nil)))
					ok(w, inner.call(ctx, "outer", returning(nil)))
					equal(w, w.marked(), map[string]bool{outer.entry("outer"): true, inner.entry("outer"): true, inner.entry("inner"): true})
					return nil
				}))
				equal(w, w.marked(), map[string]bool{})
			}
		}
	})
}
