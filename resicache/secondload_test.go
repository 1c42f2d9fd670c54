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

// laggingRead is a read of a row whose change the replica lacks. The row has two tags, of which the loader names one.
type laggingRead struct {
	key      string
	old, new string   // empty for no row
	written  string   // what the write announces
	batch    []string // the keys of the read
	leaves   bool     // while the loader's tags are pinned
}

const writtenKey, writtenKeyTag, writtenNamedTag = "key", "key's tag", "loader's tag"

func laggingReads() (all []laggingRead) {
	for _, change := range [][2]string{{"old", "new"}, {"", "new"}, {"old", ""}} {
		for _, written := range []string{writtenKey, writtenKeyTag, writtenNamedTag} {
			companies := [][]string{{"it"}, {"quiet", "it"}}
			if written == writtenNamedTag {
				companies = append(companies, []string{"it", "quiet"}, []string{"marked", "it"}, []string{"it", "marked"}, []string{"it", "leaves"})
			}
			for _, company := range companies {
				r := laggingRead{key: fmt.Sprintf("%q, by its %s, in %v", change, written, company), old: change[0], new: change[1], written: written}
				r.leaves = slices.Contains(company, "leaves")
				for _, member := range company {
					r.batch = append(r.batch, member+" of "+r.key)
				}
				r.key = "it of " + r.key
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
		c := p.store(so).cache(options{NotFoundTTL: time.Hour, Tags: func(key string) []string { return []string{key} }})
		load := func(ctx context.Context, keys []string) (map[string]string, error) {
			for _, key := range keys {
				resicache.TagKey(ctx, key, "named "+key)
			}
			return p.askingAll(ctx, keys)
		}
		reads := laggingReads()
		var keys []string
		for _, r := range reads {
			keys = append(keys, r.batch...)
			p.replica.put(r.key, r.old)
			p.put(r.key, r.new)
		}
		ok(p, receive(p, c.beginMany(load, keys...)).err) // it makes the tags, and so stores nothing
		time.Sleep(pastTheLag)

		for _, r := range reads {
			r.announce(c)
			if r.leaves {
				r.readAndLeave(c, load)
				continue
			}
			want := onPrimary
			if r.written == writtenNamedTag && !r.markOthers(p.world) {
				want = onBoth
			}
			got := p.during(func() { equal(p, receive(p, c.beginMany(load, r.batch...)).found[r.key], r.new) })
			check(p, got == want, "%s was loaded on %+v", r.key, got)
			if want == onBoth {
				equal(p, p.batches[len(p.batches)-1], []string{r.key})
			}

			// It is stored, and under both of its tags.
			c.peek(r.key).gives(p, r.new)
			for _, tag := range []string{tagID(r.key), tagID("named " + r.key)} {
				version := p.raw(tag)
				p.evict(tag)
				check(p, c.peek(r.key).Miss == resicache.MissTag, "%s does not list %s", r.key, tag)
				ok(p, p.redis.Set(p.ctx, tag, version, time.Hour).Err())
			}
		}
	})
}

func (r laggingRead) announce(c *instance) {
	switch r.written {
	case writtenKey:
		ok(c.w, c.Invalidate(c.w.ctx, r.key))
	case writtenKeyTag:
		ok(c.w, c.InvalidateTags(c.w.ctx, r.key))
	default:
		ok(c.w, c.InvalidateTags(c.w.ctx, "named "+r.key))
	}
	time.Sleep(2 * time.Millisecond) // so that the tag is older than the load
}

// markOthers reports whether the batch has a key that is being written.
func (r laggingRead) markOthers(w *world) bool {
	at := slices.IndexFunc(r.batch, func(key string) bool { return strings.HasPrefix(key, "marked") })
	if at >= 0 {
		w.plantMark(id(r.batch[at]))
	}
	return at >= 0
}

func (r laggingRead) readAndLeave(c *instance, load batchLoader) {
	ctx, leave := context.WithCancel(c.w.ctx)
	defer leave()
	c.tap.watch(func(cmd redis.Cmder) {
		if commandName(cmd) == "tag_pin" && slices.Contains(cmd.Args(), any(tagID("named "+r.key))) {
			leave()
			time.Sleep(time.Millisecond)
		}
	})
	is(c.w, receive(c.w, c.beginManyIn(ctx, load, r.batch...)).err, context.Canceled)
	time.Sleep(2 * time.Millisecond)
	check(c.w, c.w.entry(r.key) == "", "%s is left as %q", r.key, c.w.entry(r.key))
}

// A Refresh is for storing, so it loads again if only the loader's tags were too new. It never loads a third time.
func TestOnlyARefreshLoadsAgainForATagThatIsTooNew(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{Tags: func(key string) []string { return []string{key} }})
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

// Such a loader may have read a replica, whatever it found and however the tag came to the row.
func TestAnswerOfALoaderThatNeverAsksEndsWithTheLagOfItsOwnWrite(t *testing.T) {
	withReplica(t, func(p pair) {
		so := entriesOnly
		so.ReplicaLag = replicaLag
		o := early(resicache.EarlyLogical, time.Hour)
		o.NotFoundTTL = time.Hour
		o.Tags = func(key string) []string { return []string{key} }
		c := p.store(so).cache(o)
		load := func(ctx context.Context, keys []string) (map[string]string, error) {
			for _, key := range keys {
				resicache.TagKey(ctx, key, "named "+key)
			}
			return p.replica.loadAll(ctx, keys)
		}
		keys := []string{"quiet"}
		var writes []laggingRead
		for _, written := range []string{writtenKey, writtenKeyTag, writtenNamedTag} {
			for _, old := range []string{"old", ""} {
				r := laggingRead{key: written + " " + old, written: written}
				p.replica.put(r.key, old)
				keys = append(keys, r.key)
				writes = append(writes, r)
			}
		}
		ok(p, receive(p, c.beginMany(load, keys...)).err) // it makes the tags, and so stores nothing
		time.Sleep(pastTheLag)
		for _, r := range writes {
			r.announce(c)
		}
		time.Sleep(replicaLag / 4)
		ok(p, receive(p, c.beginMany(load, keys...)).err)
		equal(p, p.ttl("quiet"), time.Hour)
		for _, r := range writes {
			between(p, p.ttl(r.key), replicaLag/2, 3*replicaLag/4+replicaLag/100)
		}
	})
}
