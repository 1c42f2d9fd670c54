package tier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// waysOfCopying are configurations that all serve a value as it was found.
func waysOfCopying() []Config[string] {
	return []Config[string]{
		{Flat: true},
		{Clone: func(v string) string { return v }},
		{Decode: func(payload string) (string, error) { return payload, nil }},
	}
}

// source is a cache or a tag, and an id in it. With no id it is the whole cache.
type source struct{ cache, id string }

// lookup is a Found with what it rests on.
type lookup struct {
	Found[string]
	key  string
	read []reading
}

type reading struct {
	source
	step int
}

// changeLog has the last step at which each thing changed. The zero source stands for the lease.
type changeLog map[source]int

func (c changeLog) spares(l lookup) bool {
	return !slices.ContainsFunc(l.read, func(r reading) bool {
		return max(c[r.source], c[source{cache: r.cache}], c[source{}]) >= r.step
	})
}

func TestAKeyIsServedFromItsLastSoundLookupUntilThatExpiresOrAnythingItReadChanges(t *testing.T) {
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) { mixLookupsAndChanges(t, seed) })
	}
}

func mixLookupsAndChanges(t *testing.T, seed uint64) {
	dice := rand.New(rand.NewPCG(seed, 0))
	ids := []string{"a", "b", "c"} // of keys and of tags
	r, _ := listed(t)
	config := waysOfCopying()[seed%3]
	config.Cache, config.Tags, config.MaxEntries, config.MaxBytes = "d", "#tag", 100, int64(seed%2)<<20
	copies, _ := NewCopies[string](r, config)

	changes := changeLog{}
	held := map[string]lookup{}
	var lookups [2]lookup // under way
	for step := 1; step <= 300; step++ {
		l := &lookups[dice.IntN(len(lookups))]
		switch roll := dice.IntN(40); {
		case l.key == "":
			l.key = pick(dice, ids...)
			l.Snapshot = copies.Snapshot(l.key)
			l.read = []reading{{source{"d", l.key}, step}}
		case roll < 12:
			tag := pick(dice, ids...)
			l.Tags = append(l.Tags, copies.TagSnapshot(tag))
			l.read = append(l.read, reading{source{"#tag", tag}, step})
		case roll < 27:
			l.Expires = r.link.Now() + pick(dice, -ms, 0, ms, 100*ms, time.Minute, time.Minute)
			l.Absent = dice.IntN(4) == 0
			l.Value = pick(dice, "", "the same", fmt.Sprint(step))
			l.Body = wire.NewBody(wire.Value, 0, []byte(l.Value))
			copies.Keep(l.key, l.Found)
			if changes.spares(*l) {
				held[l.key] = *l
			}
			*l = lookup{}
		case roll < 35:
			changed := source{pick(dice, "d", "#tag", "#tag", "c"), pick(dice, "a", "a", "b", "b", "c", "")}
			changes[changed] = step
			if keys := keysOf(changed.cache, changed.id); dice.IntN(2) == 0 {
				r.Forget(keys)
			} else {
				r.onAnnounce(message(first, int(r.applied.Sequence)+1, writerA, string(wire.NewChanged(keys))))
			}
		case roll == 35:
			changes[source{}] = step
			pick(dice, r.Void, func() { r.onListed(r.applied, r.Now(), 0) })()
			r.onListed(r.applied, lasting(time.Hour), 0)
		case roll == 36:
			r.counters.grow(pick(dice, copies.counters, copies.tagCounters), step)
		default:
			time.Sleep(pick(dice, ms, touchEvery))
		}

		for _, key := range ids {
			wantKind, want := wire.Empty, "untouched"
			if l, ok := held[key]; ok && changes.spares(l) && r.link.Now() < l.Expires {
				wantKind = wire.Absent
				if !l.Absent {
					wantKind, want = wire.Value, l.Value
				}
			}
			value := "untouched"
			if kind := copies.Serve(key, r.Now(), &value); kind != wantKind || value != want {
				t.Fatalf("seed %d, step %d, key %s: got %v and %q, want %v and %q", seed, step, key, kind, value, wantKind, want)
			}
		}
	}
}

func TestNoNumberOfChangesBringsACopyBack(t *testing.T) {
	r, _ := listed(t)
	copies := tagged(r)
	for name, counter := range map[string]func() *atomic.Uint32{
		"its key":   func() *atomic.Uint32 { return copies.counters.of(wire.HashOf("k")) },
		"its cache": func() *atomic.Uint32 { return &copies.counters.clears },
		"its tag":   func() *atomic.Uint32 { return copies.tagCounters.of(wire.HashOf("t")) },
		"all tags":  func() *atomic.Uint32 { return &copies.tagCounters.clears },
	} {
		for _, before := range []uint32{0, math.MaxUint16, math.MaxInt32, math.MaxUint32} {
			counter().Store(before)
			copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: []Snapshot{copies.TagSnapshot("t")}, Expires: time.Hour})
			expect.Same(t, fmt.Sprint("served with ", name, " at ", before), served(copies, "k"), true)
			for bit := range 32 {
				counter().Store(before + 1<<bit)
				expect.Same(t, fmt.Sprint("served after 2^", bit, " changes of ", name), served(copies, "k"), false)
			}
		}
	}

	keep(copies, "k")
	kept := *r.lease.Load()
	for bit := range 64 {
		r.lease.Store(&lease{generation: kept.generation + 1<<bit, until: kept.until})
		expect.Same(t, fmt.Sprint("served after 2^", bit, " leases"), served(copies, "k"), false)
	}
}

func TestEachKeyKeepsItsWholeCountThroughAnyGrowth(t *testing.T) {
	all := &allCounters{byCache: map[wire.Hash]*counters{}}
	c := all.acquire(1)
	dice := rand.New(rand.NewPCG(0, 0))
	counts := map[wire.Hash]uint32{1: 0, math.MaxUint32: 0}
	for range 300 {
		counts[wire.Hash(dice.Uint32()|1)] = 0
	}
	for _, copies := range []int{65, 64, 1000, 2000} {
		for key := range counts {
			c.of(key).Add(uint32(key))
		}
		for key := range counts {
			counts[key] = c.of(key).Load()
		}
		all.grow(c, copies)
		for key, count := range counts {
			expect.Same(t, "a count", c.of(key).Load(), count)
		}
	}
}

func TestEachOfManyTagsCanVoidACopyOrAnAbsence(t *testing.T) {
	r, _ := listed(t)
	copies := tagged(r)
	outdated := copies.TagSnapshot("t")
	r.Void()
	r.onListed(r.applied, lasting(time.Hour), 0)
	for _, size := range []int{1, 2, 5, 9, 17, 70, 300} {
		for _, position := range []int{0, size / 2, size - 1} {
			for _, absent := range []bool{false, true} {
				serves := func() bool { return copies.Serve("k", r.Now(), new(string)) != wire.Empty }
				lookUp := func(tag Snapshot) bool {
					tags := slices.Repeat([]Snapshot{copies.TagSnapshot("other")}, size)
					tags[position] = tag
					copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: tags, Expires: time.Hour, Absent: absent})
					return serves()
				}
				what := fmt.Sprint("tag ", position, " of ", size, ", absent: ", absent, ": served ")
				expect.Same(t, what+"at first", lookUp(copies.TagSnapshot("t")), true)
				r.Forget(keysOf("#tag", "t"))
				expect.Same(t, what+"after its change", serves(), false)
				expect.Same(t, what+"if it was read without a lease", lookUp(Snapshot{}), false)
				expect.Same(t, what+"if it was read under an earlier lease", lookUp(outdated), false)
			}
		}
	}
}

// A suspension moves only the wall clock on, and setting that back leaves only the monotonic one.
func TestEitherClockAloneEndsEverythingThatALeaseAllows(t *testing.T) {
	for clock, left := range map[string]Moment{"monotonic": {wall: time.Hour}, "wall": {Monotonic: time.Hour}} {
		onScriptedNetwork(t, func(n network, redis *scripted) {
			r := n.writer(self)
			copies := tagged(r)
			time.Sleep(ms)
			r.onListed(at(first, 7), lasting(time.Hour), 0)
			keep(copies, "k")
			copies.Keep("absent", Found[string]{Snapshot: copies.Snapshot("absent"), Expires: time.Hour, Absent: true})

			end := Moment{r.Now().Monotonic + left.Monotonic, r.Now().wall + left.wall}
			r.onListed(at(first, 7), end, 0)
			r.idleUntil.Store(&end)
			expect.Same(n, clock+": snapshots", []Snapshot{copies.Snapshot("k"), copies.TagSnapshot("t")}, []Snapshot{{}, {}})
			expect.Same(n, clock+": the tier", r.Serving(), errNoLease)
			redis.answer(refusal)
			expect.Same(n, clock+": a write is announced", r.Announce(n.Context(), keysOf("c")) != nil, true)
			for _, when := range []string{"now", "under the next lease"} {
				for _, key := range []string{"k", "absent"} {
					expect.Same(n, clock+": "+key+" "+when, copies.Serve(key, r.Now(), new(string)), wire.Empty)
				}
				r.onListed(at(first, 7), lasting(time.Hour), 0)
			}
		})
	}
}

func TestNeitherAKeyNorATagIsKeptFromTheFirstLease(t *testing.T) {
	r, _ := listed(t)
	copies := tagged(r)
	r.onListed(at(second, 0), lasting(time.Hour), time.Minute)
	expect.Same(t, "snapshots", []Snapshot{copies.Snapshot("k"), copies.TagSnapshot("t")}, []Snapshot{{}, {}})
}

// If two callers got the same one, each would see what the other does to it.
func TestEachHitGetsAValueThatIsMadeForIt(t *testing.T) {
	r, _ := listed(t)
	var made int
	number := func(from string) string {
		made++
		return fmt.Sprint(from, " ", made)
	}
	decode := func(payload string) (string, error) { return number(payload), nil }
	for _, c := range []struct {
		config Config[string]
		want   []string
	}{
		{Config[string]{Clone: number, Decode: decode}, []string{"v 1 2", "v 1 3", "v 1 4"}},
		{Config[string]{Clone: number, Flat: true}, []string{"v 1 2", "v 1 3", "v 1 4"}},
		{Config[string]{Decode: decode}, []string{"payload 1", "payload 2", "payload 3"}},
	} {
		made = 0
		c.config.Cache, c.config.MaxEntries = "d", 10
		copies, _ := NewCopies[string](r, c.config)
		body := wire.NewBody(wire.Value, 0, []byte("payload"))
		copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Expires: time.Hour, Value: "v", Body: body})
		got := make([]string, len(c.want))
		for i := range got {
			copies.Serve("k", r.Now().add(time.Duration(i)*touchEvery), &got[i])
		}
		expect.Same(t, "the values", got, c.want)
	}
}

func TestCachesShareTheCountersOfTheirTagsForAsLongAsAnyIsInUse(t *testing.T) {
	r, _ := listed(t)
	var caches []*Copies[string, string]
	for _, name := range []string{"d", "e", "dropped"} {
		copies, _ := NewCopies[string](r, Config[string]{Cache: name, Tags: "#tag", MaxEntries: 10, Flat: true})
		copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: []Snapshot{copies.TagSnapshot("t")}, Expires: time.Hour})
		if name != "dropped" {
			caches = append(caches, copies)
		}
	}
	cleanedUp := func() bool {
		r.counters.mu.Lock()
		defer r.counters.mu.Unlock()
		return caches[0].tagCounters.users <= len(caches)
	}
	for began := time.Now(); !cleanedUp(); runtime.GC() {
		if time.Since(began) > time.Minute {
			t.Fatal("a dropped cache still uses the counters")
		}
	}
	for _, want := range []bool{true, false} {
		for _, copies := range caches {
			expect.Same(t, "served", served(copies, "k"), want)
		}
		r.Forget(keysOf("#tag", "t"))
	}
}
