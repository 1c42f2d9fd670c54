package tier

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// touchEvery is how often the eviction policy hears of a copy's hits. Telling it
// of every hit would slow them all, and say nothing new about a key that hot.
const touchEvery = 50 * time.Millisecond

// Config describes the copies of one cache.
type Config[V any] struct {
	Cache      string // its name
	MaxEntries int
	MaxBytes   int64  // 0 for no bound
	Tags       string // the name under which tags are announced, if its values have any

	// Each caller gets a value of its own: from Clone if that is set, else by
	// assignment if values are Flat, and else from Decode.
	Clone  func(V) V
	Flat   bool
	Decode func(payload string) (V, error)
}

// Copies holds one cache's copies of entries, and serves only those that cannot
// be stale. A void copy stays until it is replaced or evicted.
type Copies[K comparable, V any] struct {
	config      Config[V]
	roster      *Roster
	counters    *counters
	tagCounters *counters // nil if there are no tags
	held        *otter.Cache[K, *heldCopy[V]]
}

type heldCopy[V any] struct {
	snapshot Snapshot
	tags     []Snapshot
	expires  time.Duration
	touched  atomic.Int64 // when the eviction policy last heard of it
	size     int
	absent   bool
	body     wire.Body // set if the value must be decoded
	value    V
}

// Snapshot is the state of a key's counters when its lookup began. The zero Snapshot is never valid.
type Snapshot struct {
	generation      uint64
	key             wire.Hash
	changes, clears uint32
}

// Found is what a lookup found in Redis.
type Found[V any] struct {
	Snapshot Snapshot      // from before the lookup
	Tags     []Snapshot    // from before each of its tags was read
	Expires  time.Duration // by the link's clock
	KeySize  int
	Body     wire.Body
	Absent   bool
	Value    V
}

// NewCopies makes the roster's store a member. There is nothing to close: the
// memory goes when the Copies is no longer reachable.
func NewCopies[K comparable, V any](r *Roster, config Config[V]) (*Copies[K, V], error) {
	held, err := otter.New(bounds[K](config))
	if err != nil {
		return nil, err
	}
	cache := wire.HashOf(config.Cache)
	c := &Copies[K, V]{config: config, roster: r, counters: r.counters.acquire(cache), held: held}
	runtime.AddCleanup(c, r.counters.release, cache)
	if config.Tags != "" {
		tags := wire.HashOf(config.Tags)
		c.tagCounters = r.counters.acquire(tags)
		runtime.AddCleanup(c, r.counters.release, tags)
	}
	r.join()
	return c, nil
}

func bounds[K comparable, V any](config Config[V]) *otter.Options[K, *heldCopy[V]] {
	options := &otter.Options[K, *heldCopy[V]]{Executor: func(run func()) { run() }}
	if config.MaxBytes == 0 {
		options.MaximumSize = config.MaxEntries
		return options
	}
	// No copy weighs less than its share of the bytes, so a bound on weight also bounds their number.
	entries := int64(config.MaxEntries)
	share := min((config.MaxBytes+entries-1)/entries, math.MaxUint32)
	options.MaximumWeight = uint64(min(config.MaxBytes, share*entries))
	options.Weigher = func(_ K, held *heldCopy[V]) uint32 { return uint32(max(share, int64(held.size))) }
	return options
}

// Snapshot is taken before the lookup of an entry. It is never valid unless copies may be kept now.
func (c *Copies[K, V]) Snapshot(id string) Snapshot { return c.roster.snapshot(c.counters, id) }

// TagSnapshot is Snapshot for the lookup of a tag.
func (c *Copies[K, V]) TagSnapshot(id string) Snapshot { return c.roster.snapshot(c.tagCounters, id) }

func (r *Roster) snapshot(counters *counters, id string) Snapshot {
	lease := r.lease.Load()
	if !lease.keepsCopies(r.Now()) {
		return Snapshot{}
	}
	key := wire.HashOf(id)
	return Snapshot{
		generation: lease.generation,
		key:        key,
		changes:    counters.of(key).Load(),
		clears:     counters.clears.Load(),
	}
}

// valid reports whether the lease holds, and nothing has voided the key or a tag since its snapshot.
func (c *Copies[K, V]) valid(key Snapshot, tags []Snapshot, now Moment) bool {
	lease := c.roster.lease.Load()
	for _, tag := range tags {
		if !tag.stands(lease.generation, c.tagCounters) {
			return false
		}
	}
	return now.before(lease.until) && key.stands(lease.generation, c.counters)
}

func (s Snapshot) stands(generation uint64, counters *counters) bool {
	return s.generation == generation &&
		s.changes == counters.of(s.key).Load() &&
		s.clears == counters.clears.Load()
}

// Keep copies what a lookup found, unless its key or a tag was announced since the lookup began.
func (c *Copies[K, V]) Keep(key K, found Found[V]) {
	if !c.valid(found.Snapshot, found.Tags, c.roster.Now()) {
		return
	}
	held := &heldCopy[V]{snapshot: found.Snapshot, tags: found.Tags, expires: found.Expires, size: found.KeySize + len(found.Body)}
	switch {
	case found.Absent:
		held.absent = true
	case c.config.Clone != nil:
		held.value = c.config.Clone(found.Value)
	case c.config.Flat:
		held.value = found.Value
	default:
		held.body = found.Body
	}
	c.held.Set(key, held)
	c.roster.counters.grow(c.counters, c.held.EstimatedSize())
	if c.tagCounters != nil {
		c.roster.counters.grow(c.tagCounters, c.held.EstimatedSize())
	}
}

// Serve returns Value and sets *value, returns Absent, or returns Empty if the key has
// no valid copy. The caller reads now after its own call began.
func (c *Copies[K, V]) Serve(key K, now Moment, value *V) wire.Kind {
	entry, _ := c.held.GetEntryQuietly(key)
	held := entry.Value
	if held == nil || now.Monotonic >= held.expires || !c.valid(held.snapshot, held.tags, now) {
		return wire.Empty
	}
	if now.Monotonic-time.Duration(held.touched.Load()) >= touchEvery {
		held.touched.Store(int64(now.Monotonic))
		c.held.GetIfPresent(key)
	}
	switch {
	case held.absent:
		return wire.Absent
	case c.config.Clone != nil:
		*value = c.config.Clone(held.value)
	case c.config.Flat:
		*value = held.value
	default:
		decoded, err := c.config.Decode(held.body.Payload())
		if err != nil {
			return wire.Empty
		}
		*value = decoded
	}
	return wire.Value
}
