package system

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"testing/synctest"
	"time"
)

// loop runs the root goroutine's events in the order of their times.
type loop struct {
	events []event // the next one last
	woken  chan struct{}

	mu    sync.Mutex
	inbox []posted
}

type event struct {
	at  time.Time
	act func()
}

// posted is what another goroutine wants done now. Its rank and name order those
// of one instant, so that the order does not depend on Go's scheduler.
type posted struct {
	rank rank
	name string
	act  func()
}

type rank int

const (
	loadEnded rank = iota // before the load that takes its slot
	userCodeCalled
	callReturned
	dialed
	requestSent
)

// after has act run when d has passed.
func (l *loop) after(d time.Duration, act func()) { l.at(time.Now().Add(d), act) }

func (l *loop) at(t time.Time, act func()) {
	place := sort.Search(len(l.events), func(i int) bool { return !l.events[i].at.After(t) })
	l.events = slices.Insert(l.events, place, event{t, act})
}

// post may be called by any goroutine.
func (l *loop) post(rank rank, name string, act func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox = append(l.inbox, posted{rank, name, act})
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// runPosted reports whether there was anything to run.
func (l *loop) runPosted() bool {
	l.mu.Lock()
	all := l.inbox
	l.inbox = nil
	select {
	case <-l.woken:
	default:
	}
	l.mu.Unlock()
	slices.SortStableFunc(all, func(a, b posted) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.name, b.name)) })
	for _, p := range all {
		p.act()
	}
	return len(all) > 0
}

// runNext reports whether an event was due.
func (l *loop) runNext() bool {
	last := len(l.events) - 1
	if last < 0 || l.events[last].at.After(time.Now()) {
		return false
	}
	next := l.events[last]
	l.events = l.events[:last]
	next.act()
	return true
}

// pass moves time on.
func (l *loop) pass(d time.Duration) { l.passUntil(d, func() bool { return false }) }

// passUntil is pass that stops early, and reports whether it did.
func (l *loop) passUntil(limit time.Duration, done func() bool) bool {
	end := time.Now().Add(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		synctest.Wait()
		if l.runPosted() || l.runNext() {
			continue
		}
		if finished := done(); finished || !time.Now().Before(end) {
			return finished
		}
		wait := time.Until(end)
		if len(l.events) > 0 {
			wait = min(wait, time.Until(l.events[len(l.events)-1].at))
		}
		timer.Reset(wait)
		select {
		case <-l.woken:
		case <-timer.C:
		}
	}
}
