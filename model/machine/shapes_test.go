package machine

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// heldEntry is an entry, with the time at which Redis will drop it.
type heldEntry struct {
	sim.Entry
	id   string
	ends time.Time
}

// roundingError allows for scripts that count in milliseconds, and store nothing for less than one.
const roundingError = 2 * time.Millisecond

func (w *world) held(id string) heldEntry {
	e := heldEntry{Entry: w.net.Entry(id), id: id}
	if w.setup.shapes {
		e.ends = time.Now().Add(w.net.TTL(id))
	}
	return e
}

// checkShape demands that a read takes no body of another shape for its own.
func (w *world) checkShape(c *call, r result) {
	if r.outcome.Miss == resicache.MissCorrupt {
		w.violate("two shapes", "%s could not decode its entry", c.name)
	}
	for _, text := range r.rows {
		if text != "" && strings.Contains(text, "[") != (c.on.tagging != untagged) {
			w.violate("two shapes", "%s took a tagged value for an untagged one, or the reverse", c.name)
		}
	}
}

// checkCarried demands that a second body comes from the very entry that the fill's lease replaced, and ends no later.
func (w *world) checkCarried(script string, before, after heldEntry) {
	if script == "acquire" && before.Sections != nil && after.Kind == "lease" {
		w.replaced[after.id+after.Grant] = before
	}
	if script != "fill" || len(after.Sections) < 2 || before.Stamp == after.Stamp {
		return
	}
	old := w.replaced[after.id+after.Grant]
	wasInOld := func(s sim.Section) bool {
		return slices.ContainsFunc(old.Sections, func(o sim.Section) bool { return o.Body == s.Body })
	}
	w.reach("body carried", true)
	w.reach("body carried a second time", len(old.Sections) > 1)
	w.reach("tagged body carried", len(after.Sections[0].Tags)+len(after.Sections[1].Tags) > 0)
	w.reach("body carried past its end", time.Now().After(old.ends))
	outlasts := func(end, oldEnd time.Time) bool { return time.Until(end) > max(time.Until(oldEnd), 0)+roundingError }
	switch {
	case !slices.ContainsFunc(after.Sections, wasInOld):
		w.violate("two shapes", "a fill has a body that was not in the entry that its lease replaced")
	case outlasts(after.ends, old.ends):
		w.violate("two shapes", "a carried body lives %v longer than its entry", after.ends.Sub(old.ends))
	case outlasts(after.Fresh, old.Fresh):
		w.violate("two shapes", "a carried body is fresh %v longer than its entry", after.Fresh.Sub(old.Fresh))
	}
}
