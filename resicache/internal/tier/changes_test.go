package tier

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests take each kind of change to each state of a store and of its counters.

// kindsOfChange are for the caches that tagged makes.
func kindsOfChange() [][]wire.Key {
	var ids []string
	for i := range 1025 {
		ids = append(ids, fmt.Sprint(i))
	}
	return [][]wire.Key{
		keysOf("d", "k"),
		keysOf("#tag", "t"),
		keysOf("d"),
		keysOf("#tag"),
		slices.Concat(keysOf("d", "k"), keysOf("no copies", "k"), keysOf("#tag", "k"), keysOf("d"), keysOf("#tag", "t")),
		slices.Concat(keysOf("d", ids[:512]...), keysOf("#tag", ids[:512]...)),
		slices.Concat(keysOf("d", ids...), keysOf("#tag", "t")),
	}
}

// ledger has what each counter of some caches should stand at.
type ledger map[*atomic.Uint32]uint32

func (l ledger) add(all *allCounters, keys []wire.Key) {
	for cache, key := range wire.NewChanged(keys).All() {
		switch c := all.byCache[cache]; {
		case c == nil:
		case key == wire.WholeCache:
			l[&c.clears]++
		default:
			l[c.of(key)]++
		}
	}
}

func (l ledger) matches(caches ...*counters) bool {
	var moved, right int
	check := func(counter *atomic.Uint32) {
		if count := counter.Load(); count > 0 {
			moved++
			if count == l[counter] {
				right++
			}
		}
	}
	for _, c := range caches {
		check(&c.clears)
		byKey := *c.byKey.Load()
		for i := range byKey {
			check(&byKey[i])
		}
	}
	return moved == len(l) && right == len(l)
}

// A store that can keep no copy may still hold one, and a count that goes back could meet an old snapshot.
func TestEachChangeIsCountedWhateverStateTheStoreIsInAndNoCountGoesBack(t *testing.T) {
	for state, enter := range map[string]func(network, *scripted, *Roster){
		"serving":           func(network, *scripted, *Roster) {},
		"warming up again":  func(_ network, _ *scripted, r *Roster) { r.onListed(r.applied, lasting(time.Hour), time.Minute) },
		"past its lease":    func(_ network, _ *scripted, r *Roster) { r.onListed(r.applied, r.Now(), 0) },
		"holding an offer":  func(_ network, _ *scripted, r *Roster) { r.onListed(at(first, 1000), lasting(time.Hour), 0) },
		"on another roster": func(_ network, _ *scripted, r *Roster) { r.onListed(at(second, 0), lasting(time.Hour), 0) },
		"unsubscribed":      func(n network, _ *scripted, r *Roster) { n.breakSubscription(r, true) },
		"resigned":          func(_ network, _ *scripted, r *Roster) { r.Resign() },
		"after a failed heartbeat": func(_ network, redis *scripted, r *Roster) {
			redis.answer(refusal)
			r.heartbeat()
		},
		"staying off": func(_ network, redis *scripted, r *Roster) {
			r.onListed(at(first, 1000), lasting(time.Hour), 0)
			redis.answer(first + " 1000 1000 0")
			r.heartbeat()
		},
	} {
		onScriptedNetwork(t, func(n network, redis *scripted) {
			r := n.writer(self)
			copies := tagged(r)
			synctest.Wait()
			r.onListed(at(first, 7), lasting(time.Hour), 0)
			counts, earlier := ledger{}, slices.Concat(keysOf("d", "k"), keysOf("#tag", "t"))
			r.Forget(earlier)
			counts.add(r.counters, earlier)
			enter(n, redis, r)

			for kind, keys := range kindsOfChange() {
				for way, change := range waysOfChanging(n, redis, r) {
					redis.takeSent()
					change(keys)
					counts.add(r.counters, keys)
					if !counts.matches(copies.counters, copies.tagCounters) {
						n.Fatalf("%s: the counts are wrong after change %d by %s", state, kind, way)
					}
				}
			}
		})
	}
}

func waysOfChanging(n network, redis *scripted, r *Roster) map[string]func([]wire.Key) {
	announce := func(ctx context.Context, keys []wire.Key) {
		result := make(chan error, 1)
		go func() { result <- r.Announce(ctx, keys) }()
		if len(redis.takeSent()) > 0 {
			redis.answer(first + " 8 0")
		}
		if err := <-result; err != nil {
			expect.Is(n, "the announcement", err, ctx.Err())
		}
	}
	return map[string]func([]wire.Key){
		"Forget":   r.Forget,
		"Announce": func(keys []wire.Key) { announce(n.Context(), keys) },
		"a caller who has left": func(keys []wire.Key) {
			ctx, leave := context.WithCancel(n.Context())
			leave()
			announce(ctx, keys)
		},
		"another store": func(keys []wire.Key) {
			next := r.applied.Next()
			r.onAnnounce(message(next.Incarnation, int(next.Sequence), writerA, string(wire.NewChanged(keys))))
			ack := callOf(lua.Acknowledge, writerA, message(next.Incarnation, int(next.Sequence), self, ""))
			expect.Same(n, "sent", redis.takeSent(), []string{ack})
		},
	}
}

func TestAWriterWaitsAsLongForEachKindOfChange(t *testing.T) {
	onScriptedNetwork(t, func(n network, redis *scripted) {
		r := n.writer(self)
		for kind, keys := range kindsOfChange() {
			for reply, wait := range map[string]time.Duration{
				" 8 0 deafMemberX 30":                  30 * ms,
				" 8 40":                                40 * ms,
				" 8 -5 deafMemberX -5 deafMemberY 20":  20 * ms,
				" 8 20 deafMemberX 30 deafMemberY -10": 30 * ms,
			} {
				redis.answer(first + reply)
				took := expect.Timed(func() { expect.Same(n, "the announcement", r.Announce(n.Context(), keys), nil) })
				expect.Same(n, fmt.Sprint("the wait for change ", kind, " after", reply), took, wait)
				expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Announce, "", self, string(wire.NewChanged(keys)))})
			}
		}
	})
}

// neighbours returns ids that share a counter at first, and have one each once there are four times as many.
func neighbours() []string {
	ids := make([]string, 4)
	for i := 0; slices.Contains(ids, ""); i++ {
		id := fmt.Sprint(i)
		if place := int(wire.HashOf(id)>>1) % (len(ids) * minCounters); place%minCounters == 0 {
			ids[place/minCounters] = id
		}
	}
	return ids
}

func TestKeysAndTagsThatSharedACounterAreEachWatchedOnceTheyHaveTheirOwn(t *testing.T) {
	ids := neighbours()
	key, tags := ids[0], ids
	r, _ := listed(t)
	for _, size := range []int{1, 2, len(tags)} {
		for _, change := range slices.Concat(keysOf("d", key), keysOf("#tag", tags[:size]...)) {
			for growsAt := range 4 {
				copies := tagged(r)
				both := []*counters{copies.counters, copies.tagCounters}
				for _, c := range both {
					c.byKey.Store(new(make([]atomic.Uint32, minCounters)))
				}
				found := Found[string]{Expires: time.Hour}
				steps := []func(){
					func() {
						found.Snapshot = copies.Snapshot(key)
						for _, tag := range tags[:size] {
							found.Tags = append(found.Tags, copies.TagSnapshot(tag))
						}
					},
					func() { copies.Keep(key, found) },
					func() { expect.Same(t, "served at first", served(copies, key), true) },
					func() { r.Forget([]wire.Key{change}) },
				}
				steps = slices.Insert(steps, growsAt+1, func() {
					for _, c := range both {
						r.counters.grow(c, len(ids)*minCounters/countersPerCopy)
					}
				})
				for _, step := range steps {
					step()
				}
				what := fmt.Sprintf("served with %d tags, a growth after step %d and a change of %s %s", size, growsAt, change.Space.Name, change.ID)
				expect.Same(t, what, served(copies, key), false)
			}
		}
	}
}

// Hits take no lock, and would read a zero that may be their snapshot's.
func TestGrownCountersAreNotInUseBeforeTheOldCountsAreRead(t *testing.T) {
	all := &allCounters{byCache: map[wire.Hash]*counters{}}
	c := all.acquire(1)
	old := &[]atomic.Uint32{} // so the growth stops, with a panic, at the first count that it reads
	c.byKey.Store(old)
	defer func() {
		expect.Same(t, "the growth was stopped", recover() != nil, true)
		expect.Same(t, "the old counters are in use", c.byKey.Load() == old, true)
	}()
	all.grow(c, 1)
}

func TestAHotCopyOfAnySizeIsMadeAnewAndCheckedForEachHit(t *testing.T) {
	const hits = 300
	r, _ := listed(t)
	var made int
	remake := func(v string) string {
		made++
		return v
	}
	decode := func(payload string) (string, error) { return remake(payload), nil }
	for _, config := range []Config[string]{{Clone: remake}, {Clone: remake, Flat: true}, {Decode: decode}} {
		config.Cache, config.Tags, config.MaxEntries, config.MaxBytes = "d", "#tag", 10, 1<<30
		copies, _ := NewCopies[string](r, config)
		for _, size := range []int{0, 1, 1 << 20} {
			value := strings.Repeat("v", size)
			body := wire.NewBody(wire.Value, 0, []byte(value))
			for _, change := range kindsOfChange()[:4] {
				what := fmt.Sprint(size, " bytes and a change of ", change[0].Space.Name, " ", change[0].ID)
				found := Found[string]{Snapshot: copies.Snapshot("k"), Tags: []Snapshot{copies.TagSnapshot("t")}, Expires: time.Hour, Value: value, Body: body}
				made = 0
				copies.Keep("k", found)
				expect.Same(t, what+": the caller's value is cloned", made == 1, config.Clone != nil)
				made = 0
				now := r.Now()
				for range hits {
					copies.Serve("k", now, new(string))
				}
				expect.Same(t, what+": values made", made, hits)
				r.Forget(change)
				expect.Same(t, what+": the next hit", copies.Serve("k", now, new(string)), wire.Empty)
			}
		}
	}
}
