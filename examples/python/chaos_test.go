// Package python_test demands that the chaos suite finds the bug in app.py.
package python_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/examples/internal/servicetest"
)

func TestPythonServiceHasAStaleFill(t *testing.T) {
	const race, control = "racing-fill", "read-after-invalidate"
	report := servicetest.Run(t, "chaos.yaml", servicetest.Scenarios(t)+","+race+","+control, cli.ExitViolated)
	for _, r := range report.Results {
		switch {
		case r.Scenario == race:
			stale := slices.Equal(r.Broken(), []chaos.Promise{chaos.Fresh, chaos.HarmlessTasks})
			if !stale || r.Reason != "" || !strings.Contains(r.Details(), `a fill of "product" that a write had overtaken left a stale value`) {
				t.Errorf("%s is %s %v, but must find the stale fill and nothing else", race, r.Status, r.Broken())
			}
		case r.Scenario == control && r.Status != chaos.Passed:
			t.Errorf("%s is %s, but must pass: it has no race, so the service is broken in another way", control, r.Status)
		case r.Scenario == "moved-name", r.Scenario == "partition":
			// These also find that its client stays with a primary that has become a replica, so that writes keep failing.
		case r.Status == chaos.Inconclusive, slices.ContainsFunc(r.Broken(), isNotStaleness):
			t.Errorf("%s is %s %v, but stale reads are all that is wrong with the service", r.Scenario, r.Status, r.Broken())
		}
	}
}

func isNotStaleness(p chaos.Promise) bool { return p != chaos.Fresh && p != chaos.HarmlessTasks }
