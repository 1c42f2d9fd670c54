package explain

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// Which Redis keys hold a row is not known: a service may name them after an id, and keep the row in a list too.

// A suspect is a Redis key that may hold what the offending read returned.
type suspect struct {
	key    string
	named  bool // after the history's key
	served bool // it gave the value to the offending read
	// timing is 1 if all reads of the history's key touch it and nothing else reads it, and 0 if none does.
	timing float64
}

func (s suspect) rank() (rank float64) {
	for _, sign := range []bool{s.named, s.served} {
		if sign {
			rank++
		}
	}
	return rank + s.timing
}

const (
	maxKeys     = 3
	maxSuspects = 200
	// minTiming is what a key needs if nothing else speaks for it.
	minTiming = 0.4
)

// findKeys returns the Redis keys of the story, the likeliest to hold the value first.
func (t *teller) findKeys(all []*exchange) []suspect {
	// A small number, such as a count, turns up in any text.
	distinct := len(t.read.Value) > 5 || slices.ContainsFunc([]byte(t.read.Value), func(b byte) bool { return !isDigit(b) })
	suspects := map[string]*suspect{}
	for _, e := range all {
		for _, key := range e.Keys {
			named := indexOf(key, t.key, inName) >= 0
			if suspects[key] == nil && (named || e.during(t.read)) && len(suspects) < maxSuspects {
				suspects[key] = &suspect{key: key, named: named}
			}
			if s := suspects[key]; s != nil && distinct && e.during(t.read) && anyShows(e.replyFor(key), t.read.Value) {
				s.served = true
			}
		}
	}
	t.measureTiming(all, suspects)
	var ranked []suspect
	for _, key := range slices.Sorted(maps.Keys(suspects)) {
		if s := suspects[key]; s.rank() >= minTiming {
			ranked = append(ranked, *s)
		}
	}
	// Of a key and its lock, the key has the shorter name.
	slices.SortStableFunc(ranked, func(a, b suspect) int {
		return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(len(a.key), len(b.key)))
	})
	if len(ranked) == 0 {
		return nil
	}
	// Another key that merely has the value in it belongs to another view of the row.
	others := slices.DeleteFunc(ranked[1:], func(s suspect) bool { return !s.named && (s.served || s.timing < minTiming) })
	return ranked[:min(1+len(others), maxKeys)]
}

// measureTiming multiplies the share of reads that touch a key by the share of its lookups that fall in a read.
func (t *teller) measureTiming(all []*exchange, suspects map[string]*suspect) {
	byClient := map[int][]*op{}
	var total float64
	for _, o := range t.ops {
		if reads(o) && len(all) > 0 && o.Return >= all[0].at {
			byClient[o.Client] = append(byClient[o.Client], o)
			total++
		}
	}
	touched, lookups, within := map[string]map[*op]bool{}, map[string]float64{}, map[string]float64{}
	for key := range suspects {
		touched[key] = map[*op]bool{}
	}
	for _, e := range all {
		for _, key := range e.Keys {
			if suspects[key] == nil || !e.gets() && e.Script == "" {
				continue
			}
			running := runningAt(byClient[e.Client], e)
			lookups[key]++
			within[key] += float64(min(len(running), 1))
			for _, o := range running {
				touched[key][o] = true
			}
		}
	}
	for key, s := range suspects {
		s.timing = float64(len(touched[key])) / max(total, 1) * within[key] / max(lookups[key], 1)
	}
}

// runningAt looks only among the latest few of ops, which are in the order of their calls.
func runningAt(ops []*op, e *exchange) []*op {
	const latest = 16
	begun := sort.Search(len(ops), func(i int) bool { return ops[i].Call > e.arrived })
	return slices.DeleteFunc(slices.Clone(ops[max(0, begun-latest):begun]), func(o *op) bool { return !e.during(o) })
}
