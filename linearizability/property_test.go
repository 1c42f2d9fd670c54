package linearizability

import (
	"errors"
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/anishathalye/porcupine"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) != "" {
		child()
		return
	}
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line still overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var (
	promises = []Promise{Fresh, Linearizable}
	anySize  = Options{MinOps: 1}
)

func drawHistory(t *rapid.T, aside bool, unknown float64) History {
	return workload{
		ops:     rapid.IntRange(200, 1000).Draw(t, "ops"),
		clients: rapid.IntRange(1, 64).Draw(t, "clients"),
		keys:    rapid.IntRange(1, 4).Draw(t, "keys"),
		writes:  rapid.Float64Range(0.05, 0.7).Draw(t, "writes"),
		deletes: rapid.Float64Range(0, 0.9).Draw(t, "deletes"),
		clears:  0.01, unknown: unknown, aside: aside,
	}.run(rapid.Uint64().Draw(t, "seed"))
}

func TestCorrectRegisterKeepsBothPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := drawHistory(t, false, 0.2)
		for _, promise := range promises {
			if result, err := Check(h, promise, anySize); err != nil {
				t.Fatal(err, result)
			}
		}
	})
}

func TestCommitThenInvalidateIsFreshButNotLinearizable(t *testing.T) {
	rejected := 0
	rapid.Check(t, func(t *rapid.T) {
		h := drawHistory(t, true, 0.2)
		if result, err := Check(h, Fresh, anySize); err != nil {
			t.Fatal(err, result)
		}
		if _, err := Check(h, Linearizable, anySize); errors.Is(err, ErrViolation) {
			rejected++
		} else if err != nil {
			t.Fatal(err)
		}
	})
	if rejected == 0 {
		t.Error("no history was stale enough to tell the promises apart")
	}
}

// Each story is played in the middle of correct traffic on its key, which pauses for it.
func TestStoriesKeepTheirVerdictsAmidTraffic(t *testing.T) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				traffic := workload{ops: 60, clients: rapid.IntRange(1, 32).Draw(t, "clients"), keys: 2, writes: 0.3, deletes: 0.3}
				h := traffic.run(rapid.Uint64().Draw(t, "before"))
				h = follow(h, play(emptyRows), "")
				h = follow(h, play(story.script), "")
				h = follow(h, play(emptyRows), "")
				h = follow(h, traffic.run(rapid.Uint64().Draw(t, "after")), "'")
				story.verify(t, h)
			})
		})
	}
}

const emptyRows = "update:-, update@k1:-"

// follow appends next to h, later in time and with suffix on its values.
func follow(h, next History, suffix string) History {
	var end int64
	for _, op := range h.Ops {
		end = max(end, op.Call, op.Commit, op.Return)
	}
	for _, op := range next.Ops {
		for _, stamp := range []*int64{&op.Call, &op.Commit, &op.Return} {
			if *stamp != 0 {
				*stamp += end
			}
		}
		if op.Value != Absent {
			op.Value += suffix
		}
		h.Ops = append(h.Ops, op)
	}
	return h
}

// drawAccesses draws any small history of a register, correct or not.
func drawAccesses(t *rapid.T) []access {
	accesses := make([]access, rapid.IntRange(1, 12).Draw(t, "n"))
	values := []string{Absent}
	for i := range accesses {
		call := int64(2*i) + rapid.Int64Range(1, 6).Draw(t, "call")
		a := access{op: i, from: called(call), to: returned(call + rapid.Int64Range(0, 12).Draw(t, "length"))}
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0, 1:
			a.write, a.value = true, strconv.Itoa(i)
			values = append(values, a.value)
		case 2:
			a.write = true
		case 3:
		default:
			a.value = values[len(values)-1-rapid.IntRange(0, len(values)-1).Draw(t, "age")]
		}
		if a.write && rapid.IntRange(0, 9).Draw(t, "unknown") == 9 {
			a.to = never
		}
		accesses[i] = a
	}
	return accesses
}

// legal asks porcupine about the textbook register, with no help.
func legal(accesses []access) bool {
	var ops []porcupine.Operation
	for _, a := range accesses {
		ops = append(ops, porcupine.Operation{Input: a.write, Output: a.value, Call: a.from, Return: a.to})
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return Absent },
		Step: func(state, write, value any) (bool, any) { return write.(bool) || value == state, value },
	}, ops)
}

// The sweep must be exact, or a check falls back on a search that may time out.
// Shrinking must be sound, or porcupine would be shown a conflict that is not there.
func sweepAgreesWithPorcupine(t *rapid.T) bool {
	accesses := drawAccesses(t)
	want := legal(accesses)
	if got := porcupine.CheckOperations(register(Absent), operations(accesses)); got != want {
		t.Fatalf("taking turns changes the verdict to %v: %+v", got, accesses)
	}
	order, got := propose(accesses)
	if got != want || got && !confirm(order) {
		t.Fatalf("sweep says %v, porcupine %v: %+v", got, want, accesses)
	}
	if !want {
		conflict := shrink(t.Context(), accesses)
		if legal(conflict) {
			t.Fatalf("%+v shrank to the legal %+v", accesses, conflict)
		}
		// With every write put back, the same reads must still be at fault.
		if legal(slices.DeleteFunc(slices.Clone(accesses), func(a access) bool { return !a.write && !slices.Contains(conflict, a) })) {
			t.Fatalf("%+v shrank to %+v, which blames innocent reads", accesses, conflict)
		}
	}
	return want
}

func TestSweepAgreesWithPorcupine(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			verdicts[sweepAgreesWithPorcupine(t)]++
		}
	})
	if min(verdicts[true], verdicts[false]) < 100 {
		t.Errorf("lopsided verdicts: %v", verdicts)
	}
}

func FuzzSweep(f *testing.F) {
	f.Add(slices.Repeat([]byte("seed for the draws"), 100))
	f.Fuzz(rapid.MakeFuzz(func(t *rapid.T) { sweepAgreesWithPorcupine(t) }))
}

func TestFreshAgreesWithItsDefinition(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			h := workload{ops: 7, clients: 3, keys: 1, aside: true, writes: 0.4, clears: 0.1, deletes: 0.3, unknown: 0.2}.
				run(rapid.Uint64().Draw(t, "seed"))
			values := []string{Absent}
			for i, op := range h.Ops {
				if op.writes() {
					values = append(values, op.Value)
				} else if op.Kind == Read && rapid.Bool().Draw(t, "tamper") {
					h.Ops[i].Value = rapid.SampledFrom(values).Draw(t, "value")
				}
			}
			want := freshByDefinition(h.Ops, []held{{}}, 0)
			result, err := Check(h, Fresh, anySize)
			if verdicts[want]++; errors.Is(err, ErrViolation) == want || errors.Is(err, ErrInvalid) {
				t.Fatalf("by definition %v, but %v\n%v\n%v", want, err, result, h.Ops)
			}
		}
	})
	if min(verdicts[true], verdicts[false]) < 100 {
		t.Errorf("lopsided verdicts: %v", verdicts)
	}
}

// A held value reached the origin just after the stamp since.
type held struct {
	value string
	since int64
}

// freshByDefinition tries every timeline of the origin. placed is the set of writes in timeline.
// It shares no code with Check.
func freshByDefinition(ops []Op, timeline []held, placed uint) bool {
	complete := true
	for i, op := range ops {
		if !op.writes() || op.Outcome == Failed || placed&(1<<i) != 0 {
			continue
		}
		end := op.Commit
		if end == 0 && op.Outcome == OK {
			end = op.Return
		}
		if end != 0 {
			complete = false
		} else {
			end = int64(3*len(ops) + 1)
		}
		for at := max(op.Call, timeline[len(timeline)-1].since); at < end; at++ {
			if freshByDefinition(ops, append(timeline, held{op.Value, at}), placed|1<<i) {
				return true
			}
		}
	}
	return complete && !slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == Read && !wasHeld(op, ops, timeline) })
}

func wasHeld(read Op, ops []Op, timeline []held) bool {
	var oldest int64
	for _, op := range ops {
		if op.Kind != Read && op.Kind != Write && op.Outcome == OK && op.Return < read.Call {
			oldest = max(oldest, op.Call, op.Commit)
		}
	}
	for i, h := range timeline {
		if h.value == read.Value && h.since < read.Return && (i == len(timeline)-1 || timeline[i+1].since >= oldest) {
			return true
		}
	}
	return false
}
