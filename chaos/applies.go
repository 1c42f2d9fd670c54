package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
)

// Why a scenario cannot run on a Service, whose origin the suite neither sees nor controls.
const (
	holdsLoad    = "it holds a load inside the origin"
	holdsCommit  = "it holds a write at its commit"
	countsLoads  = "it slows or counts the origin's loads"
	clears       = "it changes rows without telling the cache, and then clears it"
	transacts    = "it runs transactions on the suite's origin"
	locatesRows  = "it needs each row to have one Redis key"
	watchesLeaks = "it measures memory, and cannot tell the cache's from the database's"
)

// longestWindow is the longest Limits.FailoverWindow that a scenario waits out.
const longestWindow = 20 * time.Second

// excluded returns the status of a trial that is not to run, and why.
func (t *trial) excluded() (Status, string) {
	subject, s := t.subject, t.scenario
	_, fake := t.opts.Launcher.(server.Miniredis)
	switch {
	case s.needsOrigin != "" && subject.isService():
		return NotApplicable, "the subject has its own origin, and " + s.needsOrigin
	case s.OnlyServices && !subject.isService():
		return NotApplicable, "it is for a subject with its own origin; overtaken-load tests the same on this one"
	case s.localTier && !subject.LocalTier:
		return NotApplicable, "the subject has no local tier"
	case len(subject.Topologies) > 0 && !slices.Contains(subject.Topologies, s.topology()):
		return NotApplicable, "the subject is not set up for " + string(s.topology())
	case slices.Contains(subject.Unsupported, s.Name):
		return NotApplicable, "the subject does not support this deployment"
	case s.losesInvalidations() && subject.Limits.FailoverWindow > longestWindow:
		return NotApplicable, fmt.Sprintf("Subject.Limits.FailoverWindow allows stale reads for longer than the %v that it can wait", longestWindow)
	case fake && (s.real || s.topology() != server.Standalone):
		return Skipped, "miniredis cannot run this; it needs Docker or redis-server"
	}
	return "", ""
}
