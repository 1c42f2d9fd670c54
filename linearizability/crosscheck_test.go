package linearizability_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	lin "github.com/resicache/resicache-go/linearizability"
)

var histories = flag.Int("histories", 4000, "how many seeded histories TestCheckAgreesWithPlainPorcupine takes")

var plain = map[lin.Promise]func([]lin.Op) bool{lin.Fresh: plainFresh, lin.Linearizable: plainLinearizable}

// smallHistory is any few operations on one key, correct or not. Stamps are close, so many are shared.
func smallHistory(seed uint64) []lin.Op {
	random := rand.New(rand.NewPCG(seed, 0))
	stamped := []float64{0, 0.5, 1}[random.IntN(3)]
	spread := 1 + random.Int64N(5)
	ops := make([]lin.Op, 2+random.IntN(9))
	values := []string{lin.Absent}
	for i := range ops {
		op := lin.Op{Client: i, Outcome: lin.OK, Call: 1 + int64(i)*spread + random.Int64N(4)}
		length := random.Int64N(12)
		op.Return = op.Call + length
		op.Kind = []lin.Kind{lin.Read, lin.Read, lin.Read, lin.Read, lin.Update, lin.Update, lin.Update, lin.Write, lin.Invalidate, lin.Clear}[random.IntN(10)]
		if i == len(ops)-1 {
			op.Kind = lin.Read
		}
		switch random.IntN(16) {
		case 0:
			op.Outcome = lin.Failed
		case 1:
			op.Outcome = lin.Unknown
		case 2:
			op.Outcome, op.Return = lin.Unknown, 0
		}
		if op.Outcome == lin.Unknown {
			length += 4 // its commit may land after it has ended
		}
		switch op.Kind {
		case lin.Read:
			op.Value = values[random.IntN(len(values))]
		case lin.Update, lin.Write:
			if random.IntN(3) > 0 {
				op.Value = strconv.Itoa(i)
			}
			values = append(values, op.Value)
			if op.Outcome != lin.Failed && random.Float64() < stamped {
				op.Commit = op.Call + random.Int64N(length+1)
			}
		}
		ops[i] = op
	}
	return ops
}

func isUnstampedDeletion(op lin.Op) bool {
	return isWrite(op) && op.Value == lin.Absent && op.Commit == 0
}

// crossCheck returns the verdict that Check and plain porcupine share.
func crossCheck(t *testing.T, promise lin.Promise, seed uint64) (kept bool) {
	ops := smallHistory(seed)
	kept = plain[promise](ops)
	result, err := lin.Check(lin.History{Ops: ops}, promise, lin.Options{MinOps: 1})
	if errors.Is(err, lin.ErrTooFew) {
		err = nil
	}
	if kept && err != nil || !kept && !errors.Is(err, lin.ErrViolation) {
		t.Fatalf("seed %d: plain porcupine says that %s holds: %v, but Check says %v\n%v\n%v", seed, promise, kept, err, result, ops)
	}
	// Porcupine makes up for a wrong sweep here, but on a long history it would run out of time.
	if found := lin.SweepFindsOrder(ops, promise); found != kept && (found || !slices.ContainsFunc(ops, isUnstampedDeletion)) {
		t.Fatalf("seed %d: %s holds: %v, but the sweep says %v\n%v", seed, promise, kept, found, ops)
	}
	for _, v := range result.Violations {
		// With every other operation put back, the reads that it blames must still be at fault.
		blamed := slices.DeleteFunc(slices.Clone(ops), func(op lin.Op) bool { return op.Kind == lin.Read && !slices.Contains(v.Ops, op) })
		if plain[promise](blamed) {
			t.Fatalf("seed %d: innocent reads are blamed\n%v\n%v", seed, result, ops)
		}
	}
	return kept
}

func TestCheckAgreesWithPlainPorcupine(t *testing.T) {
	for promise := range plain {
		verdicts := map[bool]int{}
		for seed := range uint64(*histories) {
			verdicts[crossCheck(t, promise, seed)]++
		}
		t.Logf("%s: %d histories keep it, and %d violate it", promise, verdicts[true], verdicts[false])
		if min(verdicts[true], verdicts[false]) < *histories/5 {
			t.Errorf("%s: lopsided verdicts", promise)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) {
		for promise := range plain {
			crossCheck(t, promise, seed)
		}
	})
}
