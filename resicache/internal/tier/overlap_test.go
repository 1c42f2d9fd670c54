package tier

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// These tests overlap steps that have no place to stop them at. They make one step long, so
// that the other nearly always falls within it. What they assert holds for any overlap, or none.

const overlaps = 6

// during calls again over and over, from before once begins until it has ended.
func during(once, again func()) {
	var running sync.WaitGroup
	var done atomic.Bool
	started := make(chan struct{})
	running.Go(func() {
		again()
		close(started)
		for !done.Load() {
			again()
		}
	})
	<-started
	once()
	done.Store(true)
	running.Wait()
}

func TestACopyThatIsVoidBeforeAndAfterAChangeIsNotServedDuringIt(t *testing.T) {
	lapse := func(r *Roster) { r.onListed(r.applied, r.Now(), 0) }
	renew := func(r *Roster) { r.onListed(r.applied, lasting(time.Hour), 0) }
	for name, c := range map[string]struct {
		tags           int
		before, change func(*Roster)
	}{
		"the renewal of a lease that has lapsed": {20_000, lapse, renew},
		"the growth of its counters": {
			0,
			func(r *Roster) { r.Forget(keysOf("d", "k")) },
			func(r *Roster) { r.counters.grow(r.counters.acquire(wire.HashOf("d")), 1<<12) },
		},
	} {
		for range overlaps {
			r, _ := listed(t)
			copies := tagged(r)
			tags := slices.Repeat([]Snapshot{copies.TagSnapshot("t")}, c.tags)
			copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Tags: tags, Expires: time.Hour})
			c.before(r)
			everServed := false
			during(func() { c.change(r) }, func() { everServed = everServed || served(copies, "k") })
			expect.Same(t, "served during "+name, everServed, false)
		}
	}
}

func TestNoChangeIsLostWhileTheCountersGrow(t *testing.T) {
	for round := range overlaps {
		id := fmt.Sprint(round)
		changed := wire.NewChanged(keysOf("c", id))
		all := &allCounters{byCache: map[wire.Hash]*counters{}}
		c := all.acquire(wire.HashOf("c"))
		var changes uint32
		during(func() { all.grow(c, 1<<12) }, func() {
			all.count(changed)
			changes++
		})
		expect.Same(t, "the count", c.of(wire.HashOf(id)).Load(), changes)
	}
}
