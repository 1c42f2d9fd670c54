package resicache_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

type tagChecks = []resicache.TagCheck

// inspects also checks that the entry stays as it is, and that a read agrees.
func (c *instance) inspects(key string, state resicache.EntryState, miss resicache.Miss) resicache.Inspection {
	c.w.Helper()
	entry, stats := c.w.entry(key), c.Stats()
	in, err := c.Inspect(c.w.ctx, key)
	ok(c.w, err)
	check(c.w, in.State == state && in.Miss == miss, "got %v and %v, want %v and %v: %+v", in.State, in.Miss, state, miss, in)
	equal(c.w, in.RedisKey, id(key))
	equal(c.w, in.Size, len(entry))
	equal(c.w, c.w.entry(key), entry)
	equal(c.w, c.Stats(), stats)

	read := c.peek(key)
	equal(c.w, in.Hit, read.Status == resicache.Hit)
	equal(c.w, in.Local, read.Local)
	check(c.w, in.Local || in.Miss == read.Miss, "a read missed with %v", read.Miss)
	return in
}

func TestInspectFollowsAnEntryThroughItsLife(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{TTL: time.Minute, NotFoundTTL: 10 * time.Second, Disable: resicache.Jitter})
		equal(w, c.inspects("k", resicache.EntryEmpty, resicache.MissEmpty), resicache.Inspection{RedisKey: id("k"), Miss: resicache.MissEmpty})

		w.put("k", "v1")
		loading, loaded := c.lead("k")
		synctest.Sleep(100 * time.Millisecond)
		equal(w, c.inspects("k", resicache.EntryLeased, resicache.MissLeased).Age, 100*time.Millisecond)
		loading.open()
		receive(w, loaded)

		synctest.Sleep(time.Second)
		in := c.inspects("k", resicache.EntryValue, resicache.NoMiss)
		equal(w, in.Age, time.Second)
		equal(w, in.Left, 59*time.Second)
		equal(w, in.Refreshing, false)
		equal(w, in.Shapes, []resicache.Shape{{Fingerprint: in.Shapes[0].Fingerprint, Size: 3, Own: true}})

		reloading := w.gate()
		reloaded := async(func() error { _, err := c.Refresh(w.ctx, "k", reloading.load); return err })
		receive(w, reloading.entered)
		equal(w, c.inspects("k", resicache.EntryValue, resicache.NoMiss).Refreshing, true)
		reloading.open()
		ok(w, receive(w, reloaded))

		first, firstDone := c.writing("k", "v2")
		synctest.Sleep(100 * time.Millisecond)
		second, secondDone := c.writing("k", "")
		writers := c.inspects("k", resicache.EntryMarked, resicache.MissMarked).Writers
		equal(w, len(writers), 2)
		between(w, writers[0], 5*time.Second, 9*time.Second)
		equal(w, writers[1]-writers[0], 100*time.Millisecond)
		first.open()
		second.open()
		ok(w, receive(w, firstDone))
		ok(w, receive(w, secondDone))

		c.loads("k", "")
		in = c.inspects("k", resicache.EntryAbsent, resicache.NoMiss)
		equal(w, in.Left, 10*time.Second)
		equal(w, in.Shapes[0].Absent, true)
	})
}

func TestInspectSaysWhyAnEntryIsUnusable(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "a long value")
		good := w.entry("k")
		w.cache(options{MaxValueBytes: 4}).inspects("k", resicache.EntryUnusable, resicache.MissOversize)

		w.plant("k", "something else")
		c.inspects("k", resicache.EntryUnusable, resicache.MissFormat)
		w.plant("k", strings.Replace(good, "long", "lung", 1))
		equal(w, c.inspects("k", resicache.EntryUnusable, resicache.MissCorrupt).Shapes[0].Damaged, true)
		w.plant("k", good[:2]+"previous"+good[10:])
		c.inspects("k", resicache.EntryUnusable, resicache.MissFailover)
	})
}

func TestInspectListsBothShapesAndEachTag(t *testing.T) {
	inBubble(t, func(w *world) {
		untagged := w.cache(options{})
		tagged := w.cache(options{Tags: func(string) []string { return []string{"a", "b"} }})
		untagged.warm("k", "v")
		in := tagged.inspects("k", resicache.EntryUnusable, resicache.MissType)
		equal(w, in.Tags, tagChecks{{"a", resicache.TagUnlisted}, {"b", resicache.TagUnlisted}})

		tagged.loads("k", "v")
		in = tagged.inspects("k", resicache.EntryValue, resicache.NoMiss)
		equal(w, in.Tags, tagChecks{{"a", resicache.TagCurrent}, {"b", resicache.TagCurrent}})

		ok(w, tagged.InvalidateTags(w.ctx, "b"))
		oneOutdated := tagChecks{{"a", resicache.TagCurrent}, {"b", resicache.TagOutdated}}
		equal(w, tagged.inspects("k", resicache.EntryValue, resicache.MissTag).Tags, oneOutdated)

		shapes := untagged.inspects("k", resicache.EntryValue, resicache.NoMiss).Shapes
		equal(w, shapes, []resicache.Shape{
			{Fingerprint: shapes[0].Fingerprint, Size: 2, Own: true},
			{Fingerprint: shapes[0].Fingerprint, Size: 2, Tagged: true, Tags: oneOutdated},
		})

		var changes resicache.Changes
		changes.AddTags("a")
		ok(w, tagged.Commit(w.ctx, &changes, func(context.Context) error {
			in, _ = tagged.Inspect(w.ctx, "k")
			return nil
		}))
		equal(w, in.Miss, resicache.MissMarked)
		equal(w, in.Tags[0].State, resicache.TagMarked)
	})
}

func TestInspectSeesALocalCopyAndMakesNone(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{LocalEntries: 10})
		synctest.Sleep(2 * time.Second)
		c.warm("k", "v")
		_, err := c.Inspect(w.ctx, "k")
		ok(w, err)
		equal(w, c.inspects("k", resicache.EntryValue, resicache.NoMiss).Local, false)

		c.hits("k", "v")
		w.evict(id("k"))
		in := c.inspects("k", resicache.EntryEmpty, resicache.MissEmpty)
		check(w, in.Local && in.Hit, "got %+v", in)
	})
}

func TestInspectShowsWhatTheStoreOwes(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{Tags: func(key string) []string { return []string{"of " + key} }})
		c.warm("k", "v")
		c.warm("tagged", "v")
		c.refuse(lua.Invalidate)
		c.refuse(lua.Mark)
		c.refuse(lua.TagRenew)
		is(w, c.Invalidate(w.ctx, "k"), resicache.ErrNotInvalidated)
		is(w, c.InvalidateTags(w.ctx, "of tagged"), resicache.ErrNotInvalidated)

		equal(w, c.inspects("k", resicache.EntryValue, resicache.MissBypassed).Owed, true)
		equal(w, c.inspects("tagged", resicache.EntryValue, resicache.MissBypassed).Tags, tagChecks{{"of tagged", resicache.TagOwed}})
		tag, err := c.InspectTag(w.ctx, "of tagged")
		ok(w, err)
		equal(w, tag.Owed, true)
	})
}

func TestInspectTag(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Tags: func(string) []string { return []string{"t"} }})
		inspect := func() resicache.TagInspection {
			in, _ := c.InspectTag(w.ctx, "t")
			return in
		}
		equal(w, inspect(), resicache.TagInspection{RedisKey: "rc:#tag:t"})
		c.warm("k", "v")
		synctest.Sleep(time.Second)
		equal(w, inspect(), resicache.TagInspection{RedisKey: "rc:#tag:t", State: resicache.EntryValue, Age: time.Second})

		var changes resicache.Changes
		var during resicache.TagInspection
		changes.AddTags("t")
		ok(w, c.Commit(w.ctx, &changes, func(context.Context) error {
			during = inspect()
			return nil
		}))
		check(w, during.State == resicache.EntryMarked && len(during.Writers) == 1, "got %+v", during)

		ok(w, w.redis.Set(w.ctx, "rc:#tag:t", "something else", time.Minute).Err())
		equal(w, inspect().State, resicache.EntryUnusable)
	})
}

func TestInspectFails(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "v")
		_, err := c.Inspect(w.ctx, strings.Repeat("k", resicache.MaxKeyBytes+1))
		is(w, err, resicache.ErrTooLarge)
		_, err = c.InspectTag(w.ctx, "")
		is(w, err, resicache.ErrInvalid)

		c.wire.set(severed)
		in, err := c.Inspect(w.ctx, "k")
		is(w, err, resicache.ErrUnavailable)
		equal(w, in, resicache.Inspection{RedisKey: id("k")})
		_, err = c.InspectTag(w.ctx, "t")
		is(w, err, resicache.ErrUnavailable)

		c.heal()
		c.awaitRecovery()
		tagged := c.cache(withTags(options{}, "t"))
		hang := w.gate()
		c.wire.holdReply(tagID("t"), hang)
		in, err = tagged.Inspect(w.ctx, "k")
		hang.open()
		is(w, err, resicache.ErrUnavailable)
		equal(w, in, resicache.Inspection{RedisKey: id("k")})

		ok(w, c.Close())
		_, err = c.Inspect(w.ctx, "k")
		is(w, err, resicache.ErrClosed)
		_, err = c.InspectTag(w.ctx, "t")
		is(w, err, resicache.ErrClosed)
	})
}
