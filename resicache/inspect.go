package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Inspection is what [Cache.Inspect] found. It holds the key and its tags, but never the value.
type Inspection struct {
	RedisKey string
	State    EntryState
	// Hit says that a read would be answered from the local copy or from the entry.
	Hit bool
	// Miss is why the entry would not answer a read, and so why it is [EntryUnusable].
	Miss Miss

	Size       int             // of the entry, in bytes
	Age        time.Duration   // of a value, an absence or a lease
	Left       time.Duration   // of the TTL of a value or an absence; negative while [EarlyLogical] serves it stale
	Refreshing bool            // someone is reloading the value, or backing off after a failure
	Writers    []time.Duration // of a mark: how long each writer's lasts, unless it is renewed
	Shapes     []Shape
	Tags       []TagCheck // those that this cache's shape lists, and then any others that the key gives

	Local bool // this store's local tier has a valid copy
	Owed  bool // an invalidation of the key is in this store's backlog
}

// EntryState is what Redis holds for a key or a tag.
type EntryState uint8

// The states.
const (
	EntryEmpty    EntryState = iota
	EntryValue               // a value, or a tag's version
	EntryAbsent              // a cached [ErrNotFound]
	EntryLeased              // someone is loading
	EntryMarked              // someone is writing
	EntryUnusable            // the next load replaces it
)

func (s EntryState) String() string {
	return label(s, "empty", "value", "absent", "leased", "marked", "unusable")
}

// Shape is an entry's answer for one value type and codec, with tags or without. During a deploy there may be two.
type Shape struct {
	Fingerprint uint64 // of the type and the codec
	Size        int    // of the encoded value, in bytes
	Own         bool   // it is this cache's
	Absent      bool
	Damaged     bool
	Tagged      bool // its cache has [Options.Tags]
	Tags        []TagCheck
}

// Inspect tells what the cache has for a key, and what a read would make of it. It writes and
// loads nothing, keeps no local copy, and is not counted or observed. If Redis fails, it returns
// RedisKey, Local and Owed with the error.
func (c *Cache[K, V]) Inspect(ctx context.Context, key K) (Inspection, error) {
	if c.store.closed() {
		return Inspection{}, ErrClosed
	}
	it := item[K, V]{key: key}
	if err := c.identify(&it); err != nil {
		return Inspection{}, err
	}
	known := Inspection{
		RedisKey: it.id,
		Local:    c.local != nil && c.local.serve([]item[K, V]{it}) == 1,
		Owed:     c.store.writer.AnythingIsOwed(c.keyOf(it.id)),
	}
	f := found{reply: c.store.link.Do(ctx, wire.Lookup(it.id, 0))}
	if f.reply.Err != nil {
		return known, f.reply.Err
	}
	in := known
	if err := c.inspectEntry(ctx, &in, &it, &f); err != nil {
		return known, err
	}
	return in, nil
}

func (c *Cache[K, V]) inspectEntry(ctx context.Context, in *Inspection, it *item[K, V], f *found) error {
	now := c.store.link.Now()
	c.parse(f, now)
	redisNow := f.reply.View.Clock(now)
	described := c.reader.Describe(f.reply.Text, &f.entry, redisNow)
	in.Size = len(f.reply.Text)
	in.Writers = timesUntil(described.Writers, redisNow)
	if described.Began != 0 {
		in.Age = max(redisNow-described.Began, 0)
	}
	if described.Shapes != nil {
		in.Left = f.entry.Expires - redisNow
		in.Refreshing = f.entry.RefreshFrom > redisNow
	}

	reading, err := c.store.readTags(ctx, it.keyTags, described.Shapes)
	if err != nil {
		return err
	}
	in.Tags = tagChecks(reading, it.keyTags, f.entry.Tags)
	for _, s := range described.Shapes {
		in.Shapes = append(in.Shapes, Shape{
			Fingerprint: s.Fingerprint, Size: s.PayloadSize, Own: s.Readable, Absent: s.Kind == wire.Absent,
			Damaged: s.Damaged, Tagged: s.Tagged, Tags: tagChecks(reading, nil, s.Tags),
		})
	}

	var tagIsOwed error // any other failure has been returned
	f.tags, tagIsOwed = reading.Judge(it.keyTags, f.entry.Tags)
	c.takeEntry(it, f)
	in.Miss = it.outcome.Miss
	in.State = stateOf(f, in.Miss)
	if tagIsOwed != nil || c.store.writer.EntryIsOwed(c.keyOf(it.id)) {
		in.Miss = MissBypassed
	}
	in.Hit = in.Local || in.Miss == NoMiss
	return nil
}

// stateOf takes a value whose tags are outdated for a value all the same: its Tags say which they are.
func stateOf(f *found, miss Miss) EntryState {
	if miss == MissFailover || miss == MissCorrupt {
		return EntryUnusable
	}
	switch f.entry.Kind {
	case wire.Empty:
		return EntryEmpty
	case wire.Value:
		return EntryValue
	case wire.Absent:
		return EntryAbsent
	case wire.Leased:
		return EntryLeased
	case wire.Marked:
		return EntryMarked
	}
	return EntryUnusable
}

func timesUntil(deadlines []time.Duration, now time.Duration) (times []time.Duration) {
	for _, deadline := range deadlines {
		times = append(times, deadline-now)
	}
	return times
}
