package flight

import "github.com/resicache/resicache-go/resicache/internal/wire"

// MostLeaders is how many leaders, or flights that load under a lease, a key has at once in a process.
// Each write removes the grant, so a key that is written often would start a load each time.
const MostLeaders = 3

// Step moves a flight on by one event.
func (t *Table[T]) Step(f *Flight[T], e Event) Action {
	switch f.state {
	case Acquire:
		return t.afterAcquire(f, e)
	case Waiting, Queued:
		t.afterSleep(f, e)
	case Load:
		t.afterLoad(f, e)
	case Fill:
		return t.afterFill(f, e)
	case Fenced, Release:
		t.land(f)
		if e.Kind == Abort {
			return GiveBack
		}
	}
	return None
}

func (t *Table[T]) afterAcquire(f *Flight[T], e Event) Action {
	switch e.Kind {
	case Granted:
		return t.afterGranted(f, e.Grant)
	case Value:
		t.land(f)
	case Busy, BusyInVain:
		t.afterBusy(f, e)
	case Marked, NotSent:
		t.doWithoutLease(f)
	case Failed:
		t.doWithoutLease(f)
		return GiveBack // the acquire may have run all the same
	default:
		t.land(f)
		return GiveBack
	}
	return None
}

func (t *Table[T]) afterGranted(f *Flight[T], grant wire.Grant) Action {
	if f.wanted() && t.tooManyLeaders(f) {
		t.doWithoutLease(f)
		return GiveBack
	}
	f.grant = grant
	f.holds = true
	if f.wanted() {
		f.state = Load
	} else {
		f.state = Release
	}
	return None
}

func (t *Table[T]) afterBusy(f *Flight[T], e Event) {
	// newLease is false when a flight that was waiting asks again, and meets the same lease.
	newLease := e.Grant != "" && e.Grant != f.grant
	switch {
	case f.private || t.NoSharing || !f.wanted():
		t.doWithoutLease(f)
	case e.Kind == BusyInVain && newLease && f.grant != "":
		// The load that it waited for stored nothing, and so may this one. If
		// instances took the lease in turn, the last would wait for all their loads.
		t.doWithoutLease(f)
	case newLease && t.hasTwin(f, e.Grant):
		t.rejoin(f, Sighting{Seen: e.Grant})
	case t.ProcessOnly && e.Grant != "" && !t.heldHere(f, e.Grant):
		t.loadBeside(f, e.Grant)
	default:
		f.grant = e.Grant
		f.state = Waiting
	}
}

// loadBeside loads while another process holds the grant. Callers that saw that grant may join.
func (t *Table[T]) loadBeside(f *Flight[T], grant wire.Grant) {
	if t.tooManyLeaders(f) {
		t.doWithoutLease(f)
		return
	}
	f.grant = grant
	f.state = Load
}

func (t *Table[T]) afterSleep(f *Flight[T], e Event) {
	switch {
	case !f.wanted() || e.Kind == Abort:
		t.land(f)
	case e.Kind == Wake && f.state == Queued:
		t.takeTurn(f, e.Now)
	case e.Kind == GiveUp && f.state == Waiting:
		t.doWithoutLease(f)
	case e.Kind == Wake:
		f.state = Acquire
	}
}

// afterLoad releases the grant on every way out but a fill, or others would wait for the lease to run out.
func (t *Table[T]) afterLoad(f *Flight[T], e Event) {
	// After a private flight's fill, its caller tells the local tiers. With the caller gone, nobody would.
	storable := e.Kind == LoaderReturns && (f.wanted() || !f.private)
	switch {
	case !f.holds:
		t.land(f)
	case storable:
		f.state = Fill
	default:
		f.inVain = f.wanted()
		f.state = Release
	}
}

// afterFill lands with the loaded answer even if it was not stored: by the join
// rule, each caller began before any write that has overtaken it returned.
func (t *Table[T]) afterFill(f *Flight[T], e Event) Action {
	switch e.Kind {
	case Done:
		t.land(f)
	case FillFenced:
		f.state = Fenced // a late copy of its acquire may have left a new lease
	default:
		t.land(f)
		return GiveBack
	}
	return None
}

// doWithoutLease has the flight's callers load with no grant, and so store nothing.
func (t *Table[T]) doWithoutLease(f *Flight[T]) {
	switch {
	case f.private || !f.wanted():
		t.land(f)
	case t.NoSharing:
		f.state = Load
	default:
		t.rejoin(f, Sighting{Unleased: true})
	}
}

// takeTurn lets one flight of a key load without a lease at a time. The next
// is queued, and open to all callers, because it begins only when its turn comes.
func (t *Table[T]) takeTurn(f *Flight[T], now Tick) {
	for other := range t.beside(f) {
		if !other.leased && other.state == Load {
			f.began = notYet
			f.state = Queued
			return
		}
	}
	f.began = now
	f.state = Load
}

func (t *Table[T]) land(f *Flight[T]) {
	f.state = Landed
	t.remove(f)
}

func (t *Table[T]) rejoin(f *Flight[T], learned Sighting) {
	f.state = Rejoin
	f.learned = learned
	t.remove(f)
}

// hasTwin reports whether another flight holds this grant or waits for it, so that f's callers can join that.
func (t *Table[T]) hasTwin(f *Flight[T], grant wire.Grant) bool {
	for other := range t.beside(f) {
		if other.mayJoin(Caller{Began: notYet, Seen: grant}) {
			return true
		}
	}
	return false
}

// heldHere reports whether a grant went to a flight of this process, which may not have heard so yet.
func (t *Table[T]) heldHere(f *Flight[T], grant wire.Grant) bool {
	for other := range t.beside(f) {
		if other.token == grant.Token() {
			return true
		}
	}
	return false
}

func (t *Table[T]) tooManyLeaders(f *Flight[T]) bool {
	leaders := 0
	for other := range t.beside(f) {
		if other.leased && other.state == Load {
			leaders++
		}
	}
	return !f.private && leaders >= MostLeaders
}
