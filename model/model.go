package model

import (
	"fmt"
	"maps"
)

// Version numbers the commits of one key. Every key starts at version 0.
type Version int

// Self stands for the key in a list of tags: it is the one tag that all its answers have.
const Self = ""

// Answer is what a read returns: the row of one version, or that there is none.
type Answer struct {
	Version Version
	Absent  bool
	Tags    []string // a write of any other tag promises nothing about it
}

func (a Answer) String() string {
	text := fmt.Sprintf("v%d", a.Version)
	if a.Absent {
		text = "absent"
	}
	if len(a.Tags) > 0 {
		text += fmt.Sprint(" with tags ", a.Tags)
	}
	return text
}

// floors has, for each tag, the oldest version that an answer with that tag may have.
type floors map[string]Version

func (f floors) raise(version Version, tags ...string) {
	for _, tag := range tags {
		f[tag] = max(f[tag], version)
	}
}

func (f floors) of(a Answer) Version {
	floor := f[Self]
	for _, tag := range a.Tags {
		floor = max(floor, f[tag])
	}
	return floor
}

// Key is one key's history at the origin, and how far back its reads may go.
type Key struct {
	exists []bool         // by version
	floors floors         // on every instance
	own    map[int]floors // on one instance, which knows of a failed invalidation
	era    int            // counts the failovers
}

// NewKey returns a key whose version 0 is a row, or is none.
func NewKey(exists bool) *Key {
	return &Key{exists: []bool{exists}, floors: floors{}, own: map[int]floors{}}
}

// Origin is what a loader reads now from the primary.
func (k *Key) Origin() Answer { return k.Behind(0) }

// Behind is what it reads from a replica that lacks the last commits.
func (k *Key) Behind(commits int) Answer {
	last := len(k.exists) - 1 - commits
	return Answer{Version: Version(last), Absent: !k.exists[last]}
}

// Commit writes or deletes the row. For the tags whose marks are in place, that is
// the point of linearization (P2): a read could see it at once, so no later one may
// miss it. For any other, it promises nothing yet.
func (k *Key) Commit(exists bool, marked ...string) Answer {
	k.exists = append(k.exists, exists)
	k.floors.raise(k.Origin().Version, marked...)
	return k.Origin()
}

// Write is a call that stands for a version: the origin's when the call began
// or, for an Update or a Commit, its own commit.
type Write struct {
	key     *Key
	tags    []string
	version Version
	era     int
}

// BeginWrite notes the origin's version, for a promise about some tags that is made later.
func (k *Key) BeginWrite(tags ...string) Write { return Write{k, tags, k.Origin().Version, k.era} }

// Floor is the oldest version that a read may return now, on any instance, whatever its tags.
func (k *Key) Floor() Version { return k.floors[Self] }

// AtMost limits the promise to a version. A value that is built from a cached
// one is only as fresh as that, unless the same call writes both.
func (w Write) AtMost(version Version) Write {
	w.version = min(w.version, version)
	return w
}

// Succeed is P1: the call has returned nil.
func (w Write) Succeed() {
	if w.era == w.key.era {
		w.key.floors.raise(w.version, w.tags...)
	}
}

// Postpone is for an invalidation that failed: its own instance keeps the promise.
func (w Write) Postpone(instance int) {
	if w.era != w.key.era {
		return
	}
	if w.key.own[instance] == nil {
		w.key.own[instance] = floors{}
	}
	w.key.own[instance].raise(w.version, w.tags...)
}

// Forget is a failover with the fence off: every promise so far, and every
// call under way, is void.
func (k *Key) Forget() {
	k.era++
	clear(k.floors)
	clear(k.own)
}

// Read is a read that has begun.
type Read struct {
	key    *Key
	floors floors
	era    int
}

// BeginRead fixes the oldest versions that a read on this instance may return.
func (k *Key) BeginRead(instance int) Read {
	r := Read{k, maps.Clone(k.floors), k.era}
	for tag, version := range k.own[instance] {
		r.floors.raise(version, tag)
	}
	return r
}

// Check returns an error unless the origin has held the answer at some version
// from its floor up to now. For an absence that is P6.
func (r Read) Check(got Answer) error {
	floor := r.floors.of(got)
	if r.era != r.key.era {
		floor = 0
	}
	for v := floor; int(v) < len(r.key.exists); v++ {
		if r.key.exists[v] != got.Absent && (got.Absent || got.Version == v) {
			return nil
		}
	}
	return fmt.Errorf("got %v, but v%d or later was promised, and the origin is at v%d", got, floor, r.key.Origin().Version)
}

// CheckStored is P4: what Redis holds must be fit for a read that begins now.
func (k *Key) CheckStored(stored Answer) error { return Read{k, k.floors, k.era}.Check(stored) }
