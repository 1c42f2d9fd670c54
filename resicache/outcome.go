package resicache

// Outcome says how a read of one key was answered.
type Outcome struct {
	Status Status
	Role   Role
	Miss   Miss // what the lookup found, if not a usable entry

	Local    bool // served by the local tier
	Due      bool // the hit asked for early expiration
	Stale    bool // served past its TTL by [EarlyLogical]; never after an invalidation
	Stored   bool // the loaded value or absence is now in Redis
	Fenced   bool // not stored, because a write may have overtaken the load: its grant was gone, or a tag was too new
	Bypassed bool // Redis failed, its breaker is open, or the key awaits a retried invalidation

	// Err is a failure that did not fail the read: why Redis was bypassed, why
	// the write-back failed, or why an early reload did.
	Err error
}

// Status is where a read's answer came from.
type Status uint8

const (
	// Missed means that there was no answer: Peek found none, or the call failed before its lookup.
	Missed Status = iota
	// Hit means that the cache had the value or the absence.
	Hit
	// Rejected means that the Bloom guard knows the key to be absent.
	Rejected
	// Loaded means that the origin answered, with a value or [ErrNotFound].
	Loaded
	// WriteBackFailed means that the origin answered, but that could not be stored.
	WriteBackFailed
	// LoadFailed means that the load failed, or the caller left before it ended.
	LoadFailed
	// Refused means that a [Handler] terminated the read with an error.
	Refused
)

func (s Status) String() string {
	return label(s, "missed", "hit", "rejected", "loaded", "write_back_failed", "load_failed", "refused")
}

// Role is a caller's part in a load.
type Role uint8

const (
	// NoRole means that no load was needed.
	NoRole Role = iota
	// Leader means that the load was this caller's.
	Leader
	// Follower means that the caller waited for another's, on any instance.
	Follower
	// Reentrant means that a loader asked for a key that it is loading, and loaded it inline.
	Reentrant
)

func (r Role) String() string { return label(r, "none", "leader", "follower", "reentrant") }

// Miss is why a lookup gave no answer. From MissFormat on, the entry was
// unusable, and the load that follows replaces it.
type Miss uint8

// The reasons for a miss.
const (
	NoMiss       Miss = iota
	MissEmpty         // no entry
	MissLeased        // someone is loading
	MissMarked        // someone is writing
	MissBypassed      // Redis was not asked, or did not answer
	MissFormat        // an unknown format version, or no entry of ours
	MissType          // another codec or shape of the type, or with tags where the cache has none, or the reverse
	MissOversize      // over [Options.MaxValueBytes]
	MissCorrupt       // a wrong checksum, or a payload that does not decode
	MissFailover      // written under another primary
	MissTag           // a tag of the entry was invalidated, or has gone
)

func (m Miss) String() string {
	return label(m, "none", "empty", "leased", "marked", "bypassed", "format", "type", "oversize", "corrupt", "failover", "tag")
}

func label[T ~uint8](value T, labels ...string) string {
	if int(value) < len(labels) {
		return labels[value]
	}
	return "unknown"
}
