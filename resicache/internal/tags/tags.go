// Package tags lets one write invalidate any number of values. A tag is an entry
// that holds a version, and a value lists the versions that it was loaded under. A write
// gives the tag a new version, and a hit compares. So a tag that is evicted causes
// misses, and never a stale hit. Tags.tla specifies it.
//
// A tag's age also says that nothing under it was written lately, which is
// what lets a loader read a replica. Replica.tla specifies that.
package tags

import (
	"fmt"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Max limits the tags of one value.
const Max = 64

var errOwed = fmt.Errorf("%w: the invalidation of a tag failed and is being retried", link.ErrUnavailable)

// Tags reads and pins the tags of one store.
type Tags struct {
	Link  *link.Link
	Space *wire.Space // of users' tags
	Slots *wire.Space
	// Owed reports whether a write of a tag is in the store's backlog, so that its version cannot be trusted.
	Owed func(wire.Key) bool

	newVersions newVersions
}

// SlotOf returns the hidden tag that stands for every key of an entry's Cluster slot. It is in that slot
// too, so a writer and a reader that reach the same entry reach the same tag, even during a failover.
func (t *Tags) SlotOf(id string) wire.Key { return t.Slots.Key(link.HashTagOf(id)) }

// CheckName returns why a text cannot be a tag, or nil.
func CheckName(name string) error {
	switch {
	case name == "":
		return errs.Invalid("tag: it is empty")
	case len(name) > wire.MaxTagBytes:
		return fmt.Errorf("%w: a tag of %d bytes is over the limit of %d", errs.ErrTooLarge, len(name), wire.MaxTagBytes)
	}
	return nil
}

var errTooMany = fmt.Errorf("%w: a value has over %d tags", errs.ErrTooLarge, Max)

// Add returns the tags of a value with more added, each once. It may append to its first argument.
func Add(names []string, more ...string) ([]string, error) {
	for _, name := range more {
		if err := CheckName(name); err != nil {
			return nil, err
		}
		if slices.Contains(names, name) {
			continue
		}
		if len(names) == Max {
			return nil, errTooMany
		}
		names = append(names, name)
	}
	return names, nil
}

// Distinct is Add to no tags. It returns its argument if that will do, and never changes it.
func Distinct(names []string) ([]string, error) {
	for i, name := range names {
		if i == Max || CheckName(name) != nil || slices.Contains(names[:i], name) {
			return Add(nil, names...)
		}
	}
	return names, nil
}
