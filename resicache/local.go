package resicache

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/resicache/resicache-go/resicache/internal/tier"
)

// touchEvery is how often the eviction policy hears of a copy's hits. Telling it
// of each is a third of a hit's cost, and says no more about a key that hot.
const touchEvery = 50 * time.Millisecond

// localTier holds copies of entries. Whether one may be served is for the roster
// to say; one that may not stays until it is replaced or evicted.
type localTier[K comparable, V any] struct {
	cache *Cache[K, V]
	table *tier.Table
	clone func(V) V // nil if values are flat, or must be decoded for each caller

	// Only one is set. A self-contained key finds its copy without being encoded.
	byKey *otter.Cache[K, *localCopy[V]]
	byID  *otter.Cache[string, *localCopy[V]]
}

type localCopy[V any] struct {
	ticket  tier.Ticket
	expires time.Duration
	touched atomic.Int64 // when the eviction policy last heard of it
	size    int
	err     error  // ErrNotFound for an absence
	body    string // set if the value must be decoded
	value   V
}

func (c *Cache[K, V]) newLocalTier() (*localTier[K, V], error) {
	o := &c.options
	if o.LocalEntries == 0 {
		return nil, nil
	}
	l := &localTier[K, V]{cache: c, table: c.space.roster.Table(o.Name, o.LocalEntries), clone: o.Clone}
	if l.clone == nil && !c.values.Flat {
		l.clone = c.values.Clone
	}
	var err error
	if c.keys.selfContained {
		l.byKey, err = newCopies[K, V](o.LocalEntries, o.LocalBytes)
	} else {
		l.byID, err = newCopies[string, V](o.LocalEntries, o.LocalBytes)
	}
	if err != nil {
		return nil, invalid("Options.LocalEntries: %w", err)
	}
	return l, nil
}

func newCopies[K comparable, V any](entries int, bytes int64) (*otter.Cache[K, *localCopy[V]], error) {
	bounds := &otter.Options[K, *localCopy[V]]{MaximumSize: entries, Executor: func(run func()) { run() }}
	if bytes > 0 {
		// No copy weighs less than its share, so the one bound keeps both.
		share := (bytes + int64(entries) - 1) / int64(entries)
		share = min(share, math.MaxUint32)
		bounds.MaximumSize, bounds.MaximumWeight = 0, uint64(min(bytes, share*int64(entries)))
		bounds.Weigher = func(_ K, held *localCopy[V]) uint32 { return uint32(max(share, int64(held.size))) }
	}
	return otter.New(bounds)
}

// serve answers the items that it has a valid copy of, and counts them.
func (l *localTier[K, V]) serve(items []item[K, V]) (served int) {
	moment := l.cache.space.roster.Now()
	now := moment.Monotonic
	for i := range items {
		it := &items[i]
		var held *localCopy[V]
		if l.byKey != nil {
			found, _ := l.byKey.GetEntryQuietly(it.key)
			held = found.Value
		} else {
			held = l.findByID(it)
		}
		if held == nil || now >= held.expires || !l.table.Valid(held.ticket, moment) {
			continue
		}
		if now-time.Duration(held.touched.Load()) >= touchEvery {
			held.touched.Store(int64(now))
			l.touch(it)
		}
		switch {
		case held.err != nil:
			it.err = held.err
		case held.body != "":
			value, err := l.cache.values.Decode(payloadOf(held.body))
			if err != nil {
				continue
			}
			it.value = value
		case l.clone != nil:
			it.value = l.clone(held.value)
		default:
			it.value = held.value
		}
		it.answered, it.outcome.Status, it.outcome.Local = true, Hit, true
		served++
	}
	return served
}

func (l *localTier[K, V]) findByID(it *item[K, V]) *localCopy[V] {
	if it.id == "" {
		it.id, _ = l.cache.encodeKey(it.key) // a bad key has no copy, and readRemote reports it
	}
	found, _ := l.byID.GetEntryQuietly(it.id)
	return found.Value
}

// touch tells the eviction policy of a hit.
func (l *localTier[K, V]) touch(it *item[K, V]) {
	if l.byKey != nil {
		l.byKey.GetIfPresent(it.key)
	} else {
		l.byID.GetIfPresent(it.id)
	}
}

// keep copies a hit, unless its key was announced since the lookup began.
func (l *localTier[K, V]) keep(it *item[K, V], body string, expires time.Duration) {
	now := l.cache.space.roster.Now()
	if !l.table.Valid(it.ticket, now) {
		return
	}
	held := &localCopy[V]{ticket: it.ticket, expires: expires, size: len(it.id) + len(body), err: it.err}
	switch {
	case it.err != nil:
	case l.clone != nil:
		held.value = l.clone(it.value)
	case l.cache.values.Flat:
		held.value = it.value
	default:
		held.body = body
	}
	if l.byKey == nil {
		l.byID.Set(it.id, held)
		return
	}
	if l.cache.space.digested(it.id) { // the tier holds the whole key, which is longer than its id
		text, _ := l.cache.keys.text(it.key)
		held.size = len(text) + len(body)
	}
	l.byKey.Set(it.key, held)
}
