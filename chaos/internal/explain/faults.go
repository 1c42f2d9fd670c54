package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/linearizability"
)

// addFaults gives each name one step, so that a fault which fired a thousand times takes one row.
// The rarest are major, as they are the likeliest to matter.
func (t *teller) addFaults(from, to int64) {
	const maxMajor = 3
	byName := map[string][]linearizability.Fault{}
	var names []string
	for _, f := range t.Faults {
		if f.Start <= to && f.End >= from {
			if byName[f.Name] == nil {
				names = append(names, f.Name)
			}
			byName[f.Name] = append(byName[f.Name], f)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(len(byName[a]), len(byName[b])) })
	onCommands, majors := t.faultsOnCommands(), 0
	for _, name := range names {
		first, count := byName[name][0], len(byName[name])
		kind, _, _ := strings.Cut(name, " of ")
		s := Step{at: first.Start, Tone: Fault, Text: printable(name, 2*maxKey), major: majors < maxMajor && !onCommands[proxy.Fault(kind)]}
		if s.major {
			majors++
		}
		switch {
		case count > 1:
			s.Text += fmt.Sprintf(" (%d times from here on)", count)
		case first.End > to:
			s.Text += " (from here on)"
		case time.Duration(first.End-first.Start)*t.Unit >= time.Millisecond:
			s.Text += " (for " + t.duration(first.End-first.Start) + ")"
		}
		t.steps = append(t.steps, s)
	}
}

// faultsOnCommands lists the faults that hit single commands. Most hit other keys, and the story's own commands show theirs.
func (t *teller) faultsOnCommands() map[proxy.Fault]bool {
	faults := map[proxy.Fault]bool{}
	if t.Redis != nil {
		for i := range t.Redis.Exchanges {
			faults[t.Redis.Exchanges[i].Fault] = true
		}
	}
	return faults
}
