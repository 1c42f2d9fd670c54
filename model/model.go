package model

import "fmt"

// Version numbers the commits of one key. Every key starts at version 0.
type Version int

// Answer is what a read returns: the row of one version, or that there is none.
type Answer struct {
	Version Version
	Absent  bool
}

func (a Answer) String() string {
	if a.Absent {
		return "absent"
	}
	return fmt.Sprintf("v%d", a.Version)
}

// Key is one key's history at the origin, and how far back its reads may go.
type Key struct {
	exists []bool          // by version
	floor  Version         // nothing older may be read, on any instance
	own    map[int]Version // nor on this instance, which knows of a failed invalidation
	era    int             // counts the failovers
}

// NewKey returns a key whose version 0 is a row, or is none.
func NewKey(exists bool) *Key { return &Key{exists: []bool{exists}, own: map[int]Version{}} }

// Origin is what a loader reads now.
func (k *Key) Origin() Answer {
	last := len(k.exists) - 1
	return Answer{Version(last), !k.exists[last]}
}

// Commit writes or deletes the row. The commit of an Update whose mark is in
// place is its point of linearization (P2): a read could see it at once, so no
// later one may miss it. Any other commit promises nothing yet.
func (k *Key) Commit(exists, marked bool) Answer {
	k.exists = append(k.exists, exists)
	if marked {
		k.floor = k.Origin().Version
	}
	return k.Origin()
}

// Write is a call that stands for a version: the origin's when the call began
// or, for an Update, its own commit.
type Write struct {
	key     *Key
	version Version
	era     int
}

// BeginWrite notes the origin's version, for a promise that is made later.
func (k *Key) BeginWrite() Write { return Write{k, k.Origin().Version, k.era} }

// Succeed is P1: the call has returned nil.
func (w Write) Succeed() {
	if w.era == w.key.era {
		w.key.floor = max(w.key.floor, w.version)
	}
}

// Postpone is for an invalidation that failed: its own instance keeps the promise.
func (w Write) Postpone(instance int) {
	if w.era == w.key.era {
		w.key.own[instance] = max(w.key.own[instance], w.version)
	}
}

// Forget is a failover with the fence off: every promise so far, and every
// call under way, is void.
func (k *Key) Forget() {
	k.floor, k.era = 0, k.era+1
	clear(k.own)
}

// Read is a read that has begun.
type Read struct {
	key   *Key
	floor Version
	era   int
}

// BeginRead fixes the oldest version that a read on this instance may return.
func (k *Key) BeginRead(instance int) Read { return Read{k, max(k.floor, k.own[instance]), k.era} }

// Check returns an error unless the origin has held the answer at some version
// from the read's floor up to now. For an absence that is P6.
func (r Read) Check(got Answer) error {
	floor := r.floor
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
func (k *Key) CheckStored(stored Answer) error { return Read{k, k.floor, k.era}.Check(stored) }
