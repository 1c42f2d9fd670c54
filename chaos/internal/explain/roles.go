package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/resicache/resicache-go/linearizability"
)

type op = linearizability.Op

// The roles that operations have in a violation. All but read may be nil.
type roles struct {
	conflict     []*op // all that the checker blames
	written      []*op // the latest writes before read returned, latest first
	read         *op   // the last read among them
	source       *op   // wrote what it returned
	missed       *op   // wrote what it should have seen
	witness      *op   // an earlier read that did see that
	invalidation *op   // the first that covers missed, and had returned before read began
}

// maxWritten is how many values are looked for in what Redis holds.
const maxWritten = 32

func writes(o *op) bool {
	return (o.Kind == linearizability.Write || o.Kind == linearizability.Update) && o.Outcome != linearizability.Failed
}

func reads(o *op) bool { return o.Kind == linearizability.Read && o.Outcome == linearizability.OK }

// committedBy is when a write is known to have reached the origin, or 0.
func committedBy(write *op) int64 {
	if write.Commit == 0 && write.Outcome == linearizability.OK {
		return write.Return
	}
	return write.Commit
}

// certainlyBefore reports whether write a reached the origin before write b.
func certainlyBefore(a, b *op) bool {
	return committedBy(a) != 0 && committedBy(a) < max(b.Call, b.Commit)
}

func last(ops []*op, matches func(*op) bool) *op {
	for _, o := range slices.Backward(ops) {
		if matches(o) {
			return o
		}
	}
	return nil
}

func (t *teller) assignRoles(v linearizability.Violation) {
	unmatched := map[op]int{}
	for _, o := range v.Ops {
		unmatched[o]++
	}
	slices.SortStableFunc(t.ops, func(a, b *op) int { return cmp.Compare(a.Call, b.Call) })
	for _, o := range t.ops {
		if unmatched[*o] > 0 {
			unmatched[*o]--
			t.conflict = append(t.conflict, o)
		}
	}
	t.read = last(t.conflict, reads)
	t.missed = last(t.conflict, func(o *op) bool { return writes(o) && o.Value != t.read.Value && o.Call <= t.read.Return })
	t.source = last(t.ops, func(o *op) bool {
		return writes(o) && o.Value == t.read.Value && (o.Value != linearizability.Absent || t.missed != nil && certainlyBefore(o, t.missed))
	})
	for _, o := range slices.Backward(t.ops) {
		if writes(o) && o.Call <= t.read.Return && (len(t.written) < maxWritten || o == t.source) {
			t.written = append(t.written, o)
		}
	}
	if t.missed == nil {
		return
	}
	t.witness = last(t.conflict, func(o *op) bool { return reads(o) && o.Value == t.missed.Value && o.Return < t.read.Call })
	for _, o := range t.ops {
		if t.covers(o) && (t.invalidation == nil || o.Return < t.invalidation.Return) {
			t.invalidation = o
		}
	}
}

// covers reports whether o invalidated the missed write, in time for the read.
func (t *teller) covers(o *op) bool {
	if o.Outcome != linearizability.OK || o.Kind == linearizability.Read || o.Kind == linearizability.Write || o.Return >= t.read.Call {
		return false
	}
	return o == t.missed || certainlyBefore(t.missed, o)
}

// outdated reports whether the missed write had certainly replaced the value before the read began.
func (t *teller) outdated() bool {
	return t.missed != nil && certainlyBefore(t.missed, t.read) && (t.source == nil || certainlyBefore(t.source, t.missed))
}

func (t *teller) sentence() string {
	read := t.name(t.read.Client) + " " + found(t.read.Value)
	after := func(since int64) string { return t.after(t.read.Call - since) }
	switch {
	case t.source == nil && t.read.Value != linearizability.Absent:
		return read + ", which no write had committed"
	case t.source != nil && t.source.Call > t.read.Return:
		return read + " before its write had begun"
	case t.outdated() && t.missed.Commit != 0:
		return fmt.Sprintf("%s, %s %s was committed", read, after(t.missed.Commit), written(t.missed.Value))
	case t.outdated():
		return fmt.Sprintf("%s, %s %s had returned", read, after(t.missed.Return), writeOf(t.missed.Value))
	case t.witness != nil:
		return fmt.Sprintf("%s, %s %s %s", read, after(t.witness.Return), t.name(t.witness.Client), found(t.witness.Value))
	}
	return read + ", and no order of the writes explains that"
}
