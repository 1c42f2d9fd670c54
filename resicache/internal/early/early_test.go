package early

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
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

func TestEachPolicyJudgesAValueThroughoutItsLife(t *testing.T) {
	const day = 24 * time.Hour
	const now = 20_000 * day
	for _, ttl := range []time.Duration{time.Millisecond, time.Second, time.Minute, 400 * day} {
		policies := []Policy{{}}
		for _, threshold := range []float64{0.125, 0.5, 0.875} {
			policies = append(policies, Policy{Threshold: threshold})
			for _, span := range []time.Duration{ttl / 16, ttl / 4, 5 * ttl} {
				policies = append(policies, Policy{Threshold: threshold, Grace: span}, Policy{Threshold: threshold, StaleFor: span})
			}
		}
		for _, p := range policies {
			for _, edge := range []time.Duration{ttl, time.Duration(p.Threshold * float64(ttl)), p.Grace, p.Grace / 2, 0, -p.StaleFor} {
				for _, left := range []time.Duration{edge + 1, edge, edge - 1} {
					for _, refreshFrom := range []time.Duration{0, now, now + 1, now + 9*ttl} {
						for _, kind := range []wire.Kind{wire.Value, wire.Absent} {
							checkAge(t, p, wire.Entry{Kind: kind, TTL: ttl, Expires: now + left, RefreshFrom: refreshFrom}, now)
						}
					}
				}
			}
		}
	}
}

func checkAge(t *testing.T, p Policy, e wire.Entry, now time.Duration) {
	t.Helper()
	dueAt := e.Expires - time.Duration(p.Threshold*float64(e.TTL))
	var want Age
	switch {
	case p == Policy{}, e.Kind == wire.Absent, p.Grace > 0 && now+p.Grace >= e.Expires:
		want.Unchanged = e.Expires - now // nothing is left to do, and a copy ends with its entry
	case p.Grace > 0:
		want = Age{Due: now >= dueAt, Unchanged: dueAt - now}
	default:
		want = Age{Due: now >= max(dueAt, e.RefreshFrom), Stale: p.StaleFor > 0 && now >= e.Expires, Unchanged: dueAt - now}
	}
	full := e // with the fields that have no say
	full.Identity, full.Version, full.Body, full.Tags = "primary1", "version", "body", "tags"
	for _, entry := range []wire.Entry{e, full} {
		policy, judged := p, entry
		if got := policy.Age(&judged, now); got != want {
			t.Fatalf("%+v on %+v at %v: got %+v, want %+v", p, entry, now, got, want)
		}
		if policy != p || judged != entry {
			t.Fatalf("%+v on %+v at %v: it changed them to %+v and %+v", p, entry, now, policy, judged)
		}
	}
}

func TestOneOfManyCallersGetsTheClaimOfEachKey(t *testing.T) {
	var ids []string
	padding := strings.Repeat("x", 100)
	for i := range 2000 {
		ids = append(ids, fmt.Sprint(padding, i, padding))
	}
	var claims Claims
	for range 2 {
		granted := make([]atomic.Int32, len(ids))
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for i, id := range ids {
					if claims.Claim(id) {
						granted[i].Add(1)
					}
				}
			})
		}
		callers.Wait()
		for i, id := range ids {
			if n := granted[i].Load(); n != 1 {
				t.Fatalf("key %d was claimed %d times", i, n)
			}
			claims.Release(id)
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

func TestAClaimOutlastsAnyTimeAndAnyNumberOfRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var claims, ofOtherStore Claims
		for attempt := range 300 {
			if claims.Claim("a") != (attempt == 0) || !ofOtherStore.Claim("a") {
				t.Fatalf("attempt %d: each store must grant only its first claim", attempt)
			}
			ofOtherStore.Release("a")
			time.Sleep(time.Hour)
		}
		claims.Release("a")
		if !claims.Claim("a") {
			t.Fatal("one release must free the key")
		}
	})
}
