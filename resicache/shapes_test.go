package resicache_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// release is a codec that stores the same text as any other release, in a shape of its own.
type release string

func (r release) Name() string                        { return string(r) }
func (release) Marshal(value string) ([]byte, error)  { return []byte(value), nil }
func (release) Unmarshal(data []byte) (string, error) { return string(data), nil }

func (w *world) release(name release, o options) *instance {
	o.Codec = name
	return w.cache(o)
}

func (w *world) twoReleases(o options) (a, b *instance) { return w.release("a", o), w.release("b", o) }

// cachedInBoth commits a row, and has each release load it in turn.
func cachedInBoth(a, b *instance, key, value string) {
	a.w.Helper()
	a.warm(key, value)
	equal(a.w, b.loads(key, value).Miss, resicache.MissType)
	a.hits(key, value)
	b.hits(key, value)
}

func TestEveryWriteRemovesBothShapes(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.twoReleases(options{})
		for how, change := range invalidations {
			cachedInBoth(a, b, how, "old")
			change(a, how, "new")
			b.loads(how, "new")
			a.loads(how, "new")
		}
	})
}

func TestSetAndRefreshDropTheOtherShape(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(tiered)
		for _, key := range []string{"set", "refreshed"} {
			cachedInBoth(a, b, key, "old")
			b.holds(key, "old")
			w.put(key, "new")
		}
		ok(w, a.Set(w.ctx, "set", "new"))
		_, err := a.Refresh(w.ctx, "refreshed", w.load)
		ok(w, err)
		for _, key := range []string{"set", "refreshed"} {
			b.loads(key, "new")
			a.hits(key, "new")
		}
	})
}

func TestEarlyReloadDoesNotRenewTheOtherShape(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(early(resicache.EarlySync, 10*time.Second))
		cachedInBoth(a, b, "k", "old")
		time.Sleep(8 * time.Second)
		w.put("k", "new")
		a.loads("k", "new")
		b.loads("k", "new")
	})
}

func TestTwoShapesSideBySideHitNineteenTimesInTwenty(t *testing.T) {
	expect.Long(t)
	const reads, readsPerWrite = 2000, 100
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		keys, rows := w.putMany(10)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range reads {
			c, key := []*instance{a, b}[random.IntN(2)], keys[random.IntN(len(keys))]
			if i%readsPerWrite == 0 {
				rows[key] = fmt.Sprint("version ", i)
				ok(w, c.Update(w.ctx, key, w.write(key, rows[key])))
			}
			c.reads(key, rows[key])
		}
		between(w, w.loads(), 1, reads/20)
	})
}

func TestSecondShapeDoesNotLengthenTheLifeOfTheFirst(t *testing.T) {
	inBubble(t, func(w *world) {
		a := w.release("a", options{TTL: 10 * time.Second, Disable: resicache.Jitter, LocalEntries: 10})
		b := w.release("b", early(resicache.EarlyLogical, time.Hour))
		a.warm("k", "old")
		w.put("k", "new")
		time.Sleep(4 * time.Second)
		g, slow := b.lead("k")
		time.Sleep(time.Second)
		g.open()
		receive(w, slow).gives(w, "new")
		equal(w, w.ttl("k"), 5*time.Second)
		a.hits("k", "old")
		check(w, a.hits("k", "old").Local, "there is no copy")
		time.Sleep(5 * time.Second)
		a.loads("k", "new")
	})
}

func TestShapeThatIsPastItsTTLIsNotCarried(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(early(resicache.EarlyLogical, 10*time.Second))
		a.warm("k", "old")
		time.Sleep(11 * time.Second)
		b.warm("k", "new")
		equal(w, w.ttl("k"), 20*time.Second)
		a.loads("k", "new")
	})
}

func TestShapeThatWasInvalidatedAfterTheLookupIsNotCarried(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		a.warm("k", "old")
		lookup := b.holdReply("k")
		read := b.begin(w.ctx, "k", w.load)
		receive(w, lookup.entered)
		a.changes("k", "new")
		lookup.open()
		check(w, receive(w, read).gives(w, "new").Stored, "not stored")
		a.loads("k", "new")
	})
}

func TestShapeThatWasReplacedAfterTheLookupIsCarriedAsItIsNow(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		a.warm("k", "old")
		lookup := b.holdReply("k")
		read := b.begin(w.ctx, "k", w.load)
		receive(w, lookup.entered)
		a.changes("k", "new")
		time.Sleep(time.Millisecond)
		a.loads("k", "new")
		lookup.open()
		receive(w, read).gives(w, "new")
		a.hits("k", "new")
		b.hits("k", "new")
	})
}

func TestWriteDuringTheSecondShapesLoadFencesBoth(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		a.warm("k", "old")
		g, slow := b.lead("k")
		a.changes("k", "new")
		g.open()
		check(w, receive(w, slow).Fenced, "the fill landed")
		a.loads("k", "new")
	})
}

func TestReadersOfTheFirstShapeWaitForTheSecondsLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		a.warm("k", "v")
		g, _ := b.lead("k")
		waiting := a.begin(w.ctx, "k", failing)
		synctest.Wait()
		g.open()
		equal(w, receive(w, waiting).gives(w, "v").Status, resicache.Hit)
	})
}

func TestWaiterForAnotherShapesLoadKeepsThatShape(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		w.put("k", "v")
		g, _ := a.lead("k")
		waiting := b.begin(w.ctx, "k", w.load)
		synctest.Wait()
		g.open()
		receive(w, waiting).gives(w, "v")
		a.hits("k", "v")
		b.hits("k", "v")
	})
}

func TestThirdShapeReplacesTheOldest(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{})
		third := w.release("c", options{})
		cachedInBoth(a, b, "k", "v")
		third.loads("k", "v")
		third.hits("k", "v")
		b.hits("k", "v")
		is(w, a.peek("k").err, resicache.ErrMiss)
	})
}

func TestGetManyCarriesEachKeysOwnShape(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{NotFoundTTL: time.Hour})
		keys, rows := w.putMany(5)
		keys = append(keys, "absent")
		for range 2 {
			equal(w, a.many(keys...), rows)
			equal(w, b.many(keys...), rows)
		}
		equal(w, w.loads(), 2)
	})
}

func TestTaggedAndUntaggedAreTwoShapes(t *testing.T) {
	inBubble(t, func(w *world) {
		untagged, tagged := w.cache(options{}), w.cache(withTags(options{}, "t"))
		cachedInBoth(untagged, tagged, "a", "v")
		cachedInBoth(tagged, untagged, "b", "v")
		tagged.changesTag("b", "new")
		equal(w, tagged.loads("b", "new").Miss, resicache.MissTag)
	})
}

func TestCarriedShapeKeepsTheVersionsOfItsTags(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(withTags(options{}, "t"))
		a.warm("k", "old")
		a.changesTag("k", "new")
		b.loads("k", "new")
		equal(w, a.loads("k", "new").Miss, resicache.MissTag)
		b.hits("k", "new")
	})
}

func TestRevivedShapeIsNotCarried(t *testing.T) {
	onReal(t, func(w *world) {
		a := w.release("a", options{})
		a.warm("k", "old")
		w.rollBack(func() { a.changes("k", "new") })
		b := w.store(storeOptions{SwitchTime: time.Millisecond}).cache(options{Codec: release("b")})
		b.settles("k", "new")
		w.release("a", options{}).reads("k", "new")
	})
}

func TestShapeThatExpiresDuringTheLoadIsNotCarried(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(options{TTL: time.Second})
		a.warm("k", "old")
		w.put("k", "new")
		g, slow := b.lead("k")
		time.Sleep(time.Second)
		g.open()
		receive(w, slow).gives(w, "new")
		a.reads("k", "new")
		time.Sleep(100 * time.Millisecond)
		b.hits("k", "new")
	})
}

func TestEarlyReloadOfOneShapeLeavesBothReadableMeanwhile(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.twoReleases(early(resicache.EarlySync, time.Hour))
		cachedInBoth(a, b, "k", "v")
		w.makeDue("k")
		g, reload := a.lead("k")
		a.peek("k").gives(w, "v")
		b.peek("k").gives(w, "v")
		g.open()
		check(w, receive(w, reload).Stored, "not stored")
	})
}
