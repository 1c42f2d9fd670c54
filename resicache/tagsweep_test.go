package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// A value depends on its key, and on tags from each source, of which one is neither first nor last.
const byOwnKey, byBatchTag = "its key", "of the batch"

var (
	tagsOfKey    = []string{"first of the key", "middle of the key", "last of the key"}
	tagsOfLoader = []string{"first of the loader", "middle of the loader", "last of the loader"}
	dependencies = slices.Concat([]string{byOwnKey, byBatchTag}, tagsOfKey, tagsOfLoader)
)

// writeMoments are the states in which a write of one dependency may find a batch. Each returns with no write under way.
var writeMoments = map[string]func(*tagBatch){
	"while it is cached": func(b *tagBatch) {
		b.settle("old")
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), b.commit))
		b.expect(b.own, "new")
		equal(b, b.lastLoaded(), b.dependants())
	},
	"while it is cached, and is owed": func(b *tagBatch) {
		b.settle("old")
		b.owe()
		b.expect(b.own, "new")
		b.own.awaitRecovery()
	},
	"while it is cached, and is still under way": func(b *tagBatch) {
		b.settle("old")
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), func(ctx context.Context) error {
			b.evictAll()
			b.expect(b.other, "old") // the others are stored beside it
			b.expect(b.own, "old")
			ok(b, b.commit(ctx))
			b.expect(b.other, "new")
			b.expect(b.own, "new")
			equal(b, b.lastLoaded(), b.dependants())
			return nil
		}))
	},
	"while it is loaded": func(b *tagBatch) {
		g := b.lead()
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), b.commit))
		b.follow(b.own, b.other)(g)
	},
	"while it is loaded, and again once readers wait": func(b *tagBatch) {
		g := b.lead()
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), b.commit))
		end := b.follow(b.own, b.other)
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), func(context.Context) error {
			end(g)
			return nil
		}))
	},
	"while it is loaded, and is owed": func(b *tagBatch) {
		g := b.lead()
		b.owe()
		b.follow(b.own)(g)
		b.own.awaitRecovery()
	},
	"while it is loaded, and is still under way": func(b *tagBatch) {
		g := b.lead()
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), func(ctx context.Context) error {
			ok(b, b.commit(ctx))
			b.follow(b.own, b.other)(g)
			return nil
		}))
	},
	"just before it is loaded": func(b *tagBatch) {
		ok(b, b.other.Commit(b.ctx, b.changes(b.other), b.commit))
		time.Sleep(shortLag / 2)
		b.expect(b.own, "new")
	},
}

func TestEveryDependencyOfEveryKeyOfABatchCounts(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, moment := range writeMoments {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(p pair) {
				tags := func(key string) []string { return tagsFor(key, tagsOfKey) }
				own := p.store(storeOptions{ReplicaLag: shortLag}).cache(options{Tags: tags, LocalEntries: 100})
				other := p.store(storeOptions{ReplicaLag: shortLag}).cache(options{Tags: tags})
				eventually(p, "the tier has a lease", func() bool { return own.Health().LocalTier == nil })
				// The first three try the key itself at each position. The tags then go round the positions.
				for i, dependency := range append([]string{byOwnKey, byOwnKey}, dependencies...) {
					b := &tagBatch{pair: p, own: own, other: other, keys: numberedTags(fmt.Sprint(i, "/"), 3), dependency: dependency}
					b.target = b.keys[i%len(b.keys)]
					b.quieten()
					moment(b)
					b.expect(other, "new")
					b.settle("new")
				}
			})
		})
	}
}

func tagsFor(key string, names []string) (tags []string) {
	for _, name := range names {
		tags = append(tags, key+" "+name)
	}
	return tags
}

// tagBatch is keys that two instances read together, and the one dependency of one key that is written.
type tagBatch struct {
	pair
	own, other         *instance
	keys               []string
	target, dependency string
}

func (b *tagBatch) changes(writer *instance) *resicache.Changes {
	switch b.dependency {
	case byOwnKey:
		return keyChanges(writer, b.target)
	case byBatchTag:
		return tagChanges(b.keys[0] + " " + byBatchTag)
	}
	return tagChanges(b.target + " " + b.dependency)
}

func (b *tagBatch) dependants() []string {
	if b.dependency == byBatchTag {
		return b.keys
	}
	return []string{b.target}
}

func (b *tagBatch) commit(context.Context) error {
	b.batches = nil
	b.commitWithin(shortLag, b.target, "new")
	return nil
}

// lastLoaded returns the keys that were loaded from the primary since the commit.
func (b *tagBatch) lastLoaded() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.batches...))))
}

func (b *tagBatch) owe() {
	ok(b, b.commit(b.ctx))
	is(b, b.own.Store.Invalidate(cancelled(b.ctx), b.changes(b.own)), resicache.ErrNotInvalidated)
}

func (b *tagBatch) loadTagged(ctx context.Context, keys []string) (map[string]string, error) {
	resicache.Tag(ctx, b.keys[0]+" "+byBatchTag)
	for _, key := range keys {
		resicache.TagKey(ctx, key, tagsFor(key, tagsOfLoader)...)
	}
	return b.askingAll(ctx, keys)
}

// quieten leaves the rows uncached, with tags that are old enough for the replica.
func (b *tagBatch) quieten() {
	for _, key := range b.keys {
		b.put(key, "old")
		b.replica.put(key, "old")
	}
	b.expect(b.own, "old")
	b.evictAll()
	time.Sleep(shortLag * 11 / 10)
}

func (b *tagBatch) evictAll() {
	for _, key := range b.keys {
		if !strings.HasPrefix(b.entry(key), "M") {
			b.evict(id(key))
		}
	}
}

func (b *tagBatch) expect(c *instance, want string) {
	b.Helper()
	found, err := c.GetMany(b.ctx, b.keys, b.loadTagged)
	if err != nil || len(found) != len(b.keys) || found[b.target] != want {
		b.Errorf("for %q, %s: got %v and %v, want %q", b.target, b.dependency, found, err, want)
	}
}

// settle reads until the tier serves every key. No read on the way may be stale.
func (b *tagBatch) settle(want string) {
	b.Helper()
	eventually(b, "the tier serves the batch", func() bool {
		before := b.own.Stats().LocalHits
		b.expect(b.own, want)
		return int(b.own.Stats().LocalHits-before) == len(b.keys)
	})
}

// lead begins a load of the batch, and returns once it has read the old rows and is held.
func (b *tagBatch) lead() *gate {
	g := b.gate()
	async(func() error {
		_, err := b.own.GetMany(b.ctx, b.keys, func(ctx context.Context, keys []string) (map[string]string, error) {
			defer g.pass(ctx)
			return b.loadTagged(ctx, keys)
		})
		return err
	})
	receive(b, g.entered)
	return g
}

// follow has readers begin. Its result ends the held load, after which each reads once more.
func (b *tagBatch) follow(readers ...*instance) (end func(*gate)) {
	var reads []<-chan bool
	for _, c := range readers {
		reads = append(reads, async(func() bool {
			b.expect(c, "new")
			return true
		}))
	}
	synctest.Wait()
	return func(g *gate) {
		g.open()
		for i, read := range reads {
			receive(b, read)
			synctest.Wait()
			b.expect(readers[i], "new")
		}
	}
}
