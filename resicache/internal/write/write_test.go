package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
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
			expect.Same(t, name, f.Invalidate(f.Context(), []wire.Key{c.key}), nil)
			expect.Same(t, name, f.taken(""), c.want)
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
			expect.Same(t, failed+" is postponed", errors.Is(f.Invalidate(f.Context(), []wire.Key{key}), errs.ErrNotInvalidated), true)
			expect.Same(t, "what is owed after "+failed, []bool{f.AnythingIsOwed(key), f.EntryIsOwed(key)}, []bool{true, slices.Contains(want, entryStep)})
			f.taken("")
			f.refuse("")
			f.RetryKeys(f.Context())
			expect.Same(t, "the retry of "+failed, f.taken(""), want)
			expect.Same(t, "what is owed after that", f.AnythingIsOwed(key), false)
		})
	}
}

func TestAFailedPublishOwesTheEntryOnlyIfNothingWasStored(t *testing.T) {
	for stored, want := range map[bool][]string{true: {filterStep}, false: {filterStep, entryStep, announceStep}} {
		withWriter(t, everything, func(f *fixture) {
			f.refuse(filterStep)
			_ = f.Publish(f.Context(), key, stored)
			expect.Same(t, "its steps", f.taken(""), []string{filterStep, announceStep})
			f.refuse("")
			f.RetryKeys(f.Context())
			expect.Same(t, "its retry", f.taken(""), want)
		})
	}
}

func TestAMarkIsRenewedThreeTimesInAMarkTTLAndOutlivesTwoRenewals(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error {
			expect.Same(t, "its life", f.server.TTL(key.ID), 5*time.Second)
			time.Sleep(markTTL)
			expect.Same(t, "its placing and renewals", len(f.taken("mark")), 4)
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
			expect.Same(t, "the retry just before the end", f.changeFor(f.backlog.debtOf(c.keys[0])).Marks(), true)
			expect.Same(t, "steps before the end", f.taken("invalidate"), nil)
			time.Sleep(time.Millisecond)
			expect.Same(t, "the retry at the end", f.changeFor(f.backlog.debtOf(c.keys[0])), wire.Invalidate)
			expect.Same(t, "the end for "+name, len(f.taken(c.last)), len(c.keys))
		})
	}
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
		"one that a renewal puts back": {[]wire.Key{key, other}, func(f *fixture) {
			f.server.Del(key.ID)
			time.Sleep(markTTL / 2)
		}, 2},
		"a renewal's reply": {[]wire.Key{key, other}, func(f *fixture) {
			f.refuse("mark")
			time.Sleep(markTTL / 2)
			f.refuse("")
		}, 2},
	} {
		withWriter(t, everything, func(f *fixture) {
			expect.Same(t, name, f.Update(f.Context(), c.keys, func(context.Context) error {
				c.during(f)
				return nil
			}), nil)
			expect.Same(t, name, len(f.taken("unmark rc:c:key")), c.rounds)
		})
	}
}

func TestAWriteThatIsCancelledAlreadySendsNothing(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		cancel()
		expect.Same(t, "its error", f.Update(ctx, []wire.Key{key}, succeed), context.Canceled)
		expect.Same(t, "its steps", f.taken(""), nil)
	})
}

func TestAKeyWithTooManyWritersRefusesAnother(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		marks := "M"
		for i := range wire.MaxWriters {
			marks += fmt.Sprintf("%011d%013d", i, time.Now().Add(time.Minute).UnixMilli())
		}
		expect.Same(t, "placing the marks", f.server.Set(key.ID, marks), nil)
		expect.Same(t, "the error", f.Update(f.Context(), []wire.Key{other, key}, succeed), errTooManyWriters)
	})
}

// A run of the model can be repeated only if no map decides what is sent.
func TestRetriesGoInTheOrderOfTheirKeys(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		var keys []wire.Key
		for i := range 20 {
			keys = append(keys, cache.Key(fmt.Sprint(i)))
		}
		for step, write := range map[string]func(context.Context, []wire.Key) error{"invalidate": f.Invalidate, "mark": f.InvalidateTogether} {
			f.refuse(step)
			_ = write(f.Context(), keys)
			f.refuse("")
			f.taken("")
			f.RetryKeys(f.Context())
			retried := f.taken(step)
			expect.Same(t, step+" is retried in order", len(retried) == len(keys) && slices.IsSorted(retried), true)
		}
	})
}

func TestTheStoreIsToldOfEachCacheThatIsPostponed(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		whole := map[string]bool{}
		f.Postponed = func(name string, isWhole bool, _ error) { whole[name] = isWhole }
		f.backlog.limit = 1
		f.refuse("invalidate")
		_ = f.Invalidate(f.Context(), []wire.Key{key, other, secondCache.Key("key")})
		expect.Same(t, "what it is told", whole, map[string]bool{cache.Name: true, secondCache.Name: false})
	})
}

// The link sends only the first window of a long run of calls whose context has ended.
func TestOnceALargeCommitRunsNoStepDependsOnItsCaller(t *testing.T) {
	expect.Long(t)
	keys := make([]wire.Key, 520)
	for i := range keys {
		keys[i] = cache.Key(fmt.Sprint(i))
	}
	last := keys[len(keys)-1].ID
	for ending, step := range map[error]string{nil: "unmark ", errs.ErrRolledBack: "unmark ", refused: "mark "} {
		withWriter(t, Config{Filters: true}, func(f *fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			_ = f.Update(ctx, keys, func(context.Context) error {
				cancel()
				f.taken("")
				time.Sleep(f.markRenewal())
				expect.Same(t, "renewals of the last key", len(f.taken("mark "+last)), 1)
				return ending
			})
			expect.Same(t, fmt.Sprint("its last step after ", ending), len(f.taken(step+last)), 1)
			expect.Same(t, "it is owed", f.AnythingIsOwed(keys[len(keys)-1]), false)
		})
	}
}
