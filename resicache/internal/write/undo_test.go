package write

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestMarksThatFailedAreTakenBackOnceNoneIsOnItsWay(t *testing.T) {
	unmarks := []string{"tag_renew rc:#slot:{1}", "unmark rc:c:key"}
	withWriter(t, Config{ReplicaLag: time.Second}, func(f *fixture) {
		f.refuse("announce")
		expect.Same(t, "the write has failed", f.Update(f.Context(), []wire.Key{key}, succeed) != nil, true)
		expect.Same(t, "its last steps", f.taken("")[3:], unmarks)

		f.delay(lua.Mark, 2*time.Second)
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		_ = f.Update(ctx, []wire.Key{key}, succeed)
		time.Sleep(time.Second)
		expect.Same(t, "steps while the marks are on their way", f.taken(""), nil)
		time.Sleep(time.Second)
		expect.Same(t, "steps after that", f.taken(""), unmarks)
	})
}

func TestKeysThatGoTogetherStayOwedUntilAllAreMarkedAtOnce(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.Tiers = nil
		f.refuse("mark")
		_ = f.InvalidateTogether(f.Context(), []wire.Key{key, other})
		f.RetryKeys(f.Context())
		expect.Same(t, "invalidated meanwhile", len(f.taken("invalidate")), 2)
		expect.Same(t, "they are owed", f.EntryIsOwed(key), true)
		f.refuse("")
		f.RetryKeys(f.Context())
		expect.Same(t, "the retry", f.taken(""), []string{"mark rc:c:key", "mark rc:c:other", "unmark rc:c:key", "unmark rc:c:other"})
		expect.Same(t, "they are owed after it", f.AnythingIsOwed(key), false)
	})
}

func TestOnlyACommitThatMayStillLandLeavesAMark(t *testing.T) {
	for failure, marked := range map[error]bool{nil: false, errs.ErrRolledBack: false, refused: true} {
		withWriter(t, Config{}, func(f *fixture) {
			_ = f.Update(f.Context(), []wire.Key{key}, func(context.Context) error { return failure })
			f.RetryAll(f.Context())
			expect.Same(t, fmt.Sprint("a mark after ", failure), f.server.Exists(key.ID), marked)
		})
	}
}

func TestKeysGoIntoTheBacklogTogetherIfOneUnmarkFails(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.refuse("tag_renew")
		_ = f.Update(f.Context(), []wire.Key{key, tags.Key("t")}, succeed)
		expect.Same(t, "the key that was unmarked is owed with the tag", f.backlog.debtOf(key).together, true)
	})
}
