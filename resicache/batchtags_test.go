package resicache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// taggedRows has the rows "it", "a" and "b", each with a tag of its key and one that its loader names.
type taggedRows struct {
	*world
	c, elsewhere *instance // they share no flights
}

func (w *world) taggedRows() *taggedRows {
	n, o := w.store(entriesOnly), parkable(options{Tags: tagOfItsOwn})
	rows := &taggedRows{world: w, c: n.cache(o), elsewhere: n.cache(o)}
	rows.reset()
	rows.read(rows.elsewhere, "it", "a", "b") // makes the tags
	time.Sleep(2 * time.Millisecond)
	return rows
}

func (r *taggedRows) reset() {
	for _, key := range []string{"it", "a", "b"} {
		r.put(key, "old")
		r.evictKeys(key)
	}
}

func (r *taggedRows) tagging(loadAll batchLoader) batchLoader {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		nameTags(ctx, keys)
		return loadAll(ctx, keys)
	}
}

func (r *taggedRows) read(c *instance, keys ...string) {
	r.Helper()
	ok(r, receive(r, c.beginMany(r.tagging(r.loadAll), keys...)).err)
}

func (r *taggedRows) change(written string) {
	r.put("it", "new")
	announceAll(r.c, rowWrite{key: "it", written: written})
}

func (r *taggedRows) hasOnlyItChanged(read <-chan batchResult) {
	r.Helper()
	equal(r, receive(r, read), batchResult{found: map[string]string{"it": "new", "a": "old", "b": "old"}})
}

// inEachBatch runs a test for each place of "it" in a batch, and each way to announce its change.
func inEachBatch(t *testing.T, test func(r *taggedRows, keys []string, written string)) {
	inBubble(t, func(w *world) {
		rows := w.taggedRows()
		for _, keys := range atEachPlace("it", "a", "b") {
			for _, written := range []string{writtenKey, writtenKeyTag, writtenNamedTag} {
				w.Log(keys, "after a write of the", written)
				rows.reset()
				test(rows, keys, written)
				rows.c.isIdle()
			}
		}
	})
}

func TestBatchTakesNoOlderLoadOfAWrittenRowWhateverItsOtherKeysDo(t *testing.T) {
	expect.Long(t)
	inEachBatch(t, func(r *taggedRows, keys []string, written string) {
		for _, older := range [][]string{{"it"}, {"a", "it"}, {"it", "b"}} {
			r.reset()
			loading := r.gate()
			r.c.beginMany(r.tagging(loading.loadAll), older...)
			receive(r, loading.entered)
			r.change(written)
			read := r.c.beginMany(r.tagging(r.loadAll), keys...)
			synctest.Wait()
			loading.open()
			r.hasOnlyItChanged(read)
			synctest.Wait()
		}
	})
}

// The batch has not waited, so it takes the lease of the row that was written, and stores it.
func TestEachValueThatABatchFindsAtItsAcquireIsJudgedByItsOwnTags(t *testing.T) {
	inEachBatch(t, func(r *taggedRows, keys []string, written string) {
		for _, lookupFindsOutdated := range []bool{false, true} {
			r.reset()
			if lookupFindsOutdated {
				r.read(r.elsewhere, keys...)
				ok(r, r.c.InvalidateTags(r.ctx, keys...))
				time.Sleep(2 * time.Millisecond) // so that the next values have another version
			}
			parked, read := r.c.beginParked(0, r.tagging(r.loadAll), keys...)
			r.read(r.elsewhere, keys...)
			r.change(written)
			before := r.loads()
			parked.open()
			r.hasOnlyItChanged(read)
			equal(r, r.loads()-before, 1)
			equal(r, r.batches[len(r.batches)-1], []string{"it"})
			r.c.hits("it", "new")
		}
	})
}

// The loader is given fewer keys than the batch missed, so their places differ.
func TestValueKeepsItsOwnTagsWhenAnotherKeyOfItsBatchIsLoadedElsewhere(t *testing.T) {
	inEachBatch(t, func(r *taggedRows, keys []string, written string) {
		loading := r.gate()
		r.elsewhere.beginMany(r.tagging(loading.loadAll), "a")
		receive(r, loading.entered)
		read := r.c.beginMany(r.tagging(r.loadAll), keys...)
		synctest.Wait()
		loading.open()
		ok(r, receive(r, read).err)
		r.c.hits("it", "old")

		r.change(written)
		is(r, r.c.peek("it").err, resicache.ErrMiss)
		r.c.hits("a", "old")
		r.c.hits("b", "old")
	})
}
