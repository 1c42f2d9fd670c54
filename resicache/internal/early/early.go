// Package early is early expiration: it tells which hits are due, and keeps
// the work on them to one task a key.
package early

import (
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Policy says when a value is due. The zero value never does.
type Policy struct {
	// Threshold is the last share of its TTL in which a value is due.
	Threshold float64
	// Grace, if set, says that a due value is not reloaded, but has its TTL cut to this.
	Grace time.Duration
	// StaleFor, if set, is how long past its TTL a value is served while it is reloaded.
	StaleFor time.Duration
}

// Age is what a policy makes of a hit.
type Age struct {
	Due   bool
	Stale bool
	// Unchanged is how long a copy may be served without another look at the entry.
	Unchanged time.Duration
}

// Age judges a hit at Redis's time now.
func (p *Policy) Age(e *wire.Entry, now time.Duration) Age {
	left := e.Expires - now
	shortens := p.Grace > 0
	if p.Threshold == 0 || e.Kind == wire.Absent || shortens && left <= p.Grace {
		return Age{Unchanged: left}
	}
	untilDue := left - time.Duration(p.Threshold*float64(e.TTL))
	unattended := e.RefreshFrom <= now // else someone is reloading it, or backing off
	return Age{
		Due:       untilDue <= 0 && (shortens || unattended),
		Stale:     p.StaleFor > 0 && left <= 0,
		Unchanged: untilDue,
	}
}

// Claims is the set of a store's keys that have a task. The zero value is empty.
type Claims struct{ ids sync.Map }

// Claim reports false if the key has a task already.
func (c *Claims) Claim(id string) bool {
	_, taken := c.ids.LoadOrStore(id, nil)
	return !taken
}

// Release ends a claim.
func (c *Claims) Release(id string) { c.ids.Delete(id) }
