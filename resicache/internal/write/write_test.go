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

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// The steps of a write of key.
const (
	filterStep   = "bloom_add rc:{c}:bloom"
	slotStep     = "tag_renew rc:#slot:{1}"
	entryStep    = "invalidate rc:c:key"
	announceStep = "announce rc:c:key"
)

var everything = Config{Filters: true, ReplicaLag: time.Second}

func succeed(context.Context) error { return nil }

func TestAWriteTakesOnlyTheStepsThatItsStoreNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		config Config
		key    wire.Key
		want   []string
	}{
		"a key":                      {Config{}, key, []string{entryStep, announceStep}},
		"with filters":               {Config{Filters: true}, key, []string{filterStep, entryStep, announceStep}},
		"with replicas too":          {everything, key, []string{filterStep, slotStep, entryStep, announceStep}},
		"a tag, which needs neither": {everything, tags.Key("t"), []string{"tag_renew rc:#tag:t", "announce rc:#tag:t"}},
	} {
		withWriter(t, c.config, func(f *fixture) {
			same(t, name, f.Invalidate(f.Context(), []wire.Key{c.key}), nil)
			same(t, name, f.taken(""), c.want)
		})
	}
}

func TestARetryTakesTheStepThatFailedAndThoseThatWaitedForIt(t *testing.T) {
	for failed, want := range map[string][]string{
		filterStep:   {filterStep},
		slotStep:     {slotStep, entryStep, announceStep},
		entryStep:    {entryStep, announceStep},
		announceStep: {announceStep},
	} {
		withWriter(t, everything, func(f *fixture) {
			f.refuse(failed)
			same(t, failed+" is postponed", errors.Is(f.Invalidate(f.Context(), []wire.Key{key}), errs.ErrNotInvalidated), true)
			same(t, "what is owed after "+failed, []bool{f.AnythingIsOwed(key), f.EntryIsOwed(key)}, []bool{true, slices.Contains(want, entryStep)})
			f.taken("")
			f.refuse("")
			f.RetryKeys(f.Context())
			same(t, "the retry of "+failed, f.taken(""), want)
			same(t, "what is owed after that", f.AnythingIsOwed(key), false)
		})
	}
}

func TestAFailedPublishOwesTheEntryOnlyIfNothingWasStored(t *testing.T) {
	for stored, want := range map[bool][]string{true: {filterStep}, false: {filterStep, entryStep, announceStep}} {
		withWriter(t, everything, func(f *fixture) {
			f.refuse(filterStep)
			_ = f.Publish(f.Context(), key, stored)
			same(t, "its steps", f.taken(""), []string{filterStep, announceStep})
			f.refuse("")
			f.RetryKeys(f.Context())
			same(t, "its retry", f.taken(""), want)
		})
	}
}

func TestAMarkIsRenewedThreeTimesInAMarkTTLAndOutlivesTwoRenewals(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error {
			same(t, "its life", f.server.TTL(key.ID), 5*time.Second)
			time.Sleep(markTTL)
			same(t, "its placing and renewals", len(f.taken("mark")), 4)
			return nil
		})
	})
}

func TestACommitInDoubtIsMarkedUntilItsTimeIsOverAndThenInvalidated(t *testing.T) {
	for name, c := range map[string]struct {
		keys []wire.Key
		last string
	}{"one key": {[]wire.Key{key}, "invalidate"}, "two": {[]wire.Key{key, other}, "unmark"}, "a tag": {[]wire.Key{tags.Key("t")}, "mark"}} {
		withWriter(t, Config{}, func(f *fixture) {
			time.Sleep(time.Minute)
			_ = f.Update(f.Context(), c.keys, func(context.Context) error {
				f.refuse("mark")
				return errors.New("no reply")
			})
			f.refuse("")
			time.Sleep(markTTL - time.Millisecond)
			same(t, "the retry just before the end", f.changeFor(f.backlog.debtOf(c.keys[0])).Marks(), true)
			same(t, "steps before the end", f.taken("invalidate"), nil)
			time.Sleep(time.Millisecond)
			same(t, "the retry at the end", f.changeFor(f.backlog.debtOf(c.keys[0])), wire.Invalidate)
			same(t, "the end for "+name, len(f.taken(c.last)), len(c.keys))
		})
	}
}

func TestOnlySoManyNestedUpdatesKeepTheirMarks(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			outer := ctx.Value(updateKey{}).(*update)
			outer.held = slices.Repeat(outer.held, maxNested) // as if all but one had run
			defer func() { outer.held = append(outer.held[:1], outer.held[maxNested:]...) }()
			for i, unmarked := range []int{0, 1, 1} {
				_ = f.Update(ctx, []wire.Key{cache.Key(fmt.Sprint(i))}, succeed)
				same(t, "unmarked at once", len(f.taken("unmark")), unmarked)
			}
			return nil
		})
		unmarked := slices.Compact(slices.Sorted(slices.Values(f.taken("unmark"))))
		same(t, "unmarked at the end", unmarked, []string{"unmark rc:c:0", "unmark rc:c:1", "unmark rc:c:2", "unmark rc:c:key"})
	})
}

func TestAWriteOfSeveralKeysThatLostAMarkRunsBothRoundsAgain(t *testing.T) {
	for name, c := range map[string]struct {
		keys   []wire.Key
		during func(*fixture)
		rounds int
	}{
		"nothing is lost": {[]wire.Key{key, other}, func(*fixture) { time.Sleep(markTTL) }, 1},
		"a mark is":       {[]wire.Key{key, other}, func(f *fixture) { f.server.Del(key.ID) }, 2},
		"that of one key": {[]wire.Key{key}, func(f *fixture) { f.server.Del(key.ID) }, 1},
		"a renewal's reply": {[]wire.Key{key, other}, func(f *fixture) {
			f.refuse("mark")
			time.Sleep(markTTL / 2)
			f.refuse("")
		}, 2},
	} {
		withWriter(t, everything, func(f *fixture) {
			same(t, name, f.Update(f.Context(), c.keys, func(context.Context) error {
				c.during(f)
				return nil
			}), nil)
			same(t, name, len(f.taken("unmark rc:c:key")), c.rounds)
		})
	}
}

func TestAClearWaitsOutTheLagOnceAndDiscardsTheFilterOnce(t *testing.T) {
	withWriter(t, everything, func(f *fixture) {
		time.Sleep(time.Minute)
		began := time.Now()
		f.refuse("scan")
		_ = f.Clear(f.Context(), cache)
		same(t, "the first try", f.taken(""), []string{"mark rc:c:", "bloom_discard rc:{c}:bloom", "scan"})
		canary := slices.IndexFunc(f.server.Keys(), func(id string) bool { return strings.Contains(id, "canary") })
		same(t, "the canary's life", f.server.TTL(f.server.Keys()[canary]), 55*time.Minute)

		f.refuse("")
		f.RetryDueClears(f.Context())
		same(t, "the second", f.taken(""), []string{"scan", "unmark rc:c:", "announce "})
		same(t, "their time", time.Since(began), time.Second)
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
		same(f, "commands before the pause is over", len(f.server.TakeLog()), 0)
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
			same(t, "the pauses", fmt.Sprint(f.pauses(6)), want)
		})
	}
}
