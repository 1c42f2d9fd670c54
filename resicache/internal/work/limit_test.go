package work

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
)

const ms = time.Millisecond

func TestCacheLeavesSlotsFreeForOthers(t *testing.T) {
	for _, row := range []struct {
		slots, caches, heldByOthers int
		sinceLastLoad               time.Duration // which took a second
		mayHold                     int
	}{
		{slots: 18, caches: 1, sinceLastLoad: 3 * time.Second, mayHold: 18},
		{slots: 1, caches: 2, mayHold: 1},
		{slots: 18, caches: 2, mayHold: 16},
		{slots: 19, caches: 2, mayHold: 17},
		{slots: 18, caches: 2, sinceLastLoad: 2 * time.Second, mayHold: 16},
		{slots: 18, caches: 2, sinceLastLoad: 2*time.Second + 1, mayHold: 9},
		{slots: 18, caches: 2, heldByOthers: 17, mayHold: 1},
		{slots: 18, caches: 2, heldByOthers: 15, mayHold: 2},
		{slots: 18, caches: 2, heldByOthers: 18, mayHold: 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := NewLimit(row.slots, 1)
			var s *Share
			for range row.caches {
				s = limit.NewShare()
			}
			limit.held = row.heldByOthers
			s.learn(time.Second)
			time.Sleep(row.sinceLastLoad)
			for s.mayTake() && s.held <= row.slots {
				limit.hold(s)
			}
			want(t, fmt.Sprintf("slots held with %+v", row), s.held, row.mayHold)
		})
	}
}

func TestTypicalTimeFollowsLoadsAndIsForgottenWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLimit(2, 1).NewShare()
		for _, row := range []struct{ took, typical time.Duration }{{16 * ms, 16 * ms}, {8 * ms, 15 * ms}, {time.Minute, 15*ms + 46*ms/8}} {
			l := start(t, s)
			time.Sleep(row.took)
			l.Finish()
			want(t, "typical load", s.typical, row.typical)
		}
		time.Sleep(10 * time.Second)
		running := start(t, s)
		time.Sleep(time.Nanosecond)
		start(t, s).abandon().Finish()
		running.abandon().Finish()
		want(t, "typical load of a cache that was never idle for long", s.typical, 15*ms+46*ms/8)
		start(t, s)
		want(t, "typical load after a pause", s.typical, 0)
	})
}

// busy returns a cache that holds every slot, and one of its loads.
func busy(t *testing.T, slots int, typical time.Duration) (*Share, *load) {
	s := NewLimit(slots, 64).NewShare()
	s.learn(typical)
	var last *load
	for range slots {
		last = start(t, s)
	}
	return s, last.abandon() // so that it teaches nothing
}

func TestQueuedLoadIsRefusedOnceItCannotFinishInTime(t *testing.T) {
	for _, row := range []struct {
		typical, limit, waits time.Duration
		err                   error
	}{
		{800 * ms, 2000 * ms, 1100 * ms, errTooLate},
		{800 * ms, 500 * ms, standing, errTooLate},
		{800 * ms, 60 * ms, 30 * ms, errTooLate},
		{0, 60 * ms, 60 * ms, context.DeadlineExceeded},
	} {
		for name, company := range companies {
			t.Run(fmt.Sprint(row.limit, " ", name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s, _ := busy(t, 1, row.typical)
					l := newLoad(t.Context(), s, row.limit)
					company(t, l)
					want(t, "wait", expect.Timed(func() { want(t, "Start", l.Start(), row.err) }), row.waits)
				})
			})
		}
	}
}

// companies set the scene for a load that is about to queue.
var companies = map[string]func(*testing.T, *load){
	"alone":                func(*testing.T, *load) {},
	"behind a patient one": func(t *testing.T, l *load) { begin(t, l.share, time.Hour) },
	"behind another cache": func(t *testing.T, l *load) { begin(t, l.share.limit.NewShare(), time.Hour) },
	"between patient ones": func(t *testing.T, l *load) {
		begin(t, l.share, time.Hour)
		last := newLoad(t.Context(), l.share, time.Hour)
		time.AfterFunc(ms, func() { last.started <- last.Start() })
	},
	"behind a loader that is back": func(t *testing.T, l *load) {
		back := newLoad(t.Context(), l.share, time.Hour)
		back.Pause()
		go back.Resume()
		synctest.Wait()
	},
	"as a batch": func(_ *testing.T, l *load) { l.ids = []string{"a", "b"} },
	"nested": func(t *testing.T, l *load) {
		l.parent, l.depth = newLoad(t.Context(), l.share, time.Hour).Scope, 1
	},
}

// A load takes 800 ms, and needs 900 to start. Two slots work off two loads before the last in another 800.
func TestFreedSlotGoesToTheOldestLoadUnlessTimeIsShort(t *testing.T) {
	for name, row := range map[string]struct {
		oldest, newest time.Duration // their limits; the slot is freed after a second
		first          int
	}{
		"there is time":                    {2001 * ms, 2700 * ms, 0},
		"the oldest is at half time":       {2000 * ms, time.Hour, 2},
		"the newest could not wait to end": {time.Hour, 2699 * ms, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, running := busy(t, 2, 800*ms)
				queued := []*load{begin(t, s, row.oldest), begin(t, s, time.Hour), begin(t, s, row.newest)}
				time.Sleep(time.Second)
				running.Finish()
				for i, l := range queued {
					want(t, fmt.Sprint("load ", i, " waits"), l.waits(), i != row.first)
				}
				want(t, "Start", <-queued[row.first].started, nil)
			})
		})
	}
}

func TestOverbookedQueueLosesItsOldestLoads(t *testing.T) {
	for name, row := range map[string]struct {
		typical, waited, oldest, newest time.Duration
		refused                         int
	}{
		"too long in either order": {800 * ms, standing, 2000 * ms, 2000 * ms, 3},
		"only a burst":             {800 * ms, standing - 1, 2000 * ms, 2000 * ms, 0},
		"the oldest have time":     {800 * ms, standing, time.Hour, 2000 * ms, 0},
		"the newest has time":      {800 * ms, standing, 2000 * ms, time.Hour, 0},
		"nothing is known":         {0, standing, 2000 * ms, 2000 * ms, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _ := busy(t, 1, row.typical)
				var queued []*load
				for range 4 {
					queued = append(queued, begin(t, s, row.oldest))
				}
				time.Sleep(row.waited)
				queued = append(queued, begin(t, s, row.newest))
				for i, l := range queued {
					want(t, fmt.Sprint("load ", i, " waits"), l.waits(), i >= row.refused)
				}
				for _, l := range queued[:row.refused] {
					want(t, "Start", <-l.started, errTooLate)
				}
			})
		})
	}
}

func TestFullQueueIsSharedEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(1, 6)
		few, many, late := limit.NewShare(), limit.NewShare(), limit.NewShare()
		start(t, many)
		ofFew := begin(t, few, time.Hour)
		var ofMany []*load
		for range 5 {
			ofMany = append(ofMany, begin(t, many, time.Hour))
		}
		want(t, "Start", <-begin(t, many, time.Hour).started, limit.errFull)
		for i := range 2 {
			want(t, "the late cache's load waits", begin(t, late, time.Hour).waits(), true)
			want(t, "Start of the oldest of the longest queue", <-ofMany[i].started, limit.errFull)
		}
		want(t, "Start", <-begin(t, late, time.Hour).started, limit.errFull)
		want(t, "the others wait", ofFew.waits() && ofMany[2].waits(), true)
	})
}

func TestCachesThatHoldAsManySlotsAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := NewLimit(1, 6)
		running := start(t, limit.NewShare())
		first, second := begin(t, limit.NewShare(), time.Hour), begin(t, limit.NewShare(), time.Hour)
		running.Finish()
		want(t, "who waits", [2]bool{first.waits(), second.waits()}, [2]bool{false, true})
	})
}

// A request's timer may fire just as it gets its slot.
func TestLoadThatHasItsSlotIsNotRefusedAfterAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, running := busy(t, 1, 800*ms)
		r, err := s.limit.takeOrQueue(newLoad(t.Context(), s, 500*ms).Scope)
		want(t, "error", err, nil)
		running.Finish()
		want(t, "answer", <-r.answer, nil)
		time.Sleep(standing)
		want(t, "time left to wait", s.limit.refuseIfLate(r), 0)
		want(t, "further answers", len(r.answer), 0)
	})
}
