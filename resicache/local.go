package resicache

import (
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/resicache/resicache-go/resicache/internal/roster"
)

// touchEvery is how often the eviction policy hears of a copy's hits. Telling it
// of each is a third of a hit's cost, and says no more about a key that hot.
const touchEvery = 50 * time.Millisecond

// localTier holds copies of entries. Whether one may be served is for the roster
// to say; one that may not stays until it is replaced or evicted.
type localTier[K comparable, V any] struct {
	cache  *Cache[K, V]
	table  *roster.Table
	copies *otter.Cache[K, *localCopy[V]]
	clone  func(V) V // nil if values are flat, or must be decoded for each caller
}

type localCopy[V any] struct {
	ticket  roster.Ticket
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
	if t := reflect.TypeFor[K](); t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface {
		return nil, invalid("Options.LocalEntries: the local tier compares keys with ==, which for %v is not by content", t)
	}
	bounds := &otter.Options[K, *localCopy[V]]{MaximumSize: o.LocalEntries, Executor: func(run func()) { run() }}
	if o.LocalBytes > 0 {
		// No copy weighs less than its share, so the one bound keeps both.
		share := (o.LocalBytes + int64(o.LocalEntries) - 1) / int64(o.LocalEntries)
		share = min(share, math.MaxUint32)
		bounds.MaximumSize, bounds.MaximumWeight = 0, uint64(min(o.LocalBytes, share*int64(o.LocalEntries)))
		bounds.Weigher = func(_ K, held *localCopy[V]) uint32 { return uint32(max(share, int64(held.size))) }
	}
	copies, err := otter.New(bounds)
	if err != nil {
		return nil, invalid("Options.LocalEntries: %w", err)
	}
	l := &localTier[K, V]{cache: c, table: c.space.roster.Table(o.Name, o.LocalEntries), copies: copies, clone: o.Clone}
	if l.clone == nil && !c.values.Flat {
		l.clone = c.values.Clone
	}
	return l, nil
}

// serve answers the items that it has a valid copy of, and counts them.
func (l *localTier[K, V]) serve(items []item[K, V]) (served int) {
	now := l.cache.space.link.Now()
	for i := range items {
		it := &items[i]
		found, ok := l.copies.GetEntryQuietly(it.key)
		held := found.Value
		if !ok || now >= held.expires || !l.table.Valid(held.ticket, now) {
			continue
		}
		if now-time.Duration(held.touched.Load()) >= touchEvery {
			held.touched.Store(int64(now))
			l.copies.GetIfPresent(it.key)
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

// keep copies a hit, unless its key was announced since the lookup began.
func (l *localTier[K, V]) keep(it *item[K, V], body string, now, expires time.Duration) {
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
	l.copies.Set(it.key, held)
}
