package resicache

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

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

// readTags reads the tags that a key gives and those that any of its shapes lists. It fails unless each was read or is owed.
func (s *Store) readTags(ctx context.Context, ofKey []string, shapes []wire.Shape) (*tags.Reading, error) {
	reading := s.tags.NewReading(0, nil)
	reading.Want(ofKey...)
	for _, shape := range shapes {
		reading.WantListed(shape.Tags)
	}
	reading.Read(ctx)
	return reading, reading.Failure()
}

func tagChecks(reading *tags.Reading, ofKey []string, list wire.TagList) (checks []TagCheck) {
	for check := range reading.Checks(ofKey, list) {
		checks = append(checks, TagCheck{check.Name, tagStateOf(check)})
	}
	return checks
}

// tagStateOf follows readTags, so an error means that the tag is owed.
func tagStateOf(check tags.Check) TagState {
	switch {
	case check.Err != nil:
		return TagOwed
	case check.Verdict == tags.Current:
		return TagCurrent
	case check.Verdict == tags.Marked:
		return TagMarked
	case !check.Listed:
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
	version, marked := tags.Parse(reply, redisNow)
	switch {
	case marked:
		in.State = EntryMarked
		in.Writers = timesUntil(wire.Writers(reply.Text, redisNow), redisNow)
	case version != "":
		in.State = EntryValue
		in.Age = max(redisNow-version.Born(), 0)
	case reply.Text != "":
		in.State = EntryUnusable
	}
}
