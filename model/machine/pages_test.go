package machine

import (
	"slices"
	"strings"

	"github.com/resicache/resicache-go/resicache"
)

// A page is a value of a second cache, built from a cached row: X from x, and Y from y. It has its row's version.

func isPage(key string) bool   { return key != rowOf(key) }
func rowOf(key string) string  { return strings.ToLower(key) }
func pageOf(key string) string { return strings.ToUpper(key) }

func each(keys []string, change func(string) string) (changed []string) {
	for _, key := range keys {
		changed = append(changed, change(key))
	}
	return changed
}

// loadPages reads the pages' rows through their cache, in a call that is checked like any other.
func (w *world) loadPages(l *load) (map[string]string, error) {
	var inner *call
	readRows := func() {
		kind := "Get"
		if len(l.keys) > 1 {
			kind = "GetMany"
		}
		inner = w.begin(kind, l.on, each(l.keys, rowOf), step{within: l.ctx})
	}
	if err := w.visitAs(l, l.call.step.pause&pauseBefore, readRows); err != nil {
		return nil, err
	}
	r := <-inner.returned
	pages := map[string]string{}
	build := func() {
		w.reach("page built from a cached row", r.outcome.Status == resicache.Hit)
		for row, text := range r.rows {
			if text != "" {
				pages[pageOf(row)] = l.textOf(pageOf(row), answerIn(text))
			}
		}
		if r.err != nil {
			l.noteFailure()
		}
	}
	if err := w.visitAs(l, l.call.step.pause&pauseAfter, build); err != nil {
		return nil, err
	}
	if r.err != nil {
		return nil, errOrigin
	}
	return pages, nil
}

// withPages adds the page of each row, if the run has pages.
func (w *world) withPages(rows []string) []string {
	if !w.setup.pages {
		return rows
	}
	return slices.Concat(rows, each(rows, pageOf))
}
