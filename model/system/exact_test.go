package system

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A seed fails in the middle of a long run, and is then run alone.
func TestSeedReplaysExactlyInAProcessOfItsOwn(t *testing.T) {
	if !*steady {
		t.Skip("SKIPPED: make sim-exact runs this, on a runtime that leaves nothing to chance")
	}
	simulator := NewSimulator()
	for seed := *firstSeed; seed < *firstSeed+uint64(*runs); seed++ {
		trace := run(t, simulator, seed).Trace()
		alone := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSystem$", "-test.v", "-steady", "-trace", "-runs=1", fmt.Sprint("-seed=", seed))
		output, err := alone.CombinedOutput()
		if err != nil {
			t.Fatalf("seed %d alone: %v\n%s", seed, err, output)
		}
		_, replay, _ := strings.Cut(string(output), ": ") // behind the place of the log
		if line, replayed := firstDifference(trace, replay); line != replayed {
			t.Errorf("seed %d parts ways:\n%s\n%s", seed, line, replayed)
		}
	}
}

// firstDifference returns equal lines if replay begins with all of trace, however it is indented.
func firstDifference(trace, replay string) (line, replayed string) {
	for line = range strings.Lines(trace) {
		replayed, replay, _ = strings.Cut(replay, "\n")
		if line, replayed = strings.TrimSpace(line), strings.TrimSpace(replayed); line != replayed {
			break
		}
	}
	return line, replayed
}
