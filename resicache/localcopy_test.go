package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

// textKeys is a cache whose keys are strings, whatever their type says. A tier finds the copies of K = any by their ids.
type textKeys[K comparable] struct {
	*resicache.Cache[K, string]
	*node
}

var overlongKey = strings.Repeat("x", resicache.MaxKeyBytes+1)

// tieredTextKeys has no id for a key that starts with "bad", and returns once its tier keeps copies.
func tieredTextKeys[K comparable](n *node, tags func(string) []string) textKeys[K] {
	o := resicache.Options[K, string]{LocalEntries: 100, NotFoundTTL: time.Hour}
	o.Key = func(key K) string {
		if text := any(key).(string); !strings.HasPrefix(text, "bad") {
			return text
		}
		return overlongKey
	}
	if tags != nil {
		o.Tags = func(key K) []string { return tags(any(key).(string)) }
	}
	c := textKeys[K]{newCache(n, o), n}
	n.awaitTierLease()
	return c
}

func (n *node) awaitTierLease() {
	eventually(n.w, "the tier keeps copies", func() bool { return n.Health().LocalTier == nil })
}

func (c textKeys[K]) read(ctx context.Context, loadAll batchLoader, texts ...string) batchResult {
	var keys []K
	for _, text := range texts {
		keys = append(keys, any(text).(K))
	}
	found, err := c.GetMany(ctx, keys, func(ctx context.Context, keys []K) (map[K]string, error) {
		var texts []string
		for _, key := range keys {
			texts = append(texts, any(key).(string))
		}
		rows, err := loadAll(ctx, texts)
		return rekeyed[K](rows), err
	})
	return batchResult{rekeyed[string](found), err}
}

func rekeyed[To, From comparable](rows map[From]string) map[To]string {
	all := map[To]string{}
	for key, row := range rows {
		all[any(key).(To)] = row
	}
	return all
}

func TestEachKeyOfABatchGetsItsOwnCopyOrNone(t *testing.T) {
	t.Parallel()
	t.Run("by key", func(t *testing.T) { inBubble(t, readEveryMixOfCopies[string]) })
	t.Run("by id", func(t *testing.T) { inBubble(t, readEveryMixOfCopies[any]) })
}

func readEveryMixOfCopies[K comparable](w *world) {
	c := tieredTextKeys[K](w.store(storeOptions{}), nil)
	states := []string{"copied", "absent", "marked", "bad"}
	for position := range 3 {
		copied, marked := fmt.Sprint("copied", position), fmt.Sprint("marked", position)
		w.put(copied, "old "+copied)
		for range 2 {
			ok(w, c.read(w.ctx, w.loadAll, copied, fmt.Sprint("absent", position)).err)
		}
		w.plantMark(id(marked))
	}
	for mix := range len(states) * len(states) * len(states) {
		var keys, wantSent []string
		want, wantStats := batchResult{found: map[string]string{}}, c.Stats()
		for position := range 3 {
			state := states[mix%len(states)]
			mix /= len(states)
			key := fmt.Sprint(state, position)
			keys = append(keys, key)
			switch state {
			case "copied":
				want.found[key] = "old " + key
				fallthrough
			case "absent":
				wantStats.Hits++
				wantStats.LocalHits++
			case "marked":
				want.found[key] = "new " + key
				wantSent = append(wantSent, id(key))
				wantStats.Loaded++
			case "bad":
				want.err = resicache.ErrTooLarge
				wantStats.Missed++
			}
		}
		wantStats.Loads += uint64(min(len(wantSent), 1))
		var got batchResult
		sent := c.keysSent(func() { got = c.read(w.ctx, newRowsOf, keys...) })
		equal(w, got.found, want.found)
		is(w, got.err, want.err)
		check(w, slices.Equal(sent, wantSent), "for %v it sent %v", keys, sent)
		equal(w, c.Stats(), wantStats)
	}
}

// holdingOldRows are the ways in which a tier may come by old rows. Each calls write, and leaves no read under way.
var holdingOldRows = map[string]func(n *node, beginHit func() (end func()), write func()){
	"it has copies": func(_ *node, beginHit func() func(), write func()) {
		beginHit()()
		write()
	},
	"a hit is on its way": func(_ *node, beginHit func() func(), write func()) {
		end := beginHit()
		write()
		end()
	},
	"a hit is on its way since before its lease": func(n *node, beginHit func() func(), write func()) {
		n.suspectFailover(false)
		end := beginHit()
		n.awaitTierLease()
		write()
		end()
	},
}

func TestNoCopyOutlivesAWriteOfWhatItDependsOn(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	t.Run("by key", func(t *testing.T) { inBubble(t, writeUnderEveryCopy[string]) })
	t.Run("by id", func(t *testing.T) { inBubble(t, writeUnderEveryCopy[any]) })
}

func writeUnderEveryCopy[K comparable](w *world) {
	all, keys := everyOldAnswer([]string{"t"}, resicache.NoMiss)
	for key, a := range all {
		if a.tag != "" && !a.tagIsKeys {
			a.tag = "named" // which takes a second round trip
			all[key] = a
		}
	}
	c := tieredTextKeys[K](w.store(storeOptions{Timeout: patience}), all.tagsOf)
	writer := w.cache(options{Tags: all.tagsOf, NotFoundTTL: time.Hour})
	writer.fetch(w.ctx, "makes the tags", naming(w.load, "named"))
	beginHit := func() (end func()) {
		lastReply := c.holdReplyWith(tagID("named"))
		hit := async(func() batchResult { return c.read(w.ctx, newRowsOf, keys...) })
		receive(w, lastReply.entered)
		return func() {
			lastReply.open()
			equal(w, receive(w, hit), batchResult{found: all.rows(func(oldAnswer) bool { return true })})
		}
	}
	for moment, hold := range holdingOldRows {
		for _, writesTags := range []bool{false, true} {
			ok(w, writer.Invalidate(w.ctx, keys...))
			time.Sleep(time.Millisecond) // so that the tags are older than the load
			ok(w, c.read(w.ctx, all.load, keys...).err)
			hold(c.node, beginHit, func() {
				if writesTags {
					ok(w, writer.InvalidateTags(w.ctx, "t", "named"))
				} else {
					ok(w, writer.Invalidate(w.ctx, keys...))
				}
			})
			want := all.rows(func(a oldAnswer) bool { return writesTags && a.tag == "" })
			got := c.read(w.ctx, newRowsOf, keys...)
			check(w, fmt.Sprint(got.found) == fmt.Sprint(want), "when %s: got %v, want %v", moment, got.found, want)
		}
	}
}

// On Cluster, a tag can be on a young primary and its entry on another. Here the entries are given a whole TTL instead.
func TestCopyEndsWithTheFirstOfItsTagsThatEndsUnannounced(t *testing.T) {
	inFencedBubble(t, infoOfPromotedPrimary, func(w *world) {
		all, keys := everyOldAnswer([]string{"t"}, resicache.NoMiss)
		c := w.cache(options{Tags: all.tagsOf, NotFoundTTL: time.Hour, LocalEntries: 100})
		c.awaitTierLease()
		c.fetch(w.ctx, "makes the tag", naming(w.load, "t"))
		time.Sleep(time.Second / 2)
		ok(w, receive(w, c.beginMany(all.load, keys...)).err)
		for _, key := range keys {
			entry := w.entry(key)
			w.plant(key, entry[:66]+"00003600000"+entry[77:])
		}
		ok(w, receive(w, c.beginMany(all.load, keys...)).err)

		synctest.Sleep(time.Second/2 - time.Millisecond)
		for _, key := range keys {
			check(w, c.peek(key).Local, "%s went early", key)
		}
		time.Sleep(time.Millisecond)
		for key, a := range all {
			equal(w, c.peek(key).Local, a.tag == "")
		}
	})
}

func TestReadThatCannotGoOnStillGivesItsCopiesAndSendsNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(tiered)
		c.holds("copied", "v")
		c.warm("cached", "v")
		keys, copies := []string{"cached", "copied", "missing"}, map[string]string{"copied": "v"}
		refuses := func(ctx context.Context, loadAll batchLoader, why error) {
			before := c.Stats()
			sent := c.keysSent(func() {
				found, err := c.GetMany(ctx, keys, loadAll)
				is(w, err, why)
				equal(w, found, copies)
				synctest.Wait()
			})
			equal(w, len(sent), 0)
			equal(w, c.Stats().Missed-before.Missed, uint64(len(keys)-len(copies)))
		}
		refuses(w.ctx, nil, resicache.ErrInvalid)
		for limit, why := range map[time.Duration]error{0: context.Canceled, -1: context.DeadlineExceeded} {
			ctx, cancel := endingAsNotFound(w.ctx, limit)
			cancel()
			refuses(ctx, w.loadAll, why)
		}
		ok(w, c.Close())
		clear(copies)
		refuses(w.ctx, w.loadAll, resicache.ErrClosed)
	})
}

// The reader's own TTLs are far longer, and it comes when the entries are no longer new.
func TestCopyEndsWithItsEntryWhoeverWroteThat(t *testing.T) {
	t.Parallel()
	tags := func(string) []string { return []string{"t"} }
	t.Run("by key", func(t *testing.T) { inBubble(t, func(w *world) { outliveEntries[string](w, nil) }) })
	t.Run("by id, with tags", func(t *testing.T) { inBubble(t, func(w *world) { outliveEntries[any](w, tags) }) })
}

func outliveEntries[K comparable](w *world, tags func(string) []string) {
	const ttl = 100 * time.Millisecond
	c := tieredTextKeys[K](w.store(storeOptions{}), tags)
	w.put("row", "old")
	old := w.store(storeOptions{NoLocalTiers: true}).cache(options{TTL: ttl, NotFoundTTL: ttl, Disable: resicache.Jitter, Tags: tags}).many("row", "absent")
	for _, wait := range []time.Duration{ttl / 2, ttl/2 - time.Millisecond} {
		time.Sleep(wait)
		equal(w, c.read(w.ctx, newRowsOf, "row", "absent"), batchResult{found: old})
	}
	equal(w, c.Stats().LocalHits, 2)
	time.Sleep(time.Millisecond)
	equal(w, c.read(w.ctx, newRowsOf, "row", "absent").found, map[string]string{"row": "new row", "absent": "new absent"})
}

// marshaledQuery needs no Options.Key. It has the layout of query, so that the two share their compiled code.
type marshaledQuery query

func (q marshaledQuery) MarshalText() ([]byte, error) { return []byte(*q.text), nil }

func TestCopyOfAKeyThatMarshalsItselfGoesByItsText(t *testing.T) {
	inBubble(t, func(w *world) {
		c := newCache(w.store(storeOptions{}), resicache.Options[marshaledQuery, string]{LocalEntries: 10})
		load := func(ctx context.Context, q marshaledQuery) (string, error) { return loadQuery(ctx, query(q)) }
		var reused string
		for _, reused = range []string{"a", "b", "a"} {
			awaitLocal(w, c, marshaledQuery{&reused}, load)
			value, err := c.Get(w.ctx, marshaledQuery{&reused}, load)
			ok(w, err)
			equal(w, value, "row "+reused)
		}
	})
}

// Another's codec may build cycles of a recursive type, so the tier cannot clone its values.
func TestCopyThatOnlyTheCodecCanMakeIsEachCallersOwn(t *testing.T) {
	type foreignCodec struct{ codec.Codec[*fork] }
	inBubble(t, func(w *world) {
		n := w.store(storeOptions{})
		c := newCache(n, resicache.Options[string, *fork]{LocalEntries: 10, Codec: foreignCodec{codec.JSON[*fork]()}})
		n.awaitTierLease()
		for range 4 {
			value, err := c.Get(w.ctx, "k", giving[string](forks(2)))
			ok(w, err)
			equal(w, value, forks(2))
			value.Left.Tags[0] = "scribbled"
		}
		equal(w, c.Stats().LocalHits, 2)
	})
}

// Each key is a prefix of the next. The lengths lie around the one from which a key is stored under a digest.
func TestCopyOfAKeyOfAnyLengthIsItsOwnAndGoesWithAWrite(t *testing.T) {
	t.Parallel()
	t.Run("by key", func(t *testing.T) { inBubble(t, writeKeysOfEveryLength[string]) })
	t.Run("by id", func(t *testing.T) { inBubble(t, writeKeysOfEveryLength[any]) })
}

func writeKeysOfEveryLength[K comparable](w *world) {
	c, writer := tieredTextKeys[K](w.store(storeOptions{}), nil), w.cache(options{})
	var keys []string
	rows := map[string]string{}
	for _, length := range []int{0, 1, 256, 1024, 1025, 1026, resicache.MaxKeyBytes} {
		key := strings.Repeat("k", length)
		keys, rows[key] = append(keys, key), fmt.Sprint("old ", length)
		w.put(key, rows[key])
	}
	for range 3 {
		ok(w, c.read(w.ctx, w.loadAll, keys...).err)
	}
	equal(w, c.Stats().LocalHits, uint64(len(keys)))
	for _, key := range keys {
		rows[key] = fmt.Sprint("new ", len(key))
		writer.changes(key, rows[key])
		found := c.read(w.ctx, w.loadAll, keys...).found
		for key, row := range rows {
			equal(w, found[key], row)
		}
	}
}

func TestSlowLookupDoesNotLengthenTheLifeOfACopy(t *testing.T) {
	t.Parallel()
	const ttl, due, roundTrip = 100 * time.Millisecond, 60 * time.Millisecond, 10 * time.Millisecond
	for name, named := range map[string][]string{"no tags": nil, "tags that take a second trip": {"t"}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				n := w.store(storeOptions{})
				n.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
					if commandName(cmds[0]) == "lookup" {
						defer time.Sleep(roundTrip)
					}
					return send()
				})
				for mode, life := range map[resicache.EarlyMode]time.Duration{resicache.EarlyOff: ttl, resicache.EarlyLogical: due} {
					o := early(mode, ttl)
					o.Early.Threshold, o.LocalEntries = 0.4, 10
					if named != nil {
						o = withTags(o)
					}
					c := n.cache(o)
					c.awaitTierLease()
					cacheOldRow(named...)(c)
					filled := time.Now()
					c.peek("k").gives(w, "old")
					time.Sleep(life - time.Since(filled) - time.Millisecond)
					check(w, c.peek("k").Local, "in mode %d, the copy went early", mode)
					time.Sleep(time.Millisecond)
					check(w, !c.peek("k").Local, "in mode %d, the copy outlasts its time", mode)
				}
			})
		})
	}
}
