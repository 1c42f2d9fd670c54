package wire

import (
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	// MaxMarkLifetime is further off than any real deadline. A mark past it does not count.
	MaxMarkLifetime = time.Hour
	// MaxWriters is how many marks one entry takes, as in mark.lua.
	MaxWriters = 1024

	// inDoubt is the token of the mark that all failed writes of a key share, so that they do not pile up.
	inDoubt = "-----------"
)

// Change is what a write does to an entry. Each removes the entry's value and its
// grant. The reply is Done, unless a mark would be one over MaxWriters.
type Change struct {
	script *lua.Script
	args   []string
}

// Of returns the call that makes the change to one entry.
func (c *Change) Of(id string) Call { return Call{Script: c.script, Key: id, Args: c.args} }

// Invalidate leaves only the marks of writers.
var Invalidate = &Change{script: lua.Invalidate}

// Mark places or renews a writer's mark. Nobody gets a grant while there is one.
func Mark(token string, lifetime time.Duration) *Change {
	return &Change{lua.Mark, []string{token, formatMillis(lifetime), ""}}
}

// MarkInDoubt places the mark of a write that failed but may yet commit, in place of that of a token, if any.
func MarkInDoubt(lifetime time.Duration, replaces string) *Change {
	roundedUp := lifetime + time.Millisecond - 1
	return &Change{lua.Mark, []string{inDoubt, formatMillis(roundedUp), replaces}}
}

// Unmark removes a writer's mark.
func Unmark(token string) *Change { return &Change{lua.Unmark, []string{token}} }
