// Package replay ties the TLA+ specs to the code. Each spec has a driver, which
// makes the real cache and scripts take the spec's steps. The tests use it in two ways:
//
//   - They walk TLC's state graph of each replay-*.cfg, and compare the spec's
//     facts with the real system's after every step.
//   - They force on the code the schedule that breaks each broken-*.cfg, and check
//     that the promise survives it.
//
// docs/evidence/replay.md says how to add a spec.
package replay

import (
	"errors"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Spec ties one module in specs/tla to its driver.
type Spec struct {
	Name string
	// Start makes a fresh system, inside a synctest bubble.
	Start func(Setup) Driver
	// Sample is about how many steps of each graph a plain go test replays.
	Sample int
	// OnRedis is set if the driver also works on a real server, whose clock is not the bubble's.
	OnRedis bool
	// Undriven gives the reason for each broken-*.cfg, by name, whose counterexample cannot be forced on the code.
	Undriven map[string]string
}

// Driver is the real system during one behaviour.
type Driver interface {
	// Do does what the spec's environment does in a step, and lets the code come to rest.
	// It returns ErrRefused if the code is not in a state to take the step.
	Do(Step) error
	// Facts says of the real system, in any order, what tla/Replay<Spec>.tla says of the spec.
	Facts() []string
	// Promise is called once, after a counterexample's last step. It reports how the
	// promise was broken, now or at an earlier step. It may run the system on to find out.
	Promise() error
	// Close ends every goroutine.
	Close()
}

// ErrRefused fails the replay of a graph. A counterexample goes on with its next step:
// to refuse a step is one way for the code to keep the rule that the broken spec lacks.
var ErrRefused = errors.New("the code does not take this step")

// Setup is what a driver starts from.
type Setup struct {
	Constants Constants
	// Steps is the whole behaviour, for a driver that must prepare for a later step.
	Steps []Step
	// Violates names the property that a counterexample breaks. It is empty for a graph's behaviour.
	Violates string
	// Choose picks a number below n, for what a counterexample's steps leave open, such
	// as the initial state. The counterexample is run once for each combination of picks.
	Choose func(n int) int

	// Redis is a real server under the -redis flag, and otherwise Servers[0].
	Redis sim.Redis
	// Servers are four simulated ones. They keep their data and settings between behaviours.
	Servers []*sim.Memory
}

// Directed reports whether the steps are a counterexample's.
func (s Setup) Directed() bool { return s.Violates != "" }

// Step is the spec's step variable. A graph's steps may have more words than a counterexample's.
type Step struct {
	Action, Who string
	What        string // the remaining words

	// Facts hold in the spec after the step. A counterexample has none.
	Facts []string
	// Hints are the facts that begin with "hint ", less that word. They are not compared.
	Hints []string
}

func parseStep(label string) Step {
	words := strings.Fields(label)
	words = append(words, make([]string, max(2-len(words), 0))...)
	return Step{Action: words[0], Who: words[1], What: strings.Join(words[2:], " ")}
}

// Expects reports whether the step has this fact or hint.
func (s Step) Expects(text string) bool {
	return slices.Contains(s.Facts, text) || slices.Contains(s.Hints, text)
}

func (s Step) String() string { return strings.TrimSpace(s.Action + " " + s.Who + " " + s.What) }
