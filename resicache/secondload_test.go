package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// rowWrite is a change of a row that has two tags: one of its key, and one that its loader names.
type rowWrite struct {
	key      string
	old, new string // empty for no row
	written  string // what the write announces
}

const writtenKey, writtenKeyTag, writtenNamedTag = "key", "key's tag", "loader's tag"

func tagOfItsOwn(key string) []string { return []string{key} }

func nameTags(ctx context.Context, keys []string) {
	for _, key := range keys {
		resicache.TagKey(ctx, key, "named "+key)
	}
}

func announceAll(c *instance, writes ...rowWrite) {
	var keys, tags []string
	for _, write := range writes {
		switch write.written {
		case writtenKey:
			keys = append(keys, write.key)
		case writtenKeyTag:
			tags = append(tags, write.key)
		default:
			tags = append(tags, "named "+write.key)
		}
	}
	ok(c.w, c.Invalidate(c.w.ctx, keys...))
	ok(c.w, c.InvalidateTags(c.w.ctx, tags...))
	time.Sleep(2 * time.Millisecond) // so that the tags are older than the next load
}

// laggingRead is a read of rows whose change the replica lacks.
type laggingRead struct {
	writes []rowWrite
	batch  []string // with the keys beside them
	quirk  string
}

// In a batch, "it" stands for a row that was written.
var laggingShapes = []struct {
	batch     []string
	quirk     string
	anyWrite  bool // and not only that of the loader's tag
	anyChange bool // and not only from one value to another
}{
	{batch: []string{"it"}, anyWrite: true, anyChange: true},
	{batch: []string{"quiet", "it"}, anyWrite: true},
	{batch: []string{"it", "quiet", "it"}, anyChange: true},
	{batch: []string{"marked", "it"}},
	{batch: []string{"it", "marked"}},
	{batch: []string{"it"}, quirk: "skipped", anyWrite: true},
	{batch: []string{"it"}, quirk: "due", anyChange: true},
	{batch: []string{"it"}, quirk: "kept out"},
	{batch: []string{"it"}, quirk: "tag evicted"},
	{batch: []string{"it"}, quirk: "tag marked"},
	{batch: []string{"it"}, quirk: "caller leaves"},
}

func laggingReads() (all []laggingRead) {
	for _, shape := range laggingShapes {
		for _, change := range []rowWrite{{old: "old", new: "new"}, {new: "new"}, {old: "old"}} {
			if (change.old == "" || change.new == "") && !shape.anyChange {
				continue
			}
			for _, written := range []string{writtenKey, writtenKeyTag, writtenNamedTag} {
				if written != writtenNamedTag && !shape.anyWrite {
					continue
				}
				change.written = written
				r := laggingRead{quirk: shape.quirk}
				for i, member := range shape.batch {
					change.key = fmt.Sprintf("%s %d.%d %s", member, len(all), i, shape.quirk)
					r.batch = append(r.batch, change.key)
					if member == "it" {
						r.writes = append(r.writes, change)
					}
				}
				all = append(all, r)
			}
		}
	}
	return all
}

func TestRowThatTheReplicaLacksIsNeverTakenFromIt(t *testing.T) {
	withReplica(t, func(p pair) {
		so := entriesOnly
		so.ReplicaLag = replicaLag
		o := handlers(handler(resicache.OrderLoad-1, func(_ context.Context, r *request) resicache.Verdict {
			if strings.HasSuffix(r.Key(), "skipped") {
				return resicache.Skip
			}
			return resicache.Continue
		}))
		o.TTL, o.NotFoundTTL, o.Tags = time.Hour, time.Hour, tagOfItsOwn
		o.Early.Mode = resicache.EarlySync
		c := p.store(so).cache(o)
		load := func(ctx context.Context, keys []string) (map[string]string, error) {
			nameTags(ctx, keys)
			if len(keys) == 1 && strings.HasSuffix(keys[0], "kept out") {
				resicache.DoNotCache(ctx)
			}
			return p.askingAll(ctx, keys)
		}
		reads := laggingReads()
		var keys []string
		var writes []rowWrite
		for _, r := range reads {
			keys, writes = append(keys, r.batch...), append(writes, r.writes...)
		}
		for _, write := range writes {
			p.replica.put(write.key, write.old)
			p.put(write.key, write.new)
		}
		ok(p, receive(p, c.beginMany(load, keys...)).err) // it makes the tags, and so stores nothing
		time.Sleep(pastTheLag)
		announceAll(c, writes...)

		for _, r := range reads {
			p.Logf("%+v", r)
			if r.quirk == "caller leaves" {
				r.readAndLeave(c, load)
			} else {
				r.read(p, c, load)
			}
		}
	})
}

func (r laggingRead) read(p pair, c *instance, load batchLoader) {
	want := onPrimary
	if r.writes[0].written == writtenNamedTag {
		want = onBoth
	}
	for _, key := range r.batch {
		switch {
		case strings.HasPrefix(key, "marked"):
			p.plantMark(id(key))
			want = onPrimary
		case r.quirk == "due": // and cached without the loader's tag
			ok(p, c.Set(p.ctx, key, "older"))
			p.makeDue(key)
		case r.quirk == "tag evicted":
			p.evict(tagID("named " + key))
		case r.quirk == "tag marked":
			p.plantMark(tagID("named " + key))
		}
	}
	var got batchResult
	equal(p, p.during(func() { got = receive(p, c.beginMany(load, r.batch...)) }), want)
	ok(p, got.err)
	if want == onBoth {
		equal(p, len(p.batches[len(p.batches)-1]), len(r.writes))
	}
	for _, write := range r.writes {
		equal(p, got.found[write.key], write.new)
		if r.quirk == "" {
			c.isStoredUnderBothTags(write.key, write.new)
		}
	}
}

func (c *instance) isStoredUnderBothTags(key, value string) {
	c.peek(key).gives(c.w, value)
	for _, tag := range []string{tagID(key), tagID("named " + key)} {
		version := c.w.raw(tag)
		c.w.evict(tag)
		check(c.w, c.peek(key).Miss == resicache.MissTag, "%s does not list %s", key, tag)
		ok(c.w, c.w.redis.Set(c.w.ctx, tag, version, time.Hour).Err())
	}
}

// readAndLeave leaves while the loader's tags are pinned.
func (r laggingRead) readAndLeave(c *instance, load batchLoader) {
	key := r.writes[0].key
	ctx, leave := context.WithCancel(c.w.ctx)
	defer leave()
	c.tap.watch(func(cmd redis.Cmder) {
		if commandName(cmd) == "tag_pin" && slices.Contains(cmd.Args(), any(tagID("named "+key))) {
			leave()
			time.Sleep(time.Millisecond)
		}
	})
	is(c.w, receive(c.w, c.beginManyIn(ctx, load, r.batch...)).err, context.Canceled)
	time.Sleep(2 * time.Millisecond)
	equal(c.w, c.w.entry(key), "")
}

// A Refresh is for storing, so it loads again if only the loader's tags were too new. It never loads a third time.
func TestOnlyARefreshLoadsAgainForATagThatIsTooNew(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{Tags: tagOfItsOwn})
		c.fetch(w.ctx, "makes the old tag", naming(w.load, "old"))
		w.plantMark(tagID("marked"))
		w.plantMark(tagID("under a mark"))
		for _, call := range []struct {
			key       string
			refreshes bool
			named     []string // by each load
			stored    bool
		}{
			{key: "read", named: []string{"new 1"}},
			{key: "old tag", refreshes: true, named: []string{"old"}, stored: true},
			{key: "new tag", refreshes: true, named: []string{"new 2", "new 2"}, stored: true},
			{key: "another tag", refreshes: true, named: []string{"new 3", "old"}, stored: true},
			{key: "always new", refreshes: true, named: []string{"new 4", "new 5"}},
			{key: "marked tag", refreshes: true, named: []string{"marked", "marked"}},
			{key: "under a mark", refreshes: true, named: []string{"old"}},
		} {
			var loads atomic.Int64
			load := func(ctx context.Context, _ string) (string, error) {
				nth := loads.Add(1)
				resicache.Tag(ctx, call.named[nth-1])
				return fmt.Sprint("load ", nth), nil
			}
			read, before := c.Get, c.Stats().FencedFills
			if call.refreshes {
				read = c.Refresh
			}
			got, err := read(w.ctx, call.key, load)
			equal(w, got, fmt.Sprint("load ", len(call.named)))
			check(w, errors.Is(err, resicache.ErrFenced) == (call.refreshes && !call.stored), "%s gave the error %v", call.key, err)
			equal(w, c.peek(call.key).value == got, call.stored)
			equal(w, c.Stats().FencedFills == before, call.stored)
			if call.stored {
				ok(w, c.InvalidateTags(w.ctx, call.named[len(call.named)-1]))
				equal(w, c.peek(call.key).Miss, resicache.MissTag)
				time.Sleep(2 * time.Millisecond) // so that the tag is old again
			}
		}
	})
}

func TestAnswerWithMoreTagsThanItCanListFailsEvenIfItIsAnAbsence(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{NotFoundTTL: time.Hour, Tags: tagOfItsOwn})
		w.put("present", "v")
		for _, key := range []string{"present", "absent"} {
			got := c.fetch(w.ctx, key, naming(w.load, numberedTags("t", resicache.MaxTags)...)) // and the key has one
			is(w, got.err, resicache.ErrTooLarge)
			equal(w, w.entry(key), "")
		}
	})
}

// Such a loader may have read a replica, whatever it found and however the tag came to the row.
func TestAnswerOfALoaderThatNeverAsksEndsWithTheLagOfItsOwnWrite(t *testing.T) {
	withReplica(t, func(p pair) {
		so := entriesOnly
		so.ReplicaLag = replicaLag
		o := early(resicache.EarlyLogical, time.Hour)
		o.NotFoundTTL = time.Hour
		o.Tags = tagOfItsOwn
		c := p.store(so).cache(o)
		load := func(ctx context.Context, keys []string) (map[string]string, error) {
			nameTags(ctx, keys)
			return p.replica.loadAll(ctx, keys)
		}
		keys := []string{"quiet"}
		var writes []rowWrite
		for _, written := range []string{writtenKey, writtenKeyTag, writtenNamedTag} {
			for _, old := range []string{"old", ""} {
				r := rowWrite{key: written + " " + old, written: written}
				p.replica.put(r.key, old)
				keys = append(keys, r.key)
				writes = append(writes, r)
			}
		}
		ok(p, receive(p, c.beginMany(load, keys...)).err) // it makes the tags, and so stores nothing
		time.Sleep(pastTheLag)
		announceAll(c, writes...)
		time.Sleep(replicaLag / 4)
		ok(p, receive(p, c.beginMany(load, keys...)).err)
		equal(p, p.ttl("quiet"), time.Hour)
		for _, r := range writes {
			between(p, p.ttl(r.key), replicaLag/2, 3*replicaLag/4+replicaLag/100)
			_, err := c.Refresh(p.ctx, r.key, naming(giving[string]("old"), "named "+r.key))
			ok(p, err)
			between(p, p.ttl(r.key), replicaLag/2, replicaLag)
		}
	})
}
