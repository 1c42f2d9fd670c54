package resicache_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// The codec takes any payload for a value, even an absence's, so no check is made up for by a failure to decode.
func TestOnlyASoundEntryUnderCurrentTagsIsAHit(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for _, tags := range [][]string{nil, slices.Concat(tagFates, []string{unlistedTag})} {
		for _, notFoundTTL := range []time.Duration{0, time.Hour} {
			t.Run(fmt.Sprint(len(tags), " tags, NotFoundTTL ", notFoundTTL), func(t *testing.T) {
				inFencedBubble(t, infoOfFirstPrimary, func(w *world) {
					s := w.stageOldAnswers(tags, notFoundTTL)
					s.checkCopies()
					s.checkLoads()
					s.checkStaleEntries()
					s.checkLateEntries()
				})
			})
		}
	}
}

// oldAnswerScene is a cache over old answers, all of whose rows have changed.
type oldAnswerScene struct {
	*world
	all           oldAnswers
	keys          []string
	c, otherShape *instance
	options       options
	entries       map[string]string // as they were at first
	rows          map[string]string // that reads must give
}

func (w *world) stageOldAnswers(tags []string, notFoundTTL time.Duration) *oldAnswerScene {
	damages := []resicache.Miss{resicache.NoMiss}
	if tags == nil || notFoundTTL > 0 { // once is enough, as it is slow
		damages = append(damages, resicache.MissFailover, resicache.MissCorrupt, resicache.MissType)
	}
	s := &oldAnswerScene{world: w, options: options{Codec: release("own"), NotFoundTTL: notFoundTTL}, entries: map[string]string{}}
	s.all, s.keys = everyOldAnswer(tags, damages...)
	if tags != nil {
		s.options.Tags = s.all.tagsOf
	}
	s.otherShape = w.cacheOldAnswers(s.all, s.keys, s.options)
	s.c = w.cache(s.options)
	s.rows = s.all.rows(func(a oldAnswer) bool { return a.miss(notFoundTTL > 0) == resicache.NoMiss })
	for _, key := range s.keys {
		s.entries[key] = w.entry(key)
	}
	return s
}

// peekOf is what Peek must give.
func (s *oldAnswerScene) peekOf(key string) result {
	switch miss := s.all[key].miss(s.options.NotFoundTTL > 0); {
	case miss != resicache.NoMiss:
		return result{Miss: miss, err: resicache.ErrMiss}
	case s.all[key].absent:
		return result{Status: resicache.Hit, err: resicache.ErrNotFound}
	}
	return result{Status: resicache.Hit, value: s.rows[key]}
}

func (s *oldAnswerScene) peeks(on *instance, key string, want result) {
	s.Helper()
	got := on.peek(key)
	check(s, got == want, "%s: got %+v, want %+v", key, got, want)
}

func (s *oldAnswerScene) checkCopies() {
	o := s.options
	o.LocalEntries = 1000
	withTier := s.c.cache(o)
	withTier.awaitTierLease()
	for _, key := range s.keys {
		want := s.peekOf(key)
		s.peeks(withTier, key, want)
		want.Local = want.Status == resicache.Hit
		s.peeks(withTier, key, want)
	}
}

func (s *oldAnswerScene) checkLoads() {
	equal(s, receive(s, s.c.beginMany(newRowsOf, s.keys...)), batchResult{found: s.rows})
	for key, a := range s.all {
		if s.peekOf(key).Miss == resicache.MissMarked {
			check(s, s.entry(key) == s.entries[key], "%s was replaced under a mark", key)
		} else {
			check(s, s.c.peek(key).value == s.rows[key], "%s was not repaired", key)
		}
		if a.damage == resicache.MissType && (a.tag == "" || a.tag == "current") {
			check(s, s.otherShape.peek(key).Status == resicache.Hit, "%s has lost its other shape", key)
		}
	}
}

// checkStaleEntries has each be past its TTL, while someone reloads it. Neither excuses anything.
func (s *oldAnswerScene) checkStaleEntries() {
	o := s.options
	o.Early.Mode = resicache.EarlyLogical
	servingStale := s.c.cache(o)
	deadline := fmt.Sprintf("%013d", time.Now().Add(time.Minute).UnixMilli())
	filled := fmt.Sprintf("%016d", time.Now().Add(-2*time.Hour).UnixMicro())
	for key, entry := range s.entries {
		s.plant(key, entry[:37]+deadline+filled+entry[66:])
		want := s.peekOf(key)
		want.Stale = want.err == nil
		s.peeks(servingStale, key, want)
	}
}

// checkLateEntries has each arrive between the lookup and the acquire.
func (s *oldAnswerScene) checkLateEntries() {
	for _, key := range s.keys {
		s.evict(id(key))
	}
	lookup := s.c.holdReply(s.keys[0])
	read := s.c.beginMany(newRowsOf, s.keys...)
	synctest.Wait()
	for key, entry := range s.entries {
		s.plant(key, entry)
	}
	lookup.open()
	equal(s, receive(s, read), batchResult{found: s.rows})
}

// The value becomes due while the last reply is on its way. A long batch has several.
func TestHitIsAsOldAsItIsWhenItsReplyComes(t *testing.T) {
	t.Parallel()
	const due, roundTrip = 700 * time.Millisecond, 100 * time.Millisecond
	plain := early(resicache.EarlySync, time.Second)
	for name, read := range map[string]struct {
		options          options
		keys, roundTrips int
	}{
		"one key":      {plain, 1, 1},
		"a long batch": {plain, 129, 2},
		"tagged":       {withTags(plain, "t"), 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{NoLocalTiers: true}).cache(read.options)
				keys, _ := w.putMany(read.keys)
				c.warm("first", "old")
				w.copyEntry("first", keys...)
				c.tap.intercept(func(cmds []redis.Cmder, send func() error) error {
					if commandName(cmds[0]) == "lookup" {
						defer time.Sleep(roundTrip)
					}
					return send()
				})
				time.Sleep(due - time.Duration(read.roundTrips)*roundTrip)
				found, last := c.many(keys...), keys[len(keys)-1]
				equal(w, found[last], last)
				equal(w, found[keys[0]] == "old", read.roundTrips > 1)
			})
		})
	}
}

func TestLookupsAreCutToTheSizeOfRecentHits(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]options{"plain": {}, "tagged": withTags(options{})} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{NoLocalTiers: true}).cache(o)
				expected := func() int { return sizeOf(fieldOf(c.Cache, "entrySize.v")) }
				for _, size := range []int{4000, 500, 32 << 10} {
					value := strings.Repeat("v", size)
					ok(w, c.cache(o).Set(w.ctx, "k", value))
					size, before := len(w.entry("k")), expected()
					c.hits("k", value)
					equal(w, expected(), before+(size-before)/4) // one odd entry does not count for much
					for range 10 {
						c.hits("k", value)
					}
					settled := expected()
					between(w, settled, size/2, 2*size)
					c.hits("k", value)
					equal(w, expected(), settled)
				}

				var tooMany atomic.Bool
				c.tap.watch(func(cmd redis.Cmder) {
					if commandName(cmd) == "lookup" && len(cmd.Args()[1:]) > 16 {
						tooMany.Store(true)
					}
				})
				keys, _ := w.putMany(20)
				w.copyEntry("k", keys...)
				c.manyHit(keys)
				check(w, !tooMany.Load(), "one command asked for over 512 KiB")
			})
		})
	}
}
