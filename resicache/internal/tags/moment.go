package tags

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	// A version is new for this long. After that, its age alone will tell that it is older than a load.
	newFor = 10 * time.Second
	// maxNew is how many new versions a store remembers. Forgetting one may cost a load.
	maxNew = 4096
)

// Moment is a time in a store, by the link's clock and by the count of new versions that it had seen.
type Moment struct {
	Time  time.Duration
	count uint64
}

// Now returns the present moment.
func (t *Tags) Now() Moment { return Moment{Time: t.Link.Now(), count: t.newVersions.count.Load()} }

// newVersions remembers when the store first saw a version. An age errs by a round trip, so by
// that alone, a load that begins just after its tag was made could not be stored either.
type newVersions struct {
	count atomic.Uint64
	mu    sync.Mutex
	byID  map[string]sighting
}

type sighting struct {
	version wire.TagVersion
	count   uint64
}

// firstSeen returns the count from which the version is known to have existed.
func (n *newVersions) firstSeen(id string, version wire.TagVersion, age time.Duration) uint64 {
	if age > newFor {
		return math.MaxUint64
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if seen := n.byID[id]; seen.version == version {
		return seen.count
	}
	if n.byID == nil || len(n.byID) == maxNew {
		n.byID = map[string]sighting{}
	}
	n.byID[id] = sighting{version, n.count.Add(1)}
	return n.byID[id].count
}
