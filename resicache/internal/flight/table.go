package flight

import (
	"iter"
	"math"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// notYet is when a queued flight begins: after any caller.
const notYet Tick = math.MaxUint64

// Table is the flights of one cache in one process. A key has several when
// callers could not join an older one. The zero value is ready for use.
type Table[T any] struct {
	// NoSharing has every caller load for itself, and never wait.
	NoSharing bool
	// ProcessOnly has no flight wait for a lease that another process holds.
	ProcessOnly bool

	newest map[string]*Flight[T] // by id
}

// Caller is a call that has missed.
type Caller struct {
	Began Tick // the latest tick before its lookup, however many flights it has been on since
	Sighting
}

// Sighting is what a caller has learned of the entry since it began.
type Sighting struct {
	Seen     wire.Grant // of the lease that was in the entry, if any
	Unleased bool       // no lease is to be had: the entry is marked, Redis is down, or waiting was no use
}

// mayJoin is the join rule. Were a caller to join just any flight, this could happen:
// the flight reads the origin, a write commits and returns, the caller begins,
// joins, and gets the old value. There are two ways to know that no write came between.
func (f *Flight[T]) mayJoin(c Caller) bool {
	if !f.wanted() { // its load is being cancelled
		return false
	}
	// A caller that can have no lease must not wait for one, and one that can should get its answer stored.
	wantsLease := !c.Unleased
	if wantsLease != f.leased {
		return false
	}
	// The flight began after the caller, so all that it reads is recent enough.
	beganLater := f.BeganAfter(c.Began)
	// The caller found the flight's grant still in the entry, and any write of the key would have
	// removed it. A write of a tag does not, so the driver has such a caller check the answer's tags.
	sameGrant := c.Seen != "" && c.Seen == f.grant
	return beganLater || sameGrant
}

// Join adds a caller to the newest flight of a key that it may join. It returns nil if there is none.
func (t *Table[T]) Join(id string, c Caller) *Flight[T] {
	for f := t.newest[id]; f != nil; f = f.older {
		if f.mayJoin(c) {
			f.members++
			return f
		}
	}
	return nil
}

// Start begins a flight for a caller that could join none. now is a new tick.
func (t *Table[T]) Start(id, token string, c Caller, now Tick) *Flight[T] {
	f := &Flight[T]{id: id, token: token, leased: !c.Unleased, members: 1, began: now, state: Acquire}
	if c.Unleased {
		t.takeTurn(f, now)
	}
	if !t.NoSharing {
		t.add(f)
	}
	return f
}

// beside lists the other flights of the same key.
func (t *Table[T]) beside(f *Flight[T]) iter.Seq[*Flight[T]] {
	return func(yield func(*Flight[T]) bool) {
		for other := t.newest[f.id]; other != nil; other = other.older {
			if other != f && !yield(other) {
				return
			}
		}
	}
}

func (t *Table[T]) add(f *Flight[T]) {
	if t.newest == nil {
		t.newest = map[string]*Flight[T]{}
	}
	f.older = t.newest[f.id]
	t.newest[f.id] = f
}

// remove takes out this flight alone: its key may have a newer one.
func (t *Table[T]) remove(f *Flight[T]) {
	switch {
	case t.newest[f.id] != f:
		for newer := range t.beside(f) {
			if newer.older == f {
				newer.older = f.older
			}
		}
	case f.older != nil:
		t.newest[f.id] = f.older
	default:
		delete(t.newest, f.id)
	}
}
