package early

import (
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestAge(t *testing.T) {
	const now, ttl time.Duration = 1000, 100
	reloads, shortens, servesStale := Policy{Threshold: 0.25}, Policy{Threshold: 0.25, Grace: 10}, Policy{Threshold: 0.25, StaleFor: 50}
	for name, row := range map[string]struct {
		policy        Policy
		absent        bool
		left, refresh time.Duration // from now
		want          Age
	}{
		"no policy":                  {left: 1, want: Age{Unchanged: 1}},
		"no policy, past its TTL":    {left: -1, want: Age{Unchanged: -1}},
		"an absence":                 {policy: reloads, absent: true, left: 5, want: Age{Unchanged: 5}},
		"not yet due":                {policy: reloads, left: 26, want: Age{Unchanged: 1}},
		"just due":                   {policy: reloads, left: 25, want: Age{Due: true}},
		"being reloaded":             {policy: reloads, left: 25, refresh: 1},
		"kept for another policy":    {policy: reloads, left: 0, want: Age{Due: true, Unchanged: -25}},
		"shortened despite a reload": {policy: shortens, left: 11, refresh: 1, want: Age{Due: true, Unchanged: -14}},
		"within its grace":           {policy: shortens, left: 10, want: Age{Unchanged: 10}},
		"nearly stale":               {policy: servesStale, left: 1, want: Age{Due: true, Unchanged: -24}},
		"stale":                      {policy: servesStale, left: 0, want: Age{Due: true, Stale: true, Unchanged: -25}},
		"stale and being reloaded":   {policy: servesStale, left: -5, refresh: 1, want: Age{Stale: true, Unchanged: -30}},
	} {
		entry := wire.Entry{Kind: wire.Value, TTL: ttl, Expires: now + row.left, RefreshFrom: now + row.refresh}
		if row.absent {
			entry.Kind = wire.Absent
		}
		if got := row.policy.Age(&entry, now); got != row.want {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
	}
}

func TestKeyIsClaimedOnceUntilItIsReleased(t *testing.T) {
	var claims Claims
	if !claims.Claim("a") || !claims.Claim("b") || claims.Claim("a") {
		t.Fatal("only the first claim of each key must succeed")
	}
	claims.Release("a")
	if !claims.Claim("a") || claims.Claim("b") {
		t.Fatal("a release must free its own key, and no other")
	}
}
