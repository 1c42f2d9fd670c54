package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestAClearIsOwedUntilEachOfItsStepsHasSucceeded(t *testing.T) {
	for _, step := range []string{"mark", "bloom_discard", "scan", "announce"} {
		withWriter(t, everything, func(f *fixture) {
			f.refuse(step)
			expect.Same(t, "without "+step+", it has failed and is owed", []bool{f.Clear(f.Context(), cache) != nil, f.AnythingIsOwed(key)}, []bool{true, true})
			f.refuse("")
			f.RetryAll(f.Context())
			expect.Same(t, "it is owed after the retry of "+step, f.AnythingIsOwed(key), false)
		})
	}
}

func TestAClearTakesBackACanaryThatMayHaveBeenPlanted(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.refuse("mark")
		_ = f.Clear(f.Context(), cache)
		expect.Same(t, "its steps", f.taken(""), []string{"mark rc:c:", "unmark rc:c:"})
	})
}

func TestACanaryIsTakenBackOnlyOnceItIsNoLongerOnItsWay(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.delay(lua.Mark, 2*time.Second)
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		_ = f.Clear(ctx, cache)
		time.Sleep(3 * time.Second)
		expect.Same(t, "what is left", slices.ContainsFunc(f.server.Keys(), isCanary), false)
	})
}

func isCanary(id string) bool { return strings.Contains(id, "canary") }

func TestEachClearHasACanaryOfItsOwn(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.refuse("scan")
		for range 2 {
			_ = f.Clear(f.Context(), cache)
		}
		canaries := slices.DeleteFunc(f.server.Keys(), func(id string) bool { return !isCanary(id) })
		expect.Same(t, "the canaries", len(canaries), 2)
	})
}

func TestAClearWhoseScanWasBlindStartsAgain(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "scan" {
				cmd.Args()[3] = "what a hook has made of the pattern"
			}
			return nil
		})
		expect.Same(t, "it says so", errors.Is(f.Clear(f.Context(), cache), errBlindScan), true)
		f.server.SetFault(nil)
		f.RetryAll(f.Context())
		expect.Same(t, "it is owed after a scan that sees", f.AnythingIsOwed(key), false)
	})
}

func TestARetryPassesOverACacheThatWasClearedMeanwhile(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.retryClear(f.Context(), cache)
		expect.Same(t, "its steps", f.taken(""), nil)
	})
}

func TestAClearWaitsOutTheLagOnceAndDiscardsTheFilterOnce(t *testing.T) {
	withWriter(t, everything, func(f *fixture) {
		time.Sleep(time.Minute)
		began := time.Now()
		f.refuse("scan")
		_ = f.Clear(f.Context(), cache)
		expect.Same(t, "the first try", f.taken(""), []string{"mark rc:c:", "bloom_discard rc:{c}:bloom", "scan"})
		canary := slices.IndexFunc(f.server.Keys(), isCanary)
		expect.Same(t, "the canary's life", f.server.TTL(f.server.Keys()[canary]), 55*time.Minute)

		f.refuse("")
		f.RetryDueClears(f.Context())
		expect.Same(t, "the second", f.taken(""), []string{"scan", "unmark rc:c:", "announce "})
		expect.Same(t, "their time", time.Since(began), time.Second)
	})
}

// pauses returns the times between the tries of a Clear that keeps failing.
func (f *fixture) pauses(n int) (pauses []time.Duration) {
	_ = f.Clear(f.Context(), cache)
	f.RetryDueClears(f.Context())
	for range n {
		pause := f.backlog.caches[cache.Name].retry.due - f.Link.Now()
		pauses = append(pauses, pause)
		f.server.TakeLog()
		time.Sleep(pause - 1)
		f.RetryDueClears(f.Context())
		expect.Same(f, "commands before the pause is over", len(f.server.TakeLog()), 0)
		time.Sleep(time.Nanosecond)
		f.RetryDueClears(f.Context())
	}
	return pauses
}

func TestTheTriesOfAClearAreSpacedByWhatTheyCost(t *testing.T) {
	onScan := func(do func(redis.Cmder) error) func(*fixture) {
		return func(f *fixture) {
			f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() != "scan" {
					return nil
				}
				return do(cmd)
			})
		}
	}
	for want, fail := range map[string]func(*fixture){
		"[250ms 500ms 1s 2s 2s 2s]": func(f *fixture) { f.refuse("scan") },
		"[6s 6s 6s 6s 6s 6s]": onScan(func(redis.Cmder) error {
			time.Sleep(3 * time.Second)
			return refused
		}),
		"[250ms 500ms 1s 2s 4s 8s]": onScan(func(cmd redis.Cmder) error {
			cmd.Args()[3] = "what a hook has made of the pattern"
			return nil
		}),
	} {
		withWriter(t, Config{}, func(f *fixture) {
			fail(f)
			expect.Same(t, "the pauses", fmt.Sprint(f.pauses(6)), want)
		})
	}
}
