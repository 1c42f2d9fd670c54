package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/migrate"
)

func TestNestedNotFoundIsCachedInNeitherFormat(t *testing.T) {
	const order, owner = 1, 2
	for name, phase := range phases {
		t.Run(name, func(t *testing.T) {
			w := miniWorld(t)
			in := w.start(phase)
			passing := func(ctx context.Context, _ int) (row, error) { return in.Get(ctx, owner, w.load) }
			wrapping := func(ctx context.Context, id int) (row, error) {
				_, err := passing(ctx, id)
				return row{}, fmt.Errorf("its owner: %w", err)
			}

			_, err := in.Get(t.Context(), order, wrapping)
			want(t, "a wrapped one is a failure", err != nil && !errors.Is(err, resicache.ErrNotFound), true)
			want(t, "failed loads", in.Stats().Failures[migrate.Load], 1)
			_, err = in.Get(t.Context(), order, passing)
			want(t, "a passed one", err, resicache.ErrNotFound)

			w.wantOld(order, noEntry)
			_, _, err = in.next.Peek(t.Context(), order)
			want(t, "the new entry", err, resicache.ErrMiss)
		})
	}
}

func TestVerdictsOfALoadersOwnCallsDoNotMatch(t *testing.T) {
	for name, phase := range phases {
		t.Run(name, func(t *testing.T) {
			in := miniWorld(t).start(phase)
			_, err := in.Get(t.Context(), 1, func(context.Context, int) (row, error) { return row{}, resicache.ErrNotRun })
			want(t, "a failure that is not ErrNotRun", err != nil && !errors.Is(err, resicache.ErrNotRun), true)
		})
	}
}

func TestLoaderOfAnOldMissDoesNotChooseTheOuterTTL(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.ShadowRead)
	w.commit(2)
	_, outcome, err := in.next.Fetch(t.Context(), 1, func(ctx context.Context, _ int) (row, error) {
		return in.Get(ctx, 2, func(ctx context.Context, id int) (row, error) {
			resicache.SetTTL(ctx, time.Nanosecond)
			resicache.SetKeyTTL(ctx, "a key of another type", 0)
			return w.load(ctx, id)
		})
	})
	w.must(err)
	want(t, "the outer value is stored", outcome.Stored, true)
}
