package linearizability

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// How much a Violation shows.
const (
	maxLines      = 12
	maxFaultLines = 3
	maxAnnotated  = 40 // faults, and other operations
	viewTimeout   = 10 * time.Second
)

// A Violation is a few operations on one key that no correct cache could have produced.
// It holds no reference to its History.
type Violation struct {
	Key    string
	Ops    []Op     // the offending operations, in the order of their calls
	Faults []Fault  // the latest faults, up to 40, that overlap them
	Lines  []string // the same in plain words

	conflict []access // op and floor index Ops
	others   []Op     // on the same key at the same time
}

func newViolation(h History, promise Promise, onKey []int, conflict []access) Violation {
	involved := map[int]int{} // from an index in h.Ops to one in v.Ops
	for _, a := range conflict {
		involved[a.op] = 0
		if a.floor != none {
			involved[a.floor] = 0
		}
	}
	v := Violation{Key: h.Ops[conflict[0].op].Key}
	var end int64
	for _, i := range slices.SortedFunc(maps.Keys(involved), func(a, b int) int {
		return cmp.Or(cmp.Compare(h.Ops[a].Call, h.Ops[b].Call), cmp.Compare(a, b))
	}) {
		involved[i] = len(v.Ops)
		v.Ops = append(v.Ops, h.Ops[i])
		end = max(end, h.Ops[i].Call, h.Ops[i].Return)
	}
	for _, a := range conflict {
		if a.op = involved[a.op]; a.floor != none {
			a.floor = involved[a.floor]
		}
		v.conflict = append(v.conflict, a)
	}

	start := v.Ops[0].Call
	for _, f := range h.Faults {
		if f.Start <= end && f.End >= start {
			v.Faults = append(v.Faults, f)
		}
	}
	for _, i := range onKey {
		if _, shown := involved[i]; !shown && h.Ops[i].Call <= end && max(h.Ops[i].Call, h.Ops[i].Return) >= start {
			v.others = append(v.others, h.Ops[i])
		}
	}
	v.Faults, v.others = last(v.Faults, maxAnnotated), last(v.others, maxAnnotated)
	v.Lines = v.describe(promise)
	return v
}

func last[T any](s []T, n int) []T { return slices.Clone(s[max(0, len(s)-n):]) }

func (v Violation) describe(promise Promise) []string {
	lines := []string{fmt.Sprintf("%s violated on key %q: %s", promise, v.Key, v.cause(promise))}
	if hidden := len(v.Ops) - maxLines; hidden > 0 {
		lines = append(lines, fmt.Sprintf("  (%d earlier operations)", hidden))
	}
	for _, op := range last(v.Ops, maxLines) {
		lines = append(lines, "  "+op.String())
	}
	for _, f := range last(v.Faults, maxFaultLines) {
		lines = append(lines, fmt.Sprintf("  fault %q, from %d to %d", f.Name, f.Start, f.End))
	}
	return lines
}

func (v Violation) cause(promise Promise) string {
	if _, ok := groupsOf(v.conflict); !ok {
		return "a read returned a value that had not been written"
	}
	if promise == Fresh {
		return "a read returned what the origin no longer held when an earlier invalidation began"
	}
	return "no order of these operations explains what was read"
}

// Bare returns v without the faults and the key's other operations, for a view of the conflict alone.
func (v Violation) Bare() Violation {
	v.Faults, v.others = nil, nil
	return v
}

// WriteHTML writes porcupine's view of the violation as a self-contained page. The offending reads
// and writes are on top, with the invalidations, faults and the key's other operations below.
// Under [Fresh] a read's bar reaches back to the invalidation that it had to honour.
func (v Violation) WriteHTML(w io.Writer) error {
	model := register(row{})
	model.DescribeState = func(state any) string { return inert(quote(state.(row).value)) }
	model.DescribeOperation = func(input, _ any) string { return label(v.Ops[input.(access).op]) }
	model.DescribeOperationMetadata = func(op any) string { return inert(op.(Op).String()) }

	var end int64
	for _, op := range v.Ops {
		end = max(end, returned(op.Call), returned(op.Commit), returned(op.Return))
	}
	ops := operations(v.conflict)
	checked := map[int]bool{}
	for i := range ops {
		a := ops[i].Input.(access)
		ops[i].Metadata, ops[i].Return = v.Ops[a.op], min(a.to, end)
		checked[a.op] = true
	}
	_, info := porcupine.CheckOperationsVerbose(model, ops, viewTimeout)

	annotate := func(tag, text, details, colour string, from, to int64) {
		info.AddAnnotations([]porcupine.Annotation{{
			Tag: tag, Description: text, Details: details, BackgroundColor: colour, Start: called(from), End: returned(to),
		}})
	}
	for i, op := range v.Ops {
		if !checked[i] {
			annotate("invalidations", label(op), op.String(), "#ffe9a8", op.Call, op.Return)
		}
	}
	for _, f := range v.Faults {
		annotate("fault: "+f.Name, f.Name, fmt.Sprintf("from %d to %d", f.Start, f.End), "#ffc9c9", f.Start, f.End)
	}
	for _, op := range v.others {
		annotate(fmt.Sprintf("other: client %d", op.Client), label(op), op.String(), "#eeeeee", op.Call, op.Return)
	}
	return porcupine.Visualize(model, info, w)
}

// label leaves out the key, which all bars share, and names the client, which the row's number does not.
func label(op Op) string {
	text := fmt.Sprintf("client %d: %s", op.Client, op.Kind)
	if op.writes() || op.Kind == Read && op.Outcome == OK {
		text += " " + quote(op.Value)
	}
	return inert(text)
}

// inert escapes markup inside quoted text. Porcupine shows the same string both as text and as HTML,
// so entities would not do.
var inert = strings.NewReplacer("<", `\x3c`, ">", `\x3e`, "&", `\x26`).Replace
