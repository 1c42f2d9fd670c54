package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// ordersAndOwners are two caches that remember absence. The origin has no owner.
func (w *world) ordersAndOwners() (orders, owners *instance) {
	orders = w.cache(options{NotFoundTTL: time.Hour})
	return orders, orders.cache(options{Name: "owner", NotFoundTTL: time.Hour, LocalEntries: 10})
}

// ownerReads are the ways to learn that the owner is missing.
func (c *instance) ownerReads() map[string]loader {
	c.holds("held", "")
	return map[string]loader{
		"a load":      func(ctx context.Context, key string) (string, error) { return c.Get(ctx, key, c.w.load) },
		"a local hit": func(ctx context.Context, _ string) (string, error) { return c.Get(ctx, "held", c.w.load) },
		"Refresh":     func(ctx context.Context, key string) (string, error) { return c.Refresh(ctx, key, c.w.load) },
		"Peek": func(ctx context.Context, _ string) (string, error) {
			value, _, err := c.Peek(ctx, "held")
			return value, err
		},
	}
}

func wrapping(load loader) loader {
	return func(ctx context.Context, key string) (string, error) {
		_, err := load(ctx, key)
		return "", fmt.Errorf("%w: %w", errOrigin, err)
	}
}

func isFailure(t checker, err error) {
	t.Helper()
	is(t, err, errOrigin)
	check(t, !errors.Is(err, resicache.ErrNotFound), "a failure matches ErrNotFound: %v", err)
}

func TestWrappedNotFoundOfANestedReadFailsTheLoad(t *testing.T) {
	inBubble(t, func(w *world) {
		orders, owners := w.ordersAndOwners()
		for how, read := range owners.ownerReads() {
			r := orders.fetch(w.ctx, how, wrapping(read))
			isFailure(w, r.err)
			equal(w, r.Status, resicache.LoadFailed)
			equal(w, w.entry(how), "")

			isFailure(w, receive(w, orders.beginMany(func(ctx context.Context, _ []string) (map[string]string, error) {
				_, err := wrapping(read)(ctx, how)
				return nil, err
			}, how)).err)
		}
	})
}

func TestPassedNotFoundOfANestedReadIsNotCached(t *testing.T) {
	inBubble(t, func(w *world) {
		orders, owners := w.ordersAndOwners()
		for how, read := range owners.ownerReads() {
			equal(w, orders.fetch(w.ctx, how, read).err, resicache.ErrNotFound)
			equal(w, w.entry(how), "")

			// Nor by way of a load of its own key.
			orders.fetch(w.ctx, how, func(ctx context.Context, key string) (string, error) { return orders.Get(ctx, key, read) }).gives(w, "")
			equal(w, w.entry(how), "")
		}
	})
}

func TestLoadersOwnNotFoundIsCached(t *testing.T) {
	inBubble(t, func(w *world) {
		orders, owners := w.ordersAndOwners()
		for how, load := range map[string]loader{
			"wrapped": wrapping(w.load),
			"after a nested read": func(ctx context.Context, key string) (string, error) {
				if _, err := owners.Get(ctx, key, w.load); !errors.Is(err, resicache.ErrNotFound) {
					return "", errOrigin
				}
				return "", resicache.ErrNotFound
			},
			"from its own key": wrapping(func(ctx context.Context, key string) (string, error) { return orders.Get(ctx, key, w.load) }),
		} {
			orders.fetch(w.ctx, how, load).gives(w, "")
			orders.hits(how, "")
		}
	})
}

func TestNotFoundOfAnOuterLoadersKeyIsNotTheInnerOnesOwn(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		c.fetch(w.ctx, "outer", func(ctx context.Context, _ string) (string, error) {
			return c.Get(ctx, "inner", func(ctx context.Context, _ string) (string, error) { return c.Get(ctx, "outer", w.load) })
		}).gives(w, "")
		equal(w, w.entry("inner"), "")
	})
}

func refusingWith(load loader) options {
	o := handlers(handler(1, func(ctx context.Context, r *request) resicache.Verdict {
		_, err := load(ctx, r.Key())
		return r.Refuse(err)
	}))
	o.Name = "refusing"
	return o
}

func TestHandlerThatWrapsANestedNotFoundFailsTheRead(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		read := func(ctx context.Context, key string) (string, error) { return c.Get(ctx, key, w.load) }
		isFailure(w, c.cache(refusingWith(wrapping(read))).fetch(w.ctx, "k", w.load).err)
		equal(w, c.cache(refusingWith(read)).fetch(w.ctx, "k", w.load).err, resicache.ErrNotFound)
	})
}

func TestVerdictsOfALoadersOwnCallsDoNotMatch(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{})
		for _, verdict := range []error{resicache.ErrMiss, resicache.ErrFenced, resicache.ErrNotRun, resicache.ErrWriteFailed, resicache.ErrNotInvalidated} {
			load := wrapping(func(context.Context, string) (string, error) { return "", verdict })
			_, refreshErr := c.Refresh(w.ctx, "k", load)
			batch := receive(w, c.beginMany(func(ctx context.Context, _ []string) (map[string]string, error) {
				_, err := load(ctx, "k")
				return nil, err
			}, "k"))
			for _, err := range []error{c.fetch(w.ctx, "k", load).err, refreshErr, batch.err, c.cache(refusingWith(load)).fetch(w.ctx, "k", w.load).err} {
				is(w, err, errOrigin)
				check(w, !errors.Is(err, verdict), "the outer call's error matches %v", verdict)
			}
		}
	})
}
