package resicache_test

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

func tagID(name string) string { return "rc:#tag:" + name }

// withTags gives every key these tags, and lets loaders name more.
func withTags(o options, tags ...string) options {
	o.Tags = func(string) []string { return tags }
	return o
}

func naming(load loader, tags ...string) loader {
	return func(ctx context.Context, key string) (string, error) {
		resicache.Tag(ctx, tags...)
		return load(ctx, key)
	}
}

// tagSource is where values get the tag "t" from.
type tagSource struct{ ofKey, ofLoader []string }

var (
	fromKey    = tagSource{ofKey: []string{"t"}}
	fromLoader = tagSource{ofLoader: []string{"t"}}
	tagSources = map[string]tagSource{"from the key": fromKey, "from the loader": fromLoader}
)

// withEachSource runs a test in a bubble for each source of tags.
func withEachSource(t *testing.T, test func(*world, tagSource)) {
	t.Parallel()
	for name, source := range tagSources {
		t.Run(name, func(t *testing.T) { inBubble(t, func(w *world) { test(w, source) }) })
	}
}

func (s tagSource) cache(w *world, o options) taggedCache { return s.on(w.store(storeOptions{}), o) }

func (s tagSource) on(n *node, o options) taggedCache {
	return taggedCache{n.cache(withTags(o, s.ofKey...)), s}
}

// taggedCache is an instance whose values have the tag "t".
type taggedCache struct {
	*instance
	source tagSource
}

func (c taggedCache) tagging(load loader) loader { return naming(load, c.source.ofLoader...) }

func (c taggedCache) reads(key, want string) outcome {
	c.w.Helper()
	return c.fetch(c.w.ctx, key, c.tagging(c.w.load)).gives(c.w, want)
}

func (c taggedCache) hits(key, want string) {
	c.w.Helper()
	equal(c.w, c.reads(key, want).Status, resicache.Hit)
}

func (c taggedCache) misses(why resicache.Miss, key, want string) outcome {
	c.w.Helper()
	got := c.reads(key, want)
	equal(c.w, got.Miss, why)
	return got
}

// settles reads until the key is a hit. No read on the way may be stale.
func (c taggedCache) settles(key, want string) {
	c.w.Helper()
	eventually(c.w, key+" is a hit", func() bool { return c.reads(key, want).Status == resicache.Hit })
}

func (c taggedCache) warm(key, value string) {
	c.w.Helper()
	c.w.put(key, value)
	c.settles(key, value)
}

func (c taggedCache) holds(key, value string) {
	c.w.Helper()
	c.w.put(key, value)
	eventually(c.w, "the tier serves "+key, func() bool { return c.reads(key, value).Local })
}

func (c taggedCache) many(keys ...string) map[string]string {
	c.w.Helper()
	found, err := c.GetMany(c.w.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
		resicache.Tag(ctx, c.source.ofLoader...)
		return c.w.loadAll(ctx, keys)
	})
	ok(c.w, err)
	return found
}

// changesTag commits a row and invalidates the tag "t".
func (n *node) changesTag(key, value string) {
	n.w.Helper()
	n.w.put(key, value)
	ok(n.w, n.InvalidateTags(n.w.ctx, "t"))
}

func tagChanges(tags ...string) *resicache.Changes {
	var changes resicache.Changes
	changes.AddTags(tags...)
	return &changes
}

// tagWrites are the ways to commit a row under the tag "t".
var tagWrites = map[string]func(n *node, key, value string){
	"InvalidateTags": (*node).changesTag,
	"Commit": func(n *node, key, value string) {
		ok(n.w, n.Commit(n.w.ctx, tagChanges("t"), n.w.write(key, value)))
	},
}

// latency is what each request of a distant store takes.
// A sender may leave with the first few commands of a call. At this latency the rest go beside them, and not after.
const latency = time.Millisecond

// distantStore makes a store in a bubble whose round trips can be counted.
func (w *world) distantStore(o storeOptions) *node {
	return w.store(o, func(o *redis.UniversalOptions) {
		dial := o.Dialer
		o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return distantConn{conn}, nil
		}
	})
}

type distantConn struct{ net.Conn }

var handshake = regexp.MustCompile(`(?i)^\*\d+\r\n\$\d+\r\n(hello|client)\r\n`)

func (c distantConn) Write(request []byte) (int, error) {
	if !handshake.Match(request) {
		time.Sleep(latency)
	}
	return c.Conn.Write(request)
}

// roundTrips is how many times in a row a call on a distant store waits for Redis.
func roundTrips(call func()) int {
	call() // loads the scripts
	return int(expect.Timed(call) / latency)
}

// keysSent lists the entries and tags that a call's commands name, with repeats.
func (n *node) keysSent(call func()) (keys []string) {
	var mu sync.Mutex
	n.tap.watch(func(cmd redis.Cmder) {
		mu.Lock()
		defer mu.Unlock()
		for _, arg := range cmd.Args() {
			key, _ := arg.(string)
			if strings.HasPrefix(key, id("")) || strings.HasPrefix(key, tagID("")) || strings.HasPrefix(key, "rc:#slot:") {
				keys = append(keys, key)
			}
		}
	})
	call()
	n.tap.see.Store(nil)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(keys)
}

func TestWriteOfATagOutdatesItsValuesInEveryCache(t *testing.T) {
	onTopologies(t, func(w *world) {
		writer, readers := w.store(storeOptions{}), w.store(storeOptions{})
		unrelated := readers.cache(withTags(options{Name: "unrelated"}, "other"))
		unrelated.warm("u", "v")
		byKey := fromKey.on(readers, options{Name: "key", NotFoundTTL: time.Hour})
		byLoader := fromLoader.on(readers, options{Name: "loader", NotFoundTTL: time.Hour})
		for how, write := range tagWrites {
			for _, values := range [][2]string{{"", "created"}, {"created", "changed"}, {"changed", ""}} {
				byKey.warm(how, values[0])
				byLoader.warm(how, values[0])
				write(writer, how, values[1])
				byKey.misses(resicache.MissTag, how, values[1])
				byLoader.misses(resicache.MissTag, how, values[1])
			}
		}
		unrelated.hits("u", "v")
	})
}

func TestEachTagOfAValueOutdatesIt(t *testing.T) {
	inBubble(t, func(w *world) {
		source := tagSource{ofKey: numberedTags("key", resicache.MaxTags/2), ofLoader: numberedTags("loader", resicache.MaxTags/2)}
		c := source.cache(w, options{})
		c.warm("k", "first")
		for _, tags := range [][]string{source.ofKey, source.ofLoader} {
			for _, tag := range []string{tags[0], tags[len(tags)-1]} {
				w.put("k", tag)
				ok(w, c.InvalidateTags(w.ctx, tag))
				c.misses(resicache.MissTag, "k", tag)
				c.settles("k", tag)
			}
		}
	})
}

func TestTaggedValueIsStillInvalidatedByItsKey(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{})
		for how, change := range invalidations {
			c.warm(how, "old")
			change(c.instance, how, "new")
			c.misses(resicache.MissEmpty, how, "new")
		}
	})
}

func TestTagFromTheKeyCostsNoLoadAndANewOneFromTheLoaderCostsOne(t *testing.T) {
	inBubble(t, func(w *world) {
		w.cache(withTags(options{Name: "key"}, "of the key")).warm("k", "v")

		c := fromLoader.cache(w, options{})
		equal(w, c.reads("k", "v"), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty, Fenced: true})
		check(w, c.reads("k", "v").Stored, "the second load was not stored")
		c.hits("k", "v")
	})
}

func TestGetManyLoadsOnlyTheKeysWhoseTagChanged(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Tags: func(key string) []string { return []string{"of " + key} }})
		keys, rows := w.putMany(20)
		loadAll := func(ctx context.Context, keys []string) (map[string]string, error) {
			resicache.Tag(ctx, "all")
			for _, key := range keys {
				resicache.TagKey(ctx, key, "named by "+key)
			}
			return w.loadAll(ctx, keys)
		}
		loaded := func() []string {
			w.batches = nil
			time.Sleep(time.Millisecond) // for a tag that was just written to be older than the load
			found, err := c.GetMany(w.ctx, keys, loadAll)
			ok(w, err)
			equal(w, found, rows)
			return slices.Concat(w.batches...)
		}
		equal(w, len(loaded()), 20)
		equal(w, len(loaded()), 20) // the tags were new
		equal(w, len(loaded()), 0)
		ok(w, c.InvalidateTags(w.ctx, "of k3", "named by k17"))
		equal(w, loaded(), []string{"k17", "k3"})
		ok(w, c.InvalidateTags(w.ctx, "all"))
		equal(w, len(loaded()), 20)
		equal(w, len(loaded()), 0)
	})
}

func TestPeekAndSetAndRefreshObeyTags(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromKey.cache(w, options{})
		w.put("refreshed", "v")
		_, err := c.Refresh(w.ctx, "refreshed", w.load)
		ok(w, err)
		ok(w, c.Set(w.ctx, "set", "v"))
		for _, key := range []string{"refreshed", "set"} {
			c.peek(key).gives(w, "v")
		}
		ok(w, c.InvalidateTags(w.ctx, "t"))
		for _, key := range []string{"refreshed", "set"} {
			is(w, c.peek(key).err, resicache.ErrMiss)
			equal(w, c.peek(key).Miss, resicache.MissTag)
		}
	})
}

func TestEarlyExpirationNeverServesPastATag(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		for mode, age := range map[resicache.EarlyMode]time.Duration{
			resicache.EarlySync:    8 * time.Second,
			resicache.EarlyAsync:   8 * time.Second,
			resicache.EarlyLogical: 12 * time.Second,
		} {
			c, key := source.cache(w, early(mode, 10*time.Second)), fmt.Sprint(mode)
			c.warm(key, "old")
			time.Sleep(age)
			c.changesTag(key, "new")
			c.misses(resicache.MissTag, key, "new")
		}
	})
}

func TestEarlyReloadKeepsTheTags(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		for _, mode := range []resicache.EarlyMode{resicache.EarlySync, resicache.EarlyLogical} {
			c, key := source.cache(w, early(mode, 10*time.Second)), fmt.Sprint(mode)
			c.warm(key, "v")
			time.Sleep(8 * time.Second)
			check(w, c.reads(key, "v").Due, "it is not due")
			time.Sleep(time.Second)
			equal(w, c.reads(key, "v"), outcome{Status: resicache.Hit})
			c.changesTag(key, "new")
			c.misses(resicache.MissTag, key, "new")
		}
	})
}

func TestLocalTierIsNeverStaleUnderATag(t *testing.T) {
	expect.Long(t)
	withEachSource(t, func(w *world, source tagSource) {
		reader := source.cache(w, tiered)
		for who, writer := range map[string]*node{"another": w.store(storeOptions{}), "itself": reader.node} {
			for how, write := range tagWrites {
				key := how + " by " + who
				reader.holds(key, "")
				write(writer, key, "created")
				reader.reads(key, "created")

				reader.holds(key, "created")
				write(writer, key, "changed")
				equal(w, reader.many(key), map[string]string{key: "changed"})
			}
		}
	})
}

func TestLocalCopyOutlivesTheWriteOfAnotherTagButNotOfTooManyToList(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		reader, writer := fromKey.cache(w, tiered), w.store(storeOptions{})
		reader.holds("k", "old")
		ok(w, writer.InvalidateTags(w.ctx, "other"))
		check(w, reader.reads("k", "old").Local, "the copy is gone")
		w.put("k", "new")
		ok(w, writer.InvalidateTags(w.ctx, append(numberedTags("other", 1024), "t")...))
		reader.reads("k", "new")
	})
}

func TestValueThatLacksATagOfItsKeyIsAMiss(t *testing.T) {
	inBubble(t, func(w *world) {
		before, after := w.cache(withTags(options{}, "t")), w.cache(withTags(options{}, "t", "added"))
		before.warm("k", "v")
		equal(w, after.loads("k", "v").Miss, resicache.MissTag)
		before.hits("k", "v")
		after.hits("k", "v")
	})
}

func TestNestedReadsKeepTheirOwnTags(t *testing.T) {
	inBubble(t, func(w *world) {
		store := w.store(storeOptions{})
		rows, pages := fromLoader.on(store, options{Name: "rows"}), store.cache(withTags(options{Name: "pages"}))
		rows.warm("other", "v")
		w.put("k", "v")
		page := func(ctx context.Context, key string) (string, error) { return rows.Get(ctx, key, rows.tagging(w.load)) }
		pages.fetch(w.ctx, "k", page).gives(w, "v")
		ok(w, store.InvalidateTags(w.ctx, "t"))
		is(w, rows.peek("k").err, resicache.ErrMiss)
		pages.peek("k").gives(w, "v")
	})
}

func TestTagDoesNothingOutsideItsLoader(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(withTags(options{}))
		w.put("k", "v")
		resicache.Tag(w.ctx, "")
		resicache.TagKey(w.ctx, "k", "")

		var kept context.Context
		c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
			kept = ctx
			return w.load(ctx, key)
		}).gives(w, "v")
		resicache.Tag(kept, "late")
		ok(w, c.InvalidateTags(w.ctx, "late"))
		c.hits("k", "v")
	})
}

func numberedTags(prefix string, n int) (tags []string) {
	for i := range n {
		tags = append(tags, fmt.Sprint(prefix, i))
	}
	return tags
}

func TestTagsPastALimitFailTheRead(t *testing.T) {
	inBubble(t, func(w *world) {
		store := w.store(storeOptions{})
		w.put("k", "v")
		long := "s3cret" + strings.Repeat("x", resicache.MaxTagBytes-5)
		many := numberedTags("s3cret", resicache.MaxTags+1)
		for name, bad := range map[string]struct {
			source  tagSource
			want    error
			mention string
		}{
			"empty-of-key":    {tagSource{ofKey: []string{""}}, resicache.ErrInvalid, "empty"},
			"empty-of-loader": {tagSource{ofLoader: []string{""}}, resicache.ErrInvalid, "empty"},
			"long-of-key":     {tagSource{ofKey: []string{long}}, resicache.ErrTooLarge, "255"},
			"long-of-loader":  {tagSource{ofLoader: []string{long}}, resicache.ErrTooLarge, "255"},
			"many-of-key":     {tagSource{ofKey: many}, resicache.ErrTooLarge, "64"},
			"many-of-loader":  {tagSource{ofLoader: many}, resicache.ErrTooLarge, "64"},
			"many-together":   {tagSource{ofKey: many[:1], ofLoader: many[1:]}, resicache.ErrTooLarge, "64"},
		} {
			c := bad.source.on(store, options{Name: name, NotFoundTTL: time.Hour})
			for _, key := range []string{"k", "absent"} {
				err := c.fetch(w.ctx, key, c.tagging(w.load)).err
				is(w, err, bad.want)
				mentions(w, err.Error(), bad.mention)
				keepsSecret(w, err.Error())
				equal(w, c.peek(key).Status, resicache.Missed)
			}
		}
	})
}

func TestTagsAtTheLimitsWork(t *testing.T) {
	onEach(t, func(w *world) {
		var tags []string
		for i := range resicache.MaxTags {
			tags = append(tags, fmt.Sprintf("{\x00*\xff}%0*d", resicache.MaxTagBytes-5, i))
		}
		c := tagSource{ofKey: tags[:40], ofLoader: slices.Concat(tags, tags)}.cache(w, options{}) // repeats count once
		c.warm("k", "old")
		w.put("k", "new")
		ok(w, c.InvalidateTags(w.ctx, tags[resicache.MaxTags-1]))
		c.misses(resicache.MissTag, "k", "new")
	})
}

func TestBadTagOfOneKeyFailsThatKeyAlone(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{Tags: func(key string) []string { return []string{strings.TrimPrefix(key, "k0")} }})
		keys, rows := w.putMany(3)
		found, err := c.GetMany(w.ctx, keys, w.loadAll)
		is(w, err, resicache.ErrInvalid)
		delete(rows, "k0")
		equal(w, found, rows)
		is(w, c.Set(w.ctx, "k0", "v"), resicache.ErrInvalid)
		ok(w, c.Invalidate(w.ctx, "k0"))
	})
}

// The slice of one key may share its array with that of the next.
func TestLoadersTagsAreNotAppendedToTheSliceOfTheKey(t *testing.T) {
	inBubble(t, func(w *world) {
		array := []string{"a", "b", "c"}
		c := tagSource{ofKey: array[:1], ofLoader: []string{"named"}}.cache(w, options{})
		c.warm("k", "v")
		equal(w, array, []string{"a", "b", "c"})
	})
}

func TestTagThatCannotBeKeptFailsTheLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		w.put("k", "v")
		err := w.cache(options{}).fetch(w.ctx, "k", naming(w.load, "t")).err
		is(w, err, resicache.ErrInvalid)
		mentions(w, err.Error(), "Options.Tags")

		err = w.cache(withTags(options{})).fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
			resicache.TagKey(ctx, 7, "t")
			return w.load(ctx, key)
		}).err
		is(w, err, resicache.ErrInvalid)
		mentions(w, err.Error(), "TagKey")
	})
}

func TestRoundTripsOfATaggedHit(t *testing.T) {
	inBubble(t, func(w *world) {
		keys, _ := w.putMany(10)
		for name, want := range map[string]int{"from the key": 1, "from the loader": 2} {
			c := tagSources[name].on(w.distantStore(storeOptions{}), options{Name: fmt.Sprint("c", want)})
			for _, key := range keys {
				c.settles(key, key)
			}
			equal(w, roundTrips(func() { c.hits("k0", "k0") }), want)
			equal(w, roundTrips(func() { c.many(keys...) }), want)
		}
	})
}

func TestUntaggedCachePaysNothingForTags(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		fromKey.on(c.node, options{Name: "tagged"}).warm("k", "v")
		equal(w, len(w.redis.Keys(w.ctx, "rc:#slot:*").Val()), 0) // nor does any pay for replicas
		c.warm("first", "v")
		k := id("k")
		equal(w, c.keysSent(func() { c.loads("k", "v") }), []string{k, k, k}) // lookup, acquire, fill
		equal(w, c.keysSent(func() { c.hits("k", "v") }), []string{k})
		check(w, strings.HasPrefix(w.entry("k"), "1V"), "it is not in format 1")
		sent := c.keysSent(func() { ok(w, c.Update(w.ctx, "k", w.write("k", "new"))) })
		equal(w, slices.Compact(sent), []string{k})
	})
}

func TestInvalidatingATagCostsTheSameForAnyNumberOfValues(t *testing.T) {
	expect.Long(t)
	onReal(t, func(w *world) {
		c := fromKey.cache(w, options{})
		ok(w, c.InvalidateTags(w.ctx, "t")) // loads the scripts
		for _, n := range []int{10, 10_000} {
			keys, _ := w.putMany(n)
			c.many(keys...)
			c.hits(keys[n-1], keys[n-1])
			entries := w.redis.MGet(w.ctx, id(keys[0]), id(keys[n-1])).Val()
			equal(w, c.keysSent(func() { c.changesTag("k", "v") }), []string{tagID("t"), tagID("t")}) // mark, renew
			equal(w, w.redis.MGet(w.ctx, id(keys[0]), id(keys[n-1])).Val(), entries)

			w.batches = nil
			c.many(keys...)
			equal(w, len(slices.Concat(w.batches...)), n)
		}
	})
}

func (w *world) tagTTL(name string) time.Duration {
	ttl, err := w.redis.PTTL(w.ctx, tagID(name)).Result()
	ok(w, err)
	return ttl
}

func TestTagExpiresSoonAfterItsLastValue(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		c := source.cache(w, options{TTL: 10 * time.Second, LoadTimeout: time.Second, Disable: resicache.Jitter})
		c.warm("first", "v")
		time.Sleep(8 * time.Second)
		c.warm("last", "v")
		time.Sleep(9 * time.Second)
		c.hits("last", "v")
		time.Sleep(3 * time.Second)
		equal(w, w.raw(tagID("t")), "")

		ok(w, c.InvalidateTags(w.ctx, "never used"))
		between(w, w.tagTTL("never used"), time.Second, 10*time.Minute)
	})
}

func TestTagLivesAsLongAsItsLongestValue(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		stale := early(resicache.EarlyLogical, time.Minute)
		stale.Early.StaleFor = time.Hour
		c, brief := source.cache(w, stale), source.cache(w, options{Name: "brief", TTL: time.Second})
		c.warm("stale", "v")
		check(w, w.tagTTL("t") >= w.ttl("stale"), "the tag goes before a value that may be served stale")

		w.put("chosen", "v")
		check(w, c.fetch(w.ctx, "chosen", c.tagging(w.choosing(48*time.Hour))).gives(w, "v").Stored, "not stored")
		brief.warm("k", "v")
		check(w, w.tagTTL("t") >= w.ttl("chosen"), "the tag goes before a value whose loader chose its TTL")
	})
}

func TestRefreshStoresAValueWhoseTagIsNew(t *testing.T) {
	inBubble(t, func(w *world) {
		c := fromLoader.cache(w, options{})
		value, err := c.Refresh(w.ctx, "k", c.tagging(taking(10*time.Millisecond)))
		ok(w, err)
		c.peek("k").gives(w, value)
	})
}
