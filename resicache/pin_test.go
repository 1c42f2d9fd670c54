package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// behindAHang is more than later calls wait for a batch that hangs, before they go beside it.
const behindAHang = 20 * time.Millisecond

// plainStore has no tier or filter to tell, so its writes and its waits cost little.
func (w *world) plainStore(lag time.Duration) *node {
	return w.store(storeOptions{ReplicaLag: lag, NoLocalTiers: true, NoBloomGuards: true})
}

// noting is a loader that notes what it is told about the primary.
func noting(told *[]bool) loader {
	return func(ctx context.Context, _ string) (string, error) {
		*told = append(*told, resicache.MustReadPrimary(ctx))
		return "v", nil
	}
}

func TestReplicaWillDoOnlyIfTheKeyAndEachTagAreQuiet(t *testing.T) {
	const nothing = "nothing"
	inBubble(t, func(w *world) {
		n := w.plainStore(shortLag)
		ofKey, ofLoader := tagsOfKey[:2], tagsOfLoader[:2]
		for i, source := range []tagSource{{}, {ofKey: ofKey}, {ofLoader: ofLoader}, {ofKey, ofLoader}} {
			o := options{TTL: time.Hour, Disable: resicache.Jitter}
			if i > 0 {
				o.Tags = func(key string) []string { return tagsFor(key, source.ofKey) }
			}
			c := n.cache(o)
			for _, written := range slices.Concat([]string{nothing, byOwnKey}, source.ofKey, source.ofLoader) {
				key := fmt.Sprint(i, " ", written)
				ttlAfter := func(load loader) time.Duration {
					if source.ofLoader != nil {
						load = naming(load, tagsFor(key, source.ofLoader)...)
					}
					c.fetch(w.ctx, key, load).gives(w, "v")
					defer w.evict(id(key))
					return w.ttl(key)
				}
				ttlAfter(giving[string]("v"))
				time.Sleep(shortLag * 11 / 10)

				want := []bool{true}
				switch written {
				case nothing:
					want = []bool{false}
				case byOwnKey:
					ok(w, c.Invalidate(w.ctx, key))
				default:
					ok(w, c.InvalidateTags(w.ctx, key+" "+written))
				}
				if slices.Contains(source.ofLoader, written) {
					want = []bool{false, true}
				}
				time.Sleep(100 * time.Millisecond)
				var told []bool
				equal(w, ttlAfter(noting(&told)), time.Hour)
				check(w, slices.Equal(told, want), "%s: the loader was told %v", key, told)

				// What a nested loader asks is no sign that this one has read the primary.
				unasked := ttlAfter(func(ctx context.Context, _ string) (string, error) {
					_, _ = c.Get(ctx, "nested", wrapping(noting(&told)))
					return "v", nil
				})
				if written == nothing {
					equal(w, unasked, time.Hour)
				} else {
					equal(w, unasked, shortLag-99*time.Millisecond) // the tag's age counts for a hundredth less
				}
			}
		}
	})
}

func TestReplicaWillDoOnlyOnceTheLagHasPassedAndOnlyWhileTheLoaderRuns(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(990 * time.Millisecond).cache(options{})
		c.mustReadPrimary("k")
		time.Sleep(time.Second) // which a clock that runs fast by a hundredth shows after just the lag
		check(w, c.mustReadPrimary("k"), "a replica will do before the lag has passed")
		time.Sleep(time.Millisecond)
		check(w, !c.mustReadPrimary("k"), "no replica will do after the lag")

		for key, load := range map[string]loader{"fails": failing, "finds nothing": findingNothing, "finds a row": giving[string]("v")} {
			var kept context.Context
			c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
				kept = ctx
				return load(ctx, key)
			})
			check(w, resicache.MustReadPrimary(kept), "a replica will do after the end of a loader that %s", key)
			w.evict(id("k"))
		}
	})
}

// One key of the batch is being written, and under a lag the next has a longer TTL than the cache's.
func TestBatchPinsJustTheTagsOfItsGrantedKeysForAsLongAsTheyLive(t *testing.T) {
	inBubble(t, func(w *world) {
		for _, lag := range []time.Duration{0, shortLag} {
			c := w.plainStore(lag).cache(options{
				TTL: time.Minute, NotFoundTTL: time.Hour,
				Tags: func(key string) []string { return []string{"of " + key} },
			})
			c.warm(fmt.Sprint(lag), "v") // loads the scripts
			for round := range 3 {
				keys := numberedTags(fmt.Sprint(lag, round, "/"), 3)
				marked, next, chosen := keys[round], keys[(round+1)%3], time.Duration(0)
				w.put(next, "v")
				read := func() {
					ok(w, receive(w, c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
						if !resicache.MustReadPrimary(ctx) {
							return nil, errors.New("a replica will do for a key that is new, or being written")
						}
						for _, key := range keys {
							resicache.TagKey(ctx, key, "of "+key, "for "+key)
						}
						if chosen > 0 {
							resicache.SetKeyTTL(ctx, next, chosen)
						}
						return w.loadAll(ctx, keys)
					}, keys...)).err)
				}
				read() // makes the tags
				time.Sleep(lag * 11 / 10)
				keyTagPins := 1
				if lag > 0 {
					chosen, keyTagPins = 48*time.Hour, 2
				}

				for _, key := range keys {
					w.evict(id(key))
				}
				ok(w, c.Update(w.ctx, marked, func(context.Context) error {
					got, want := map[string]int{}, map[string]int{id(marked): 1, tagID("of " + marked): 1}
					for _, sent := range c.keysSent(read) {
						got[sent]++
					}
					for _, key := range slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == marked }) {
						want[id(key)] = 3                       // lookup, acquire, fill
						want[tagID("of "+key)] = 1 + keyTagPins // and its lookup
						want[tagID("for "+key)] = 1
						if lag > 0 {
							want[slotID(key)] = 1
						}
						equal(w, c.peek(key).Status, resicache.Hit)
						check(w, min(w.tagTTL("of "+key), w.tagTTL("for "+key)) > w.ttl(key), "a tag of %s ends before it", key)
					}
					equal(w, got, want)
					return nil
				}))
			}
		}
	})
}

func TestPinThatHangsCostsNoAnswerAndVouchesForNoReplica(t *testing.T) {
	inBubble(t, func(w *world) {
		for deadline, wait := range map[time.Duration]time.Duration{200 * time.Millisecond: 100 * time.Millisecond, time.Hour: 500 * time.Millisecond} {
			for _, beforeTheLoad := range []bool{true, false} {
				c, key := w.plainStore(shortLag).cache(withTags(options{}, "of the key")), fmt.Sprint(deadline, beforeTheLoad)
				c.fetch(w.ctx, key, naming(giving[string]("v"), "named"))
				w.evict(id(key))
				time.Sleep(shortLag * 11 / 10)

				var told []bool
				hang := w.gate()
				if beforeTheLoad {
					c.wire.holdReply(lua.TagPin.SHA, hang)
				}
				ctx, cancel := context.WithTimeout(w.ctx, deadline)
				began := time.Now()
				got := c.fetch(ctx, key, naming(func(ctx context.Context, key string) (string, error) {
					if !beforeTheLoad && told == nil {
						c.wire.holdReply(lua.TagPin.SHA, hang)
					}
					return noting(&told)(ctx, key)
				}, "named")).gives(w, "v")
				between(w, time.Since(began), wait, wait+behindAHang)
				cancel()
				hang.open()

				if beforeTheLoad {
					equal(w, told, []bool{true})
					equal(w, w.entry(key), "")
					check(w, errors.Is(got.Err, resicache.ErrUnavailable) && got.Status == resicache.WriteBackFailed, "got %+v", got)
				} else {
					equal(w, told, []bool{false, true})
				}
				ok(w, c.Close())
			}
		}
	})
}

// Such a load has pinned nothing, so no tag can vouch for it to a caller that comes later.
func TestLoadBesideAnotherInstancesIsNotSharedPastTheWriteOfATag(t *testing.T) {
	withEachSource(t, func(w *world, source tagSource) {
		holder, c := source.cache(w, options{}), source.cache(w, options{ProcessOnly: true})
		w.put("k", "old")
		holder.lead("k")
		g := w.gate()
		c.begin(w.ctx, "k", c.tagging(g.load))
		synctest.Wait()
		equal(w, len(g.entered), 1)
		c.changesTag("k", "new")
		late := c.begin(w.ctx, "k", c.tagging(w.load))
		synctest.Wait()
		g.open()
		receive(w, late).gives(w, "new")
	})
}

func TestLocalCopyGoesWithAnyOfItsManyTags(t *testing.T) {
	inBubble(t, func(w *world) {
		tags := numberedTags("t", 20)
		c := tagSource{ofKey: tags[:10], ofLoader: tags[10:]}.cache(w, tiered)
		c.holds("k", "first")
		for _, at := range []int{0, 8, 19} {
			w.put("k", tags[at])
			ok(w, c.InvalidateTags(w.ctx, tags[at]))
			c.holds("k", tags[at])
		}
	})
}

// overlap is a write that comes while a loader runs, after it has read the origin.
type overlap struct {
	op      string // all but "Get" load twice
	during  int    // which of the loads
	written string // the key, or one of its tags
	ttl     time.Duration
}

func overlaps() (all []overlap) {
	for op, loads := range map[string]int{"Get": 1, "Get after a write of the loader's tag": 2, "Refresh": 2} {
		for during := range loads {
			for _, written := range []string{byOwnKey, tagsOfKey[0], tagsOfLoader[0]} {
				all = append(all, overlap{op, during, written, time.Minute})
			}
			all = append(all, overlap{op, during, tagsOfKey[0], time.Hour}) // for which the key's tag is pinned again
		}
	}
	return all
}

func TestNoLoadIsStoredPastAWriteThatOverlapsIt(t *testing.T) {
	const lag = 10 * time.Millisecond
	inBubble(t, func(w *world) {
		c := w.plainStore(lag).cache(options{Tags: func(key string) []string { return tagsFor(key, tagsOfKey[:1]) }})
		for _, o := range overlaps() {
			key, row := fmt.Sprint(o), "on the replica"
			write := func(dependency, value string) error {
				row = value
				if dependency == byOwnKey {
					return c.Invalidate(w.ctx, key)
				}
				return c.InvalidateTags(w.ctx, key+" "+dependency)
			}
			loads := 0
			load := naming(func(ctx context.Context, _ string) (value string, err error) {
				value = "on the replica"
				if resicache.MustReadPrimary(ctx) {
					value = row
				}
				resicache.SetTTL(ctx, o.ttl)
				if loads == o.during {
					err = write(o.written, "latest")
				}
				loads++
				return value, err
			}, key+" "+tagsOfLoader[0])

			if o.op == "Refresh" { // whose tag is new
				_, err := c.Refresh(w.ctx, key, load)
				check(w, err == nil || errors.Is(err, resicache.ErrFenced), "%s: got %v", key, err)
			} else {
				c.fetch(w.ctx, key, naming(giving[string](row), key+" "+tagsOfLoader[0]))
				time.Sleep(2 * lag)
				if o.op != "Get" {
					ok(w, write(tagsOfLoader[0], "on the primary"))
				}
				atTheStart := row
				got := c.fetch(w.ctx, key, load)
				check(w, got.value == atTheStart || got.value == row, "%s: got %+v", key, got)
			}
			got := c.peek(key)
			check(w, row == "latest" && (got.value == row || errors.Is(got.err, resicache.ErrMiss)), "%s: it left %+v, and the row is %s", key, got, row)
		}
	})
}
