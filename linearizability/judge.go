package linearizability

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// A row is the state of the model.
type row struct {
	value   string
	follows int64 // the greatest so far
	turn    int   // of the latest unknown deletion
}

// step applies an access, if the row allows it.
func (r row) step(a access) (next row, ok bool) {
	next = row{a.value, max(r.follows, a.follows), max(r.turn, a.turn)}
	inOrder := a.precedes >= r.follows && (a.turn == 0 || a.turn == r.turn+1)
	return next, inOrder && (a.write || a.value == r.value)
}

// register is the porcupine model of one row. Each operation's Input is an access.
func register(initial row) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := state.(row).step(input.(access))
			return ok, next
		},
	}
}

// judge returns nil if the accesses are linearizable, else some of them that are not.
// Its only error is that time ran out.
func judge(ctx context.Context, accesses []access) ([]access, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if order, ok := propose(accesses); ok {
		if confirm(order) {
			return nil, nil
		}
	} else if conflict := shrink(ctx, accesses); search(ctx, conflict) == porcupine.Illegal {
		return conflict, nil
	}
	// Porcupine did not bear the sweep out, so it decides unaided.
	switch search(ctx, accesses) {
	case porcupine.Ok:
		return nil, nil
	case porcupine.Illegal:
		return accesses, nil
	}
	return nil, context.DeadlineExceeded
}

// confirm reports whether order, a permutation of a key's accesses, is a linearization.
func confirm(order []access) bool {
	var now int64
	for _, a := range order {
		if now = max(now, a.from); now > a.to {
			return false
		}
	}
	// Porcupine's memory is quadratic in the length of a history, so it gets a piece at a time.
	const piece = 512
	var state row
	ops := make([]porcupine.Operation, 0, piece)
	for chunk := range slices.Chunk(order, piece) {
		model := register(state)
		ops = ops[:0]
		for i, a := range chunk {
			ops = append(ops, porcupine.Operation{Input: a, Call: int64(2 * i), Return: int64(2*i + 1)})
			state, _ = state.step(a)
		}
		if !porcupine.CheckOperations(model, ops) {
			return false
		}
	}
	return true
}

// search has porcupine try every order.
func search(ctx context.Context, accesses []access) porcupine.CheckResult {
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	if left <= 0 {
		return porcupine.Unknown
	}
	return porcupine.CheckOperationsTimeout(register(row{}), operations(accesses), left)
}

// operations gives each access a row of porcupine's view. Unknown deletions differ only in when they
// began, so they take turns in that order, and the search need not try every subset of them.
func operations(accesses []access) []porcupine.Operation {
	byStart := slices.SortedStableFunc(slices.Values(accesses), func(a, b access) int { return cmp.Compare(a.from, b.from) })
	ops := make([]porcupine.Operation, len(accesses))
	turn := 0
	for i, a := range byStart {
		if a.write && a.value == Absent && a.to == never {
			turn++
			a.turn = turn
		}
		ops[i] = porcupine.Operation{ClientId: i, Input: a, Call: a.from, Return: a.to}
	}
	return ops
}
