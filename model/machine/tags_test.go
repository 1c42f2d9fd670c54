package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/resicache"
)

// tagging is which tags an instance's values have.
type tagging int

const (
	untagged tagging = iota
	loaderTags
	allTags // the key's too
)

// A key may give any of tagNames but the last, and a loader may name any.
var tagNames = []string{"a", "b", "n"}

func tagID(name string) string { return sim.TagPrefix + name }

// keyTags returns the tags that a key gives on an instance.
func (w *world) keyTags(in *instance, key string) []string {
	if in.tagging != allTags {
		return nil
	}
	return w.setup.keyTags[key]
}

// nameTags gives the step's tags to a load of one key, or to the first key of a batch.
func (l *load) nameTags() {
	names := l.namedTags(l.keys[0])
	switch {
	case names == nil:
	case len(l.keys) == 1:
		resicache.Tag(l.ctx, names...)
	default:
		resicache.TagKey(l.ctx, l.keys[0], names...)
	}
}

func (l *load) namedTags(key string) []string {
	if l.on.tagging == untagged || key != l.keys[0] {
		return nil
	}
	return l.call.step.names
}

func (l *load) textOf(key string, a model.Answer) string { return l.on.textOf(a, l.namedTags(key)) }

// textOf spells out the tags that the loader named, so that the checks need not trust the entry's list.
func (in *instance) textOf(a model.Answer, named []string) string {
	row := sim.Row(int(a.Version))
	if in.tagging == untagged {
		return row
	}
	return "[" + strings.Join(named, " ") + "]" + row
}

// answerIn reads the text of a value, which may follow other bytes. An empty one is an absence.
func answerIn(text string) model.Answer {
	a := model.Answer{Version: model.Version(sim.VersionIn(text)), Absent: text == ""}
	if before, _, found := strings.CutLast(text, "]<v"); found {
		_, names, _ := strings.CutLast(before, "[")
		a.Tags = strings.Fields(names)
	}
	return a
}

// storedAnswer reports false if a listed tag has moved on, so that no read may take the section.
func (w *world) storedAnswer(s sim.Section) (model.Answer, bool) {
	for name, version := range s.Tags {
		if tag := w.net.Entry(tagID(name)); tag.Grant != version || !w.trusted(tag) {
			return model.Answer{}, false
		}
	}
	a := model.Answer{Absent: true}
	if !s.Absent {
		a = answerIn(s.Body)
	}
	a.Tags = append(a.Tags, slices.Sorted(maps.Keys(s.Tags))...)
	return a, true
}

// changed lists the keys that a write's commit changes. A tag may stand for any row.
func (w *world) changed(s step) []string {
	if s.tags != nil {
		return w.withPages(keyNames)
	}
	return w.withPages(slices.DeleteFunc(slices.Clone(s.keys), isPage))
}

// covered returns the tags through which a call promises something about a key. It promises
// nothing about a page unless it also covers the cached row from which that can be built again.
func (w *world) covered(c *call, key string) []string {
	if isPage(key) && !w.surelyCovers(c, rowOf(key)) {
		return nil
	}
	if slices.Contains(c.keys, key) {
		return []string{model.Self}
	}
	return c.step.tags
}

func (w *world) surelyCovers(c *call, row string) bool {
	lacksKeyTags := func(o options) bool { return o.tagging != allTags }
	byTag := overlap(w.setup.keyTags[row], c.step.tags) && !slices.ContainsFunc(w.setup.instances, lacksKeyTags)
	return byTag || slices.Contains(c.keys, row)
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// checkRolledBack applies when nothing else can have left a mark.
func (w *world) checkRolledBack(c *call) {
	if !w.lastFault.IsZero() || !w.lastDoubt.IsZero() || slices.ContainsFunc(w.calls, (*call).marks) {
		return
	}
	w.reach("rolled back", true)
	ids := slices.Concat(each(c.keys, idOf), each(c.step.tags, tagID))
	for _, id := range ids {
		if w.isMarked(id) {
			w.violate("RolledBack's contract", "%s has left %s marked", c.name, id)
		}
	}
}
