package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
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

// TagCheck says whether a tag still vouches for a value.
type TagCheck struct {
	Name  string
	State TagState
}

// TagState is the result of a [TagCheck]. A hit needs every tag to be current.
type TagState uint8

// The states.
const (
	TagCurrent  TagState = iota
	TagOutdated          // it was invalidated, evicted or lost in a failover since the value was loaded
	TagMarked            // someone is writing it
	TagUnlisted          // the key gives it, but no value of this cache lists it
	TagOwed              // its invalidation is in this store's backlog
)

func (s TagState) String() string {
	return label(s, "current", "outdated", "marked", "unlisted", "owed")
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

	checker := tagChecker{tags: c.store.tags, reading: c.store.tags.NewReading(0, nil)}
	checker.read(ctx, it.keyTags, described.Shapes)
	in.Tags = checker.checkAll(it.keyTags, f.entry.Tags)
	for _, s := range described.Shapes {
		in.Shapes = append(in.Shapes, Shape{
			Fingerprint: s.Fingerprint, Size: s.PayloadSize, Own: s.Readable, Absent: s.Kind == wire.Absent,
			Damaged: s.Damaged, Tagged: s.Tagged, Tags: checker.checkAll(nil, s.Tags),
		})
	}
	if checker.err != nil {
		return checker.err
	}

	var tagIsOwed error // any other failure has been returned
	f.tags, tagIsOwed = checker.reading.Judge(it.keyTags, f.entry.Tags)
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

// tagChecker has the read path judge one tag at a time.
type tagChecker struct {
	tags    *tags.Tags
	reading *tags.Reading
	err     error // why a tag could not be read
}

func (t *tagChecker) read(ctx context.Context, ofKey []string, shapes []wire.Shape) {
	t.reading.Want(ofKey...)
	for _, shape := range shapes {
		t.reading.WantListed(shape.Tags)
	}
	t.reading.Read(ctx)
}

func (t *tagChecker) checkAll(ofKey []string, list wire.TagList) (checks []TagCheck) {
	for name, version := range list.All() {
		checks = append(checks, TagCheck{name, t.check(name, wire.TagList("").With(name, version))})
	}
	for _, name := range ofKey {
		if !list.Has(name) {
			checks = append(checks, TagCheck{name, t.check(name, "")})
		}
	}
	return checks
}

// check takes a list that has the tag alone, or is empty.
func (t *tagChecker) check(name string, list wire.TagList) TagState {
	verdict, err := t.reading.Judge([]string{name}, list)
	switch {
	case err != nil && t.tags.Owed(t.tags.Space.Key(name)):
		return TagOwed
	case err != nil:
		t.err = err
	case verdict == tags.Current:
		return TagCurrent
	case verdict == tags.Marked:
		return TagMarked
	case list == "":
		return TagUnlisted
	}
	return TagOutdated
}

// TagInspection is what [Store.InspectTag] found.
type TagInspection struct {
	RedisKey string
	// State is [EntryValue] if the tag has a version. In any other state, every value that lists it is a miss.
	State   EntryState
	Age     time.Duration   // of the version: the tag has not been invalidated for this long
	Writers []time.Duration // as in [Inspection]
	Owed    bool            // an invalidation of the tag is in this store's backlog
}

// InspectTag is [Cache.Inspect] for a tag. A tag does not know which values list it.
func (s *Store) InspectTag(ctx context.Context, tag string) (TagInspection, error) {
	if s.closed() {
		return TagInspection{}, ErrClosed
	}
	if err := tags.CheckName(tag); err != nil {
		return TagInspection{}, err
	}
	key := s.tags.Space.Key(tag)
	in := TagInspection{RedisKey: key.ID, Owed: s.writer.AnythingIsOwed(key)}
	reply := s.link.Do(ctx, wire.LookupTag(key.ID))
	if reply.Err == nil {
		in.take(reply, reply.View.Clock(s.link.Now()))
	}
	return in, reply.Err
}

func (in *TagInspection) take(reply link.Reply, redisNow time.Duration) {
	version, marked := wire.ParseTag(reply.Text, redisNow)
	switch {
	case marked:
		in.State = EntryMarked
		in.Writers = timesUntil(wire.Writers(reply.Text, redisNow), redisNow)
	case version != "" && reply.View.Trusts(version.Identity()):
		in.State = EntryValue
		in.Age = max(redisNow-version.Born(), 0)
	case reply.Text != "":
		in.State = EntryUnusable
	}
}
