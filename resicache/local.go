package resicache

import (
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// localTier answers items from the copies in package tier.
type localTier[K comparable, V any] struct {
	cache  *Cache[K, V]
	roster *tier.Roster

	// Only one is set. A self-contained key finds its copy without being encoded.
	byKey *tier.Copies[K, V]
	byID  *tier.Copies[string, V]
}

// newLocalTier returns nil if the options ask for none.
func (c *Cache[K, V]) newLocalTier() (*localTier[K, V], error) {
	if c.options.LocalEntries == 0 {
		return nil, nil
	}
	config := tier.Config[V]{
		Cache:      c.options.Name,
		MaxEntries: c.options.LocalEntries,
		MaxBytes:   c.options.LocalBytes,
		Clone:      c.options.Clone,
		Flat:       c.values.Flat,
		Decode:     c.values.Decode,
	}
	if c.tagged() {
		config.Tags = c.store.tags.Space.Name
	}
	if config.Clone == nil && !config.Flat {
		config.Clone = c.values.Clone
	}
	l := &localTier[K, V]{cache: c, roster: c.store.roster}
	var err error
	if c.keys.SelfContained {
		l.byKey, err = tier.NewCopies[K](l.roster, config)
	} else {
		l.byID, err = tier.NewCopies[string](l.roster, config)
	}
	if err != nil {
		return nil, errs.Invalid("Options.LocalEntries: %w", err)
	}
	return l, nil
}

// serve answers the items that have a valid copy, and counts them.
func (l *localTier[K, V]) serve(items []item[K, V]) (served int) {
	now := l.roster.Now()
	for i := range items {
		it := &items[i]
		var kind wire.Kind
		if l.byKey != nil {
			kind = l.byKey.Serve(it.key, now, &it.value)
		} else {
			l.identify(it)
			kind = l.byID.Serve(it.id, now, &it.value)
		}
		if kind == wire.Empty {
			continue
		}
		if kind == wire.Absent {
			it.err = ErrNotFound
		}
		it.answered = true
		it.outcome.Status = Hit
		it.outcome.Local = true
		served++
	}
	return served
}

// identify leaves a bad key without an id. It has no copy, and the read from Redis reports it.
func (l *localTier[K, V]) identify(it *item[K, V]) {
	if it.id == "" {
		it.id, _ = l.cache.keys.ID(it.key)
	}
}

// snapshot is taken before a lookup whose answer may be kept.
func (l *localTier[K, V]) snapshot(id string) tier.Snapshot {
	if l.byKey != nil {
		return l.byKey.Snapshot(id)
	}
	return l.byID.Snapshot(id)
}

// tagSnapshots returns what takes the snapshot of a tag, or nil if there is no tier.
func (l *localTier[K, V]) tagSnapshots() func(id string) tier.Snapshot {
	switch {
	case l == nil:
		return nil
	case l.byKey != nil:
		return l.byKey.TagSnapshot
	}
	return l.byID.TagSnapshot
}

// keep copies a hit, unless its key or a tag was announced since its snapshot.
func (l *localTier[K, V]) keep(it *item[K, V], e *wire.Entry, expires time.Duration, reading *tags.Reading) {
	found := tier.Found[V]{
		Snapshot: it.counters,
		Expires:  expires,
		KeySize:  len(it.id),
		Body:     e.Body,
		Absent:   it.err != nil,
		Value:    it.value,
	}
	if reading != nil {
		var tagsEnd time.Duration
		found.Tags, tagsEnd = reading.CopyTerms(e.Tags)
		found.Expires = min(expires, tagsEnd)
	}
	if l.byKey == nil {
		l.byID.Keep(it.id, found)
		return
	}
	if l.cache.keyOf(it.id).Digested() { // the tier holds the whole key, which is longer than its id
		found.KeySize = l.cache.keys.TextSize(it.key)
	}
	l.byKey.Keep(it.key, found)
}
