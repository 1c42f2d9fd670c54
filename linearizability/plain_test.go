package linearizability_test

import (
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	lin "github.com/resicache/resicache-go/linearizability"
)

// This file states each promise once more, as a plain porcupine model of one key that is searched in full.
// It uses nothing of Check's. Histories have at most 64 operations.

// The events that share a stamp, in the order that demands least.
func callTime(op lin.Op) int64   { return 3 * op.Call }
func returnTime(op lin.Op) int64 { return 3*op.Return + 2 }

// commitTimes is when a write reached the origin.
func commitTimes(op lin.Op) (earliest, latest int64) {
	switch {
	case op.Commit != 0:
		return 3*op.Commit + 1, 3*op.Commit + 1
	case op.Outcome == lin.OK:
		return callTime(op), 3*op.Return + 1
	}
	return callTime(op), math.MaxInt64
}

func isWrite(op lin.Op) bool {
	return (op.Kind == lin.Write || op.Kind == lin.Update) && op.Outcome != lin.Failed
}

func isRead(op lin.Op) bool { return op.Kind == lin.Read && op.Outcome == lin.OK }

// plainLinearizable is the textbook register, but a write waits for those that certainly committed earlier.
func plainLinearizable(ops []lin.Op) bool {
	type register struct {
		value   string
		written [64]bool
	}
	var history []porcupine.Operation
	for i, op := range ops {
		end := returnTime(op)
		if isWrite(op) {
			_, committed := commitTimes(op)
			end = max(end, committed)
		}
		if isWrite(op) || isRead(op) {
			history = append(history, porcupine.Operation{Input: i, Call: callTime(op), Return: end})
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return register{} },
		Step: func(state, input, _ any) (bool, any) {
			r, i := state.(register), input.(int)
			if isRead(ops[i]) {
				return ops[i].Value == r.value, r
			}
			earliest, _ := commitTimes(ops[i])
			for j, other := range ops {
				if _, latest := commitTimes(other); isWrite(other) && latest < earliest && !r.written[j] {
					return false, r
				}
			}
			r.value, r.written[i] = ops[i].Value, true
			return true, r
		},
	}, history)
}

// An origin lists every value that it has held.
type origin struct {
	held   []string
	oldest int     // the first of them that a read which begins now may return
	noted  [64]int // for each operation: the first that it may return, or that it leaves to later reads
}

// plainFresh plays each call, commit and return as an event of its own on an origin.
func plainFresh(ops []lin.Op) bool {
	type event = func(*origin) bool
	var history []porcupine.Operation
	add := func(from, to int64, e event) {
		history = append(history, porcupine.Operation{Input: e, Call: from, Return: to})
	}
	for i, op := range ops {
		call, end := callTime(op), returnTime(op)
		noteCurrent := func(o *origin) bool {
			o.noted[i] = len(o.held) - 1
			return true
		}
		switch {
		case isWrite(op):
			earliest, latest := commitTimes(op)
			add(earliest, latest, func(o *origin) bool {
				o.held = append(slices.Clip(o.held), op.Value)
				return noteCurrent(o)
			})
		case isRead(op):
			add(call, call, func(o *origin) bool {
				o.noted[i] = o.oldest
				return true
			})
			add(end, end, func(o *origin) bool {
				return slices.Contains(o.held[o.noted[i]:], op.Value) || aboutToBeStamped(op, ops)
			})
		default:
			add(call, call, noteCurrent)
		}
		if op.Outcome == lin.OK && op.Kind != lin.Read && op.Kind != lin.Write {
			add(end, end, func(o *origin) bool {
				o.oldest = max(o.oldest, o.noted[i])
				return true
			})
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return origin{held: []string{lin.Absent}} },
		Step: func(state, input, _ any) (bool, any) {
			o := state.(origin)
			ok := input.(event)(&o)
			return ok, o
		},
		Equal: func(a, b any) bool {
			x, y := a.(origin), b.(origin)
			return slices.Equal(x.held, y.held) && x.oldest == y.oldest && x.noted == y.noted
		},
	}, history)
}

// aboutToBeStamped allows for the moment between a commit and its stamp, in which no other write commits.
func aboutToBeStamped(read lin.Op, ops []lin.Op) bool {
	return slices.ContainsFunc(ops, func(op lin.Op) bool {
		comesBetween := func(other lin.Op) bool {
			earliest, latest := commitTimes(other)
			return isWrite(other) && returnTime(read) < earliest && latest < 3*op.Commit
		}
		return isWrite(op) && op.Value == read.Value && op.Call <= read.Return && read.Return < op.Commit &&
			!slices.ContainsFunc(ops, comesBetween)
	})
}
