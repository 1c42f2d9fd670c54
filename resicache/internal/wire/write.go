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

// Change is what a write does to an entry. Each removes the entry's value and its grant, or
// a tag's version. [ParseChange] reads the reply.
type Change struct {
	script *lua.Script
	args   []string
}

// Invalidate leaves only the marks of writers.
var Invalidate = &Change{script: lua.Invalidate}

// ParseChange reports whether a change was made, which a mark over MaxWriters is not,
// and whether the writer's own mark was absent before it.
func ParseChange(reply string) (done, absent bool) {
	absent = reply == "SA"
	return absent || Done(reply), absent
}

// Marks reports whether the change places a mark.
func (c *Change) Marks() bool { return c.script == lua.Mark }

// Of returns the call that makes the change to one key.
func (c *Change) Of(key Key) Call {
	if c.Marks() || !key.Space.HoldsTags() {
		return c.OfEntry(key.ID)
	}
	token := NewToken() // that of no mark
	if c.script == lua.Unmark {
		token = c.args[0]
	}
	return Call{Script: lua.TagRenew, Key: key.ID, Args: []string{token, formatMillis(key.Space.TagLife)}}
}

// OfEntry is Of, but leaves a tag missing where Of would give it a new version.
func (c *Change) OfEntry(id string) Call { return Call{Script: c.script, Key: id, Args: c.args} }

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
