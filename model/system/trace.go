package system

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// trace is all that has happened in a run. It is formatted only if someone reads it.
type trace struct {
	began time.Time
	lines []line
}

type line struct {
	at     time.Duration
	ids    []string // the Redis keys that it concerns; none if it concerns all
	format string
	args   []any
}

// log keeps its arguments, so they must not change.
func (w *world) log(ids []string, format string, args ...any) {
	w.trace.lines = append(w.trace.lines, line{time.Since(w.trace.began), ids, format, args})
}

// about returns the last lines that concern some Redis keys or, given none, any.
func (t *trace) about(ids []string, limit int) string {
	var texts []string
	for _, l := range slices.Backward(t.lines) {
		if len(texts) == limit {
			break
		}
		if ids == nil || l.ids == nil || overlap(l.ids, ids) {
			texts = append(texts, fmt.Sprintf("%9.3f ms  %s", l.at.Seconds()*1000, fmt.Sprintf(l.format, l.args...)))
		}
	}
	slices.Reverse(texts)
	return strings.Join(texts, "\n")
}

// relatedTo lists the Redis keys that bear on one.
func (w *world) relatedTo(id string) []string {
	k := w.byID[id]
	switch {
	case id == "":
		return nil
	case k == nil:
		return []string{id}
	}
	ids := append(tagIDs(k.allTags()), id, k.cache.filterID(), w.slotTagOf(k))
	if k.row != nil {
		ids = append(ids, k.row.id)
	}
	return ids
}

// list prints the first few of many.
type list[T any] []T

func (l list[T]) String() string {
	const few = 6
	text := strings.Trim(fmt.Sprint([]T(l[:min(few, len(l))])), "[]")
	if len(l) > few {
		text += fmt.Sprintf(" and %d more", len(l)-few)
	}
	return text
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(element T) bool { return slices.Contains(b, element) })
}

func each[T, R any](all []T, change func(T) R) []R {
	changed := make([]R, len(all))
	for i, element := range all {
		changed[i] = change(element)
	}
	return changed
}

// only returns a new slice.
func only[T any](all []T, pass func(T) bool) (passed []T) {
	for _, element := range all {
		if pass(element) {
			passed = append(passed, element)
		}
	}
	return passed
}

func without[T comparable](all []T, one T) []T {
	return only(all, func(other T) bool { return other != one })
}
