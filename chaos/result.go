package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/explain"
)

// A Promise is one clause of ResiCache's promise.
type Promise string

// The promises. Package resicache states them in full.
const (
	Fresh          Promise = "P1" // no read that begins after an invalidation returns what it replaced
	Linearizable   Promise = "P2" // with Update, a key is one register, even if the writer crashes
	OneLoad        Promise = "P3" // concurrent misses share one load, but not its first caller's fate
	HarmlessTasks  Promise = "P4" // a delayed load or command installs nothing stale
	Available      Promise = "P5" // Redis failures neither fail reads, nor hold them long, nor flood the origin
	NoFalseAbsence Promise = "P6" // an announced row is never reported absent
	Clean          Promise = "P7" // Close leaves no goroutine, subscription or lease
)

// Promises lists them all.
func Promises() []Promise {
	return []Promise{Fresh, Linearizable, OneLoad, HarmlessTasks, Available, NoFalseAbsence, Clean}
}

// A Status is the verdict on one scenario for one subject.
type Status string

// The statuses. Violated and Inconclusive fail a run.
const (
	Passed        Status = "passed"
	Violated      Status = "violated"     // it broke a promise that it makes
	Waived        Status = "waived"       // it broke only promises that it does not make
	Inconclusive  Status = "inconclusive" // no fault fired, too few operations succeeded, or the run broke off
	Skipped       Status = "skipped"      // the servers at hand cannot run it
	NotApplicable Status = "n/a"          // the subject lacks the feature or topology
)

// Failed reports whether the status fails a run.
func (s Status) Failed() bool { return s == Violated || s == Inconclusive }

// A Finding is one way in which a promise was broken.
type Finding struct {
	Promise Promise `json:"promise"`
	Waived  bool    `json:"waived,omitempty"`
	Text    string  `json:"text"`  // describes the first occurrence
	Count   int     `json:"count"` // how often it occurred
	// View is porcupine's page for a violation in the history.
	View string `json:"-"`

	story *explain.Story
}

// A Figure is something that a scenario measured.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

// Result is the outcome of one scenario for one subject.
type Result struct {
	Subject  string    `json:"subject"`
	Scenario string    `json:"scenario"`
	Status   Status    `json:"status"`
	Reason   string    `json:"reason,omitempty"` // why it was inconclusive, skipped or not applicable
	Seconds  float64   `json:"seconds,omitempty"`
	Faults   int       `json:"faults,omitempty"` // that fired
	Ops      int       `json:"ops,omitempty"`    // that succeeded, and were checked
	Loads    int       `json:"loads,omitempty"`  // that the origin saw
	Findings []Finding `json:"findings,omitempty"`
	Figures  []Figure  `json:"figures,omitempty"`
	// Counts are those of a Counter, summed over its instances.
	Counts map[string]int `json:"counts,omitempty"`
	// Advice, for a failure, names the settings to change if the subject is behaving as intended.
	Advice []string `json:"advice,omitempty"`
	// Rerun is the command line that repeats a run with findings or an inconclusive one.
	Rerun string `json:"rerun,omitempty"`
	// History is the file in which the offending history was saved, as JSON Lines.
	History string `json:"history,omitempty"`
}

// Broken lists the promises that the findings are about, in order.
func (r Result) Broken() []Promise {
	return slices.DeleteFunc(Promises(), func(p Promise) bool {
		return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Promise == p })
	})
}

// Figure returns the figure of that name.
func (r Result) Figure(name string) (value float64, ok bool) {
	for _, f := range r.Figures {
		if f.Name == name {
			return f.Value, true
		}
	}
	return 0, false
}

// Details gives the reason, the findings, the advice and how to rerun, a line or more each.
func (r Result) Details() string {
	var lines []string
	if r.Reason != "" {
		lines = append(lines, r.Reason)
	}
	for _, f := range r.explainedFirst() {
		line := fmt.Sprintf("%s: %s", f.Promise, f.Text)
		if f.Count > 1 && f.story == nil {
			line += fmt.Sprintf(" (%d times)", f.Count)
		}
		lines = append(lines, line)
	}
	for _, advice := range r.Advice {
		lines = append(lines, "advice: "+advice)
	}
	if r.History != "" {
		lines = append(lines, "history: "+r.History)
	}
	if r.Rerun != "" {
		lines = append(lines, "rerun: "+r.Rerun)
	}
	return strings.Join(lines, "\n")
}

// Report is the outcome of a run.
type Report struct {
	Started  time.Time         `json:"started"`
	Seconds  float64           `json:"seconds"`
	Seed     uint64            `json:"seed"`
	Server   string            `json:"server"`   // such as "redis 7.0.15"
	Launcher string            `json:"launcher"` // how the servers were run
	Machine  string            `json:"machine"`
	Claims   map[string]string `json:"claims"` // by subject
	Results  []Result          `json:"results"`
}

// Count returns how many results have one of the statuses.
func (r Report) Count(statuses ...Status) (n int) {
	for _, result := range r.Results {
		if slices.Contains(statuses, result.Status) {
			n++
		}
	}
	return n
}

// Failed reports whether a result failed, or none was judged.
func (r Report) Failed() bool {
	return r.Count(Violated, Inconclusive) > 0 || r.Count(Passed, Waived) == 0
}
