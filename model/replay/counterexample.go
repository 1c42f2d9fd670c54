package replay

import (
	"fmt"
	"strings"
	"sync"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
)

var recordedRuns = sync.OnceValues(func() (record.Record[results.Spec], error) {
	return (&record.Repo{Root: root}).Load[results.Spec](results.Specs)
})

// Counterexample returns the steps with which TLC refuted a broken variant, and the property that they break.
func (c Config) Counterexample() (steps []Step, violates string, err error) {
	runs, err := recordedRuns()
	if err != nil {
		return nil, "", err
	}
	run := runs[c.Spec()+"/"+c.Name()].Result
	violates, refuted := strings.CutPrefix(run.Result, "violates ")
	if !refuted || len(run.Trace) == 0 {
		return nil, "", fmt.Errorf("%s/%s has no recorded counterexample: run make tla", c.Spec(), c.Name())
	}
	for _, label := range run.Trace {
		steps = append(steps, parseStep(label))
	}
	return steps, violates, nil
}
