package write

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestOnlySoManyNestedUpdatesKeepTheirMarks(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			outer := ctx.Value(updateKey{}).(*update)
			outer.held = slices.Repeat(outer.held, maxNested) // as if all but one had run
			defer func() { outer.held = append(outer.held[:1], outer.held[maxNested:]...) }()
			for i, unmarked := range []int{0, 1, 1} {
				_ = f.Update(ctx, []wire.Key{cache.Key(fmt.Sprint(i))}, succeed)
				expect.Same(t, "unmarked at once", len(f.taken("unmark")), unmarked)
			}
			return nil
		})
		unmarked := slices.Compact(slices.Sorted(slices.Values(f.taken("unmark"))))
		expect.Same(t, "unmarked at the end", unmarked, []string{"unmark rc:c:0", "unmark rc:c:1", "unmark rc:c:2", "unmark rc:c:key"})
	})
}

func TestTheKeysOfNestedUpdatesInDoubtAreInvalidatedTogether(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		f.Tiers = nil
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			expect.Same(t, "the inner one", f.Update(ctx, []wire.Key{other}, succeed), nil)
			return refused
		})
		f.taken("")
		time.Sleep(markTTL)
		expect.Same(t, "the end of the doubt", f.taken(""), []string{"mark rc:c:key", "mark rc:c:other", "unmark rc:c:key", "unmark rc:c:other"})
	})
}

func TestANestedUpdateMarksAgainAfterItsWrite(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			_ = f.Update(ctx, []wire.Key{other}, func(context.Context) error { return f.server.Set(other.ID, "old") })
			entry, _ := f.server.Get(other.ID) // a missing one fails below
			expect.Same(t, "the mark that was lost is back", strings.HasPrefix(entry, "M"), true)
			return nil
		})
	})
}

func TestAnUpdateThatOutlastsTheOuterOneEndsByItself(t *testing.T) {
	withWriter(t, Config{}, func(f *fixture) {
		ended := make(chan context.Context, 1)
		_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
			ended <- ctx
			return nil
		})
		expect.Same(t, "its error", f.Update(<-ended, []wire.Key{other}, succeed), nil)
		expect.Same(t, "it has left a mark", f.server.Exists(other.ID), false)
	})
}

// The outer Update may be another store's, so nothing else keeps this one open.
func TestCloseWaitsForMarksThatAnOuterUpdateWillEnd(t *testing.T) {
	for name, earlier := range map[string]int{"within the limit": 0, "past it": maxNested} {
		for _, ending := range []error{nil, refused} {
			withWriter(t, Config{}, func(f *fixture) {
				_ = f.Update(f.Context(), []wire.Key{key}, func(ctx context.Context) error {
					outer := ctx.Value(updateKey{}).(*update)
					outer.held = slices.Repeat(outer.held, 1+earlier) // as if they had run
					defer func() { outer.held = slices.Delete(outer.held, 1, 1+earlier) }()
					_ = f.Update(ctx, []wire.Key{other}, func(ctx context.Context) error {
						return f.Update(ctx, []wire.Key{cache.Key("third")}, succeed)
					})
					f.Pool.Close()
					expect.Same(t, name+", it waits for the inner marks", f.Pool.Wait(time.Millisecond) > 0, true)
					return ending
				})
				expect.Same(t, name+", what it waits for in the end", f.Pool.Wait(time.Millisecond), 0)
			})
		}
	}
}
