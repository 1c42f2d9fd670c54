package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// overtakenBatch is a load of rows of every kind, which are all changed while it is held at one step.
type overtakenBatch struct {
	*world
	c      *instance
	writes []rowWrite
	keys   []string

	holdAt    atomic.Pointer[heldStep]
	losesPins atomic.Bool // the next ones
}

type heldStep struct {
	name string
	gate *gate
}

func (b *overtakenBatch) reach(step string) {
	if held := b.holdAt.Load(); held != nil && held.name == step && b.holdAt.CompareAndSwap(held, nil) {
		held.gate.pass(b.ctx)
	}
}

func (w *world) overtakenBatch() *overtakenBatch {
	b := &overtakenBatch{world: w}
	for _, written := range []string{writtenKeyTag, writtenNamedTag, writtenKey} {
		for _, old := range []string{"old", ""} {
			for _, fate := range []string{"stored", "kept out", "skipped"} {
				key := fmt.Sprintf("%s, %q, by its %s", fate, old, written)
				b.keys = append(b.keys, key)
				b.writes = append(b.writes, rowWrite{key: key, old: old, written: written})
			}
		}
	}
	o := handlers(handler(resicache.OrderLoad+1, func(_ context.Context, r *request) resicache.Verdict {
		b.reach("handler")
		if strings.HasPrefix(r.Key(), "skipped") {
			return resicache.Skip
		}
		return resicache.Continue
	}))
	o.NotFoundTTL, o.Tags = time.Hour, tagOfItsOwn
	b.c = w.store(entriesOnly).cache(o)
	b.c.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
		b.reach(commandName(cmds[0]))
		return send()
	})
	b.c.tap.watch(func(cmd redis.Cmder) {
		if commandName(cmd) == "tag_pin" && b.losesPins.Swap(false) {
			cmd.SetErr(errSevered)
		}
	})
	ok(w, receive(w, b.c.beginMany(b.query, b.keys...)).err) // it makes the tags
	return b
}

func (b *overtakenBatch) query(ctx context.Context, keys []string) (map[string]string, error) {
	defer b.reach("loader")
	nameTags(ctx, keys)
	for _, key := range keys {
		if strings.HasPrefix(key, "kept out") {
			resicache.SetKeyTTL(ctx, key, 0)
		}
	}
	return b.loadAll(ctx, keys)
}

// overtake returns once the writes have, with the load still held.
func (b *overtakenBatch) overtake(step string) (*gate, <-chan batchResult) {
	time.Sleep(2 * time.Millisecond) // so that the tags are older than the load
	b.evictKeys(b.keys...)
	for _, write := range b.writes {
		b.put(write.key, write.old)
	}
	held := b.gate()
	b.holdAt.Store(&heldStep{step, held})
	leader := b.c.beginMany(b.query, b.keys...)
	receive(b, held.entered)

	for _, write := range b.writes {
		b.put(write.key, "new")
	}
	announceAll(b.c, b.writes...)
	return held, leader
}

// A write of a tag leaves the grant in the entry, so these callers join a load that has missed it.
func TestCallerAfterAWriteNeverGetsWhatAnOlderLoadRead(t *testing.T) {
	inBubble(t, func(w *world) {
		b := w.overtakenBatch()
		for i, round := range []struct {
			heldAt    string
			losesPins bool // of the tags that the loader has named
		}{{heldAt: "loader"}, {heldAt: "loader", losesPins: true}, {heldAt: "handler"}, {heldAt: "fill"}, {heldAt: "release"}} {
			w.Logf("%+v", round)
			held, leader := b.overtake(round.heldAt)
			var reads [][]string
			for _, key := range slices.Backward(b.keys) { // the first few begin flights, and the others only join
				reads = append(reads, []string{key})
			}
			reads = append(reads, slices.Concat([]string{fmt.Sprint("its own ", i)}, b.keys))
			var late []<-chan batchResult
			for _, keys := range reads {
				w.put(keys[0], "new")
				late = append(late, b.c.beginMany(b.query, keys...))
				synctest.Wait()
			}
			time.Sleep(20 * time.Millisecond) // for their commands to go around the one that is held
			b.losesPins.Store(round.losesPins)
			held.open()
			ok(w, receive(w, leader).err)
			for i, keys := range reads {
				equal(w, receive(w, late[i]), batchResult{found: sameRow(keys, "new")})
			}
			for _, key := range b.keys {
				r := b.c.peek(key)
				check(w, r.Status != resicache.Hit || r.value == "new", "%s is cached as %q", key, r.value)
			}
			b.c.isIdle()
		}
	})
}

func TestLateCallerThatCloseMeetsWhileItChecksTheTagsGetsNoOldAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromKey.on(w.store(entriesOnly), options{})
		w.put("k", "old")
		g, _ := c.lead("k")
		c.changesTag("k", "new")
		late, checking := c.follow("k"), w.gate()
		c.wire.holdReply(tagID("t"), checking)
		g.open()
		receive(w, checking.entered)
		closed := async(c.Close)
		synctest.Wait()
		checking.open()
		is(w, receive(w, late).err, resicache.ErrClosed)
		ok(w, receive(w, closed))
	})
}

// deafLoads keeps a cancellation from the loader, as if it came just after the loader's return.
type deafLoads struct{ resicache.NopObserver }

func (deafLoads) NodeStart(ctx context.Context, node resicache.Node) context.Context {
	if node.Name == "load" {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

func TestAnswerWhoseCallerLeavesAsItIsLoadedIsStoredWithAllThatItsLoaderChose(t *testing.T) {
	inBubble(t, func(w *world) {
		so := entriesOnly
		so.Observers = []resicache.Observer{deafLoads{}}
		c := w.store(so).cache(withTags(options{Disable: resicache.Jitter}))
		c.fetch(w.ctx, "makes the tag", naming(w.load, "t"))
		ctx, leave := context.WithCancel(w.ctx)
		defer leave()
		got := c.fetch(ctx, "k", naming(func(ctx context.Context, _ string) (string, error) {
			resicache.SetTTL(ctx, time.Minute)
			leave()
			time.Sleep(time.Millisecond)
			return "v", nil
		}, "t"))
		is(w, got.err, context.Canceled)
		synctest.Sleep(time.Millisecond)
		c.peek("k").gives(w, "v")
		equal(w, w.ttl("k"), time.Minute)
		c.changesTag("k", "new")
		equal(w, c.peek("k").Miss, resicache.MissTag)
	})
}
