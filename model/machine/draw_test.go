package machine

import (
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"
)

// commandsOf lists the commands that each kind of step may set a trap for.
var commandsOf = map[string][]string{
	"Get":              {"lookup", "acquire", "acquire", "fill", "fill", "release", "shorten", "bloom_check"},
	"GetMany":          {"lookup", "acquire", "fill"},
	"Peek":             {"lookup"},
	"Set":              {"acquire", "fill", "bloom_add"},
	"Refresh":          {"acquire", "fill", "release"},
	"Update":           {"mark", "mark", "unmark", "unmark", "announce"},
	"Invalidate":       {"invalidate", "invalidate", "announce"},
	"Clear":            {"scan", "invalidate", "bloom_discard"},
	"Commit":           {"mark", "unmark", "unmark", "tag_renew", "announce"},
	"Store.Invalidate": {"mark", "mark", "unmark", "tag_renew", "announce"},
	"InvalidateTags":   {"mark", "tag_renew", "announce"},
	"RebuildBloom":     {"bloom_begin", "bloom_merge", "bloom_finish"},
	"trap":             {"heartbeat", "heartbeat", "acknowledge", "info", "identify", "renew", "mark", "release", "shorten", "invalidate"},
}

// steps leaves out some kinds of step and favours others, since a run that has
// a little of everything seldom gets deep into anything.
func (m machine) steps(d dice) *rapid.Generator[step] {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(m.weights)) {
		factor := oneOf(d, 0, 0, 1, 1, 3)
		if kind == "Get" || kind == "contest" || kind == "resume" || kind == "pass" {
			factor = max(factor, 1)
		}
		kinds = append(kinds, slices.Repeat([]string{kind}, factor*m.weights[kind])...)
	}
	return rapid.Custom(func(t *rapid.T) step {
		d := newDice(t)
		kind := oneOf(d, kinds...)
		if kind == "contest" {
			return m.contest(d)
		}
		return m.step(d, kind)
	})
}

func (m machine) step(d dice, kind string) step {
	s := step{kind: kind, slot: d.IntN(6), pick: d.IntN(60), keys: keyNames[:1], deletes: d.chance(m.absent)}
	s.duration, s.peeks, s.dies = oneOf(d, m.durations...)*time.Millisecond, d.extra(m.peeks), d.extra(m.deaths)
	switch both, other := d.extra(15), d.extra(15); {
	case s.kind == "GetMany", s.kind == "Clear", both && (s.kind == "Update" || s.kind == "Invalidate"):
		s.keys = keyNames
	case other:
		s.keys = keyNames[1:]
	}
	if pause := oneOf(d, pauseAfter, pauseAfter, pauseBefore, pauseBefore|pauseAfter); d.extra(50) {
		s.pause = pause
	}
	if commands := commandsOf[s.kind]; commands != nil && (d.extra(m.traps) || s.kind == "trap") {
		s.command, s.fate = oneOf(d, commands...), oneOf(d, fates...)
	}
	s.watched = s.keys[0]
	if m.tags+m.lags+m.shapes > 0 {
		m.addTags(d, &s)
	}
	return s
}

// addTags gives a step its tags and pages, and may move its trap to a tag's script.
func (m machine) addTags(d dice, s *step) {
	if d.chance(m.names) {
		s.names = oneOf(d, []string{"n"}, []string{"n"}, []string{"b"}, []string{"a", "n"})
	}
	s.neverAsks = d.extra(m.neverAsks)
	s.rollsBack = d.extra(10)
	tags := oneOf(d, []string{"a"}, []string{"a"}, []string{"n"}, []string{"n"}, []string{"b"}, []string{"b", "n"}, tagNames)
	pages := each(s.keys, pageOf)
	onPages := d.chance(m.pages)
	if onPages {
		s.watched = pages[0]
	}
	tagScript := "tag_renew"
	switch s.kind {
	case "Get", "GetMany", "Peek", "Refresh", "read all":
		tagScript = "tag_pin"
		if onPages {
			s.keys = pages
		}
	case "InvalidateTags":
		s.keys, s.tags = nil, tags
	case "Commit", "Store.Invalidate":
		s.keys = oneOf(d, nil, s.keys, s.keys)
		if s.keys == nil || d.chance(60) {
			s.tags = tags
		}
		if onPages && (s.tags == nil || d.chance(30)) {
			s.keys = slices.Concat(s.keys, pages)
		}
	}
	if s.command != "" && d.chance(25) {
		s.command = tagScript
	}
	if s.command != "" && d.chance(25) {
		s.fate = heldAlone
	}
}
