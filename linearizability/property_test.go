package linearizability

import (
	"errors"
	"flag"
	"os"
	"testing"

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
		unstamped: rapid.SampledFrom([]float64{0, 0.5, 1}).Draw(t, "unstamped"),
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
				traffic := workload{ops: 30, clients: rapid.IntRange(1, 32).Draw(t, "clients"), keys: 2, writes: 0.3, deletes: 0.3}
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
