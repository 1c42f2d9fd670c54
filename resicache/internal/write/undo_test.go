package write

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestMarksThatFailedAreTakenBackOnceNoneIsOnItsWay(t *testing.T) {
	unmarks := []string{"tag_renew rc:#slot:{1}", "unmark rc:c:key"}
	withWriter(t, Config{ReplicaLag: time.Second}, func(f *fixture) {
		f.refuse("announce")
		same(t, "the write has failed", f.Update(f.Context(), []wire.Key{key}, succeed) != nil, true)
		same(t, "its last steps", f.taken("")[3:], unmarks)

		f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "evalsha" && cmd.Args()[1] == lua.Mark.SHA {
				time.Sleep(2 * time.Second)
				return nil
			}
			return f.onCommand(ctx, cmd)
		})
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		_ = f.Update(ctx, []wire.Key{key}, succeed)
		time.Sleep(time.Second)
		same(t, "steps while the marks are on their way", f.taken(""), nil)
		time.Sleep(time.Second)
		same(t, "steps after that", f.taken(""), unmarks)
	})
}

func TestAClearTakesBackACanaryThatMayHaveBeenPlanted(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.refuse("mark")
		_ = f.Clear(f.Context(), cache)
		same(t, "its steps", f.taken(""), []string{"mark rc:c:", "unmark rc:c:"})
	})
}

func TestKeysThatGoTogetherStayOwedUntilAllAreMarkedAtOnce(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.Tiers = nil
		f.refuse("mark")
		_ = f.InvalidateTogether(f.Context(), []wire.Key{key, other})
		f.RetryKeys(f.Context())
		same(t, "invalidated meanwhile", len(f.taken("invalidate")), 2)
		same(t, "they are owed", f.EntryIsOwed(key), true)
		f.refuse("")
		f.RetryKeys(f.Context())
		same(t, "the retry", f.taken(""), []string{"mark rc:c:key", "mark rc:c:other", "unmark rc:c:key", "unmark rc:c:other"})
		same(t, "they are owed after it", f.AnythingIsOwed(key), false)
	})
}

func TestOnlyACommitThatMayStillLandLeavesAMark(t *testing.T) {
	for failure, marked := range map[error]bool{nil: false, errs.ErrRolledBack: false, refused: true} {
		withWriter(t, Config{}, func(f *fixture) {
			_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error { return failure })
			f.RetryAll(f.Context())
			same(t, fmt.Sprint("a mark after ", failure), f.server.Exists(key.ID), marked)
		})
	}
}

func TestAClearIsOwedUntilEachOfItsStepsHasSucceeded(t *testing.T) {
	for _, step := range []string{"mark", "bloom_discard", "scan", "announce"} {
		withWriter(t, everything, func(f *fixture) {
			f.refuse(step)
			same(t, "without "+step+", it has failed and is owed", []bool{f.Clear(f.Context(), cache) != nil, f.AnythingIsOwed(key)}, []bool{true, true})
			f.refuse("")
			f.RetryAll(f.Context())
			same(t, "it is owed after the retry of "+step, f.AnythingIsOwed(key), false)
		})
	}
}

func TestTheKeysOfNestedUpdatesInDoubtAreInvalidatedTogether(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.Tiers = nil
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			same(t, "the inner one", f.Update(ctx, []wire.Key{other}, succeed), nil)
			return refused
		})
		f.taken("")
		time.Sleep(markTTL)
		same(t, "the end of the doubt", f.taken(""), []string{"mark rc:c:key", "mark rc:c:other", "unmark rc:c:key", "unmark rc:c:other"})
	})
}
