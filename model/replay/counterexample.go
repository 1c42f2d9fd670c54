package replay

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
)

// recordedRun is what the specs' record has of one configuration.
type recordedRun struct {
	Result string   `json:"result"`
	Trace  []string `json:"trace"`
}

var recordedRuns = sync.OnceValues(func() (runs map[string]recordedRun, err error) {
	data, err := os.ReadFile(root + "/specs/runs.json")
	if err != nil {
		return nil, err
	}
	return runs, json.Unmarshal(data, &runs)
})

// Counterexample returns the steps with which TLC refuted a broken variant, and the property that they break.
func (c Config) Counterexample() (steps []Step, violates string, err error) {
	runs, err := recordedRuns()
	if err != nil {
		return nil, "", err
	}
	run := runs[c.Spec()+"/"+c.Name()]
	violates, refuted := strings.CutPrefix(run.Result, "violates ")
	if !refuted || len(run.Trace) == 0 {
		return nil, "", fmt.Errorf("%s/%s has no recorded counterexample: run make tla", c.Spec(), c.Name())
	}
	for _, label := range run.Trace {
		steps = append(steps, parseStep(label))
	}
	return steps, violates, nil
}
