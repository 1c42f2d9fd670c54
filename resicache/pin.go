package resicache

import (
	"cmp"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/tags"
)

// pins reports whether loads have any tags to pin: the values' own, or those of their slots.
func (c *Cache[K, V]) pins() bool { return c.tagged() || c.store.options.ReplicaLag > 0 }

// tagLife is how long a tag must last for a value with this TTL, or with the cache's own.
func (c *Cache[K, V]) tagLife(ttl time.Duration) time.Duration {
	return max(ttl, c.options.TTL, c.options.NotFoundTTL) + c.early.StaleFor + c.options.LoadTimeout
}

// pinKeyTags comes between the grant and the load. Any write from here on either
// removes the grant or outdates a version that the value will list.
func (g *group[K, V]) pinKeyTags(items []*item[K, V]) {
	c, all := g.cache, g.cache.store.tags
	lagging := c.store.options.ReplicaLag > 0
	pins := all.NewPins()
	for _, it := range items {
		if !it.granted {
			continue
		}
		if lagging {
			pins.Want(all.SlotOf(it.id), all.Slots.TagLife)
		}
		for _, name := range it.keyTags {
			pins.Want(all.Space.Key(name), c.tagLife(0))
		}
	}
	g.send(pins)

	for _, it := range items {
		if !it.granted {
			it.unlisted = ErrFenced
			continue
		}
		if lagging {
			it.written = pins.Of(all.SlotOf(it.id)).Written
		}
		for _, name := range it.keyTags {
			it.list(name, pins.Of(all.Space.Key(name)))
		}
	}
}

// send does not let a Redis that hangs cost callers their answer. Without its pins, a value is only not stored.
func (g *group[K, V]) send(pins *tags.Pins) {
	redisWait, cancel := g.cache.halfOf(g.detached, g.deadline.TimeLeft())
	defer cancel()
	pins.Send(redisWait)
}

func (it *item[K, V]) list(name string, pin tags.Pin) {
	it.written = max(it.written, pin.Written)
	it.unlisted = cmp.Or(it.unlisted, pin.Err)
	if pin.Err == nil {
		it.listed = it.listed.With(name, pin.Version)
	}
}

// replicaWillDo reports whether every replica surely has the last write of each item, at a time.
func (c *Cache[K, V]) replicaWillDo(at time.Duration, items ...*item[K, V]) bool {
	lag := c.store.options.ReplicaLag
	return lag > 0 && !slices.ContainsFunc(items, func(it *item[K, V]) bool { return !it.granted || it.written+lag >= at })
}

// pinNamedTags pins the tags that a loader has named, and those of the keys again if it chose a longer TTL.
func (g *group[K, V]) pinNamedTags(l *load[K, V]) *tags.Pins {
	c, all := g.cache, g.cache.store.tags
	var longest time.Duration
	for _, r := range l.rows {
		longest = max(longest, r.chosen.ttl)
	}
	life := c.tagLife(longest)
	outlivesKeyTags := life > c.tagLife(0)
	pins := all.NewPins()
	for i, it := range l.items {
		if !it.granted {
			continue
		}
		for _, name := range slices.Concat(it.keyTags, l.rows[i].chosen.tags) {
			if outlivesKeyTags || !slices.Contains(it.keyTags, name) {
				pins.Want(all.Space.Key(name), life)
			}
		}
	}
	g.send(pins)
	return pins
}

// listNamedTags adds the loader's tags to an item's list. One that is not older than
// the load may stand for a write that the load has missed, so the value is not stored.
func (l *load[K, V]) listNamedTags(it *item[K, V], named []string, pins *tags.Pins) error {
	all, err := tags.Add(slices.Clip(it.keyTags), named...)
	if err != nil || !it.granted {
		return err
	}
	for _, name := range all[len(it.keyTags):] {
		pin := pins.Of(l.cache.store.tags.Space.Key(name))
		if !pin.OlderThan(l.began) {
			pin.Err = cmp.Or(pin.Err, ErrFenced)
		}
		it.list(name, pin)
	}
	return nil
}
