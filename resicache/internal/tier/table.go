package tier

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/resicache/internal/link"
)

const (
	changeSize = 8 // the hash of a cache's name, and of a key or wholeCache
	wholeCache = 0

	countersPerEntry = 16
	maxCounters      = 1 << 22
)

// Table counts one cache's announcements by key hash. A copy is valid while its
// counter stands where it stood before the lookup: so one increment removes a
// copy and voids the lookups in flight. Keys that share a counter cost each
// other a Redis read.
type Table struct {
	roster   *Roster
	clears   atomic.Uint32
	counters []atomic.Uint32
}

// Ticket is the state of a key's counters when its lookup began.
type Ticket struct {
	era           uint64
	index         uint32
	count, clears uint32
}

func hash(text string) uint32 { return uint32(xxhash.Sum64String(text)>>32) | 1 }

// Table makes the store a member, and returns the table of a cache.
func (r *Roster) Table(cache string, entries int) *Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tables == nil {
		r.tables = map[uint32]*Table{}
		r.link.Listen("changes", link.Listener{Message: r.onAnnounce, Broken: r.Void})
	}
	if r.tables[hash(cache)] == nil {
		size := min(max(entries, 256), maxCounters/countersPerEntry) * countersPerEntry
		r.tables[hash(cache)] = &Table{roster: r, counters: make([]atomic.Uint32, 1<<bits.Len(uint(size-1)))}
	}
	return r.tables[hash(cache)]
}

func (t *Table) index(keyHash uint32) uint32 { return keyHash >> 1 & uint32(len(t.counters)-1) }

// Ticket is taken before a lookup. It is never valid unless copies may be kept now.
func (t *Table) Ticket(key string) Ticket {
	l := t.roster.lease.Load()
	if !l.keepsCopies(t.roster.Now()) {
		return Ticket{}
	}
	index := t.index(hash(key))
	return Ticket{era: l.era, index: index, count: t.counters[index].Load(), clears: t.clears.Load()}
}

// Valid reports whether a copy with this ticket may be served. The caller reads
// now after its own call began.
func (t *Table) Valid(ticket Ticket, now Moment) bool {
	l := t.roster.lease.Load()
	return now.before(l.until) && ticket.era == l.era &&
		ticket.count == t.counters[ticket.index].Load() && ticket.clears == t.clears.Load()
}

// apply needs r.mu.
func (r *Roster) apply(changes string) {
	for ; len(changes) >= changeSize; changes = changes[changeSize:] {
		change := binary.BigEndian.Uint64([]byte(changes[:changeSize]))
		switch table := r.tables[uint32(change>>32)]; {
		case table == nil:
		case uint32(change) == wholeCache:
			table.clears.Add(1)
		default:
			table.counters[table.index(uint32(change))].Add(1)
		}
	}
}
