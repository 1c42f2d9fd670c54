package subject

import (
	"maps"
	"sync"
)

// What the features count.
const (
	hits         = "hits"
	tagMisses    = "misses on a changed tag"
	shapeMisses  = "misses on the other shape"
	replicaLoads = "loads on the replica"
	primaryLoads = "loads on the primary"
	pageHits     = "page hits"
	rollbacks    = "rollbacks"
)

// counter implements chaos.Counter. It ignores the names that it was not made with.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func newCounter(names ...string) *counter {
	c := &counter{counts: map[string]int{}}
	for _, name := range names {
		c.counts[name] = 0
	}
	return c
}

func (c *counter) count(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, wanted := c.counts[name]; wanted {
		c.counts[name]++
	}
}

func (c *counter) Counts() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}
