package resicache

import (
	"fmt"
	"testing"
)

// Dashboards go by these labels.
func TestEachPartOfAnOutcomeHasItsLabel(t *testing.T) {
	for want, parts := range map[string][]any{
		"missed hit rejected loaded write_back_failed load_failed refused unknown": {
			Missed, Hit, Rejected, Loaded, WriteBackFailed, LoadFailed, Refused, Refused + 1,
		},
		"none leader follower reentrant unknown": {NoRole, Leader, Follower, Reentrant, Reentrant + 1},
		"none empty leased marked bypassed format type oversize corrupt failover tag unknown": {
			NoMiss, MissEmpty, MissLeased, MissMarked, MissBypassed, MissFormat, MissType, MissOversize, MissCorrupt, MissFailover, MissTag, MissTag + 1,
		},
	} {
		if got := fmt.Sprintln(parts...); got != want+"\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
