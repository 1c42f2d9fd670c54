package tags

import (
	"iter"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Verdict is what tags say of a value.
type Verdict uint8

// The verdicts, from best to worst.
const (
	Current  Verdict = iota
	Outdated         // a tag has another version or none, or the value lacks a tag that its key gives
	Marked           // a write of a tag is under way
)

// Check is what one tag says of a value.
type Check struct {
	Name    string
	Listed  bool // by the value
	Verdict Verdict
	Err     error // why the tag could not be read
}

// Checks compares each tag that a value lists, and then any other that its key gives, with the tag as it was read.
func (r *Reading) Checks(ofKey []string, list wire.TagList) iter.Seq[Check] {
	return func(yield func(Check) bool) {
		for name, version := range list.All() {
			if !yield(r.find(name).check(version)) {
				return
			}
		}
		for _, name := range ofKey {
			if !list.Has(name) && !yield(r.find(name).check("")) {
				return
			}
		}
	}
}

func (s *state) check(listed wire.TagVersion) Check {
	c := Check{Name: s.name, Listed: listed != "", Err: s.err}
	switch {
	case s.marked:
		c.Verdict = Marked
	case s.version == "" || s.version != listed:
		c.Verdict = Outdated
	}
	return c
}

// Judge returns the worst verdict of a value's tags, or why one could not be read.
func (r *Reading) Judge(ofKey []string, list wire.TagList) (Verdict, error) {
	worst := Current
	for c := range r.Checks(ofKey, list) {
		if c.Err != nil {
			return Outdated, c.Err
		}
		worst = max(worst, c.Verdict)
	}
	return worst, nil
}
