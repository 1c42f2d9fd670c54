package stepwise

import (
	"context"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// cache is a cache on its instance, with the one key that the spec is about.
type cache struct {
	*resicache.Cache[string, string]
	system *system
	in     *sim.Instance
	key    string
}

func newCache(s *system, in *sim.Instance, key string, options resicache.Options[string, string]) cache {
	name := sim.Rows
	if key == page {
		name = sim.Pages
	}
	return cache{in.NewCache(name, options), s, in, key}
}

// beginGet begins a read.
func (c cache) beginGet(read *call, load func(context.Context, string) (string, error)) {
	read.reads = true
	c.system.begin(read, func(ctx context.Context) (string, error) {
		return c.Get(ctx, c.key, load)
	})
}

// get makes a whole read of a key at once. Its loader reads the origin.
func (c cache) get(key string) {
	s := c.system
	oldest, current := s.oldestAllowed(), sim.Row(s.origin())
	var value string
	var err error
	s.complete(c.in, func(ctx context.Context) {
		value, err = c.Get(ctx, key, func(context.Context, string) (string, error) { return current, nil })
	})
	if err != nil {
		s.breaks("a read on %s failed: %v", c.in.Name, err)
	} else if key == c.key {
		s.checkRead("a read on "+c.in.Name, value, oldest)
	}
}

// peek returns what a read that began now would find, or nothing. The promise binds that too.
func (c cache) peek() (row string, outcome resicache.Outcome) {
	c.system.complete(c.in, func(ctx context.Context) {
		row, outcome, _ = c.Peek(ctx, c.key) // the outcome tells a miss
	})
	c.checkHit(row)
	return row, outcome
}

// localCopy returns what the local tier serves, or nothing. A call that has already ended goes no further than that.
func (c cache) localCopy() string {
	ended, end := context.WithCancel(c.system.ctx)
	end()
	value, _, _ := c.Peek(ended, c.key) // a miss has no value
	c.checkHit(value)
	return value
}

func (c cache) checkHit(row string) {
	if row != "" {
		c.system.checkRead("a hit of the "+c.key+" on "+c.in.Name, row, c.system.oldestAllowed())
	}
}

// hitFacts tells what a read that began now would find.
func (c cache) hitFacts(label string) []string {
	row, _ := c.peek()
	return rowFacts(label, row)
}

// rowFacts has one fact, unless there is no row.
func rowFacts(label, row string) []string {
	if row == "" {
		return nil
	}
	return []string{label + " " + versionOf(row)}
}
