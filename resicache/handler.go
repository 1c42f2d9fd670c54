package resicache

import (
	"cmp"
	"context"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

// Verdict is a handler's answer for one key.
type Verdict uint8

const (
	// Continue goes on to the next handler.
	Continue Verdict = iota
	// Skip passes over the remaining handlers: the caller gets the origin's answer, and nothing is stored.
	Skip
	// Terminate ends the read here. If it has no answer yet, it fails with [ErrRefused].
	Terminate
)

func (v Verdict) String() string { return label(v, "continue", "skip", "terminate") }

// Handler is a user's step in the chain. It may refuse a load, skip the store or
// shorten a TTL, but not supply a value. Below [OrderSingleFlight] it runs for
// each caller that misses, and above it once for each flight.
type Handler[K comparable, V any] struct {
	// Name labels it for observers.
	Name string
	// Order places it: from 1 to 499, and unlike any other handler's.
	Order int
	// Handle is called for each key. A panic fails that key with a [*PanicError].
	Handle func(context.Context, *Request[K, V]) Verdict
}

// Request is a handler's view of one key, valid until Handle returns.
type Request[K comparable, V any] struct {
	item    *item[K, V]
	refusal error
}

// Key returns the key.
func (r *Request[K, V]) Key() K { return r.item.key }

// Value returns the value that the origin gave, if it has given one. Do not change it.
func (r *Request[K, V]) Value() (value V, ok bool) {
	if !r.item.loaded || r.item.err != nil {
		return value, false
	}
	return r.item.value, true
}

// ShortenTTL limits how long the answer is cached. Under a millisecond, it is not cached.
func (r *Request[K, V]) ShortenTTL(ttl time.Duration) { r.item.limitTTL(ttl) }

// Refuse returns Terminate, and makes err the error of a read that has no answer yet.
// As with a loader, an err that wraps a nested read's [ErrNotFound] does not match it.
func (r *Request[K, V]) Refuse(err error) Verdict {
	r.refusal = err
	return Terminate
}

func (h Handler[K, V]) node(pool *work.Pool) node[K, V] {
	return node[K, V]{cmp.Or(h.Name, "custom"), h.Order, func(ctx context.Context, _ *call[K, V], items []*item[K, V]) {
		ctx = nested.Enter(ctx, nil)
		for _, it := range items {
			h.handle(ctx, pool, it)
		}
	}}
}

func (h Handler[K, V]) handle(ctx context.Context, pool *work.Pool, it *item[K, V]) {
	request := &Request[K, V]{item: it}
	pool.Guard(func() {
		it.verdict = min(h.Handle(ctx, request), Terminate)
	}, func(crash error) {
		if crash != nil || it.verdict == Terminate {
			it.fail(Refused, cmp.Or(crash, nested.UserError(request.refusal, ErrNotFound), ErrRefused))
		}
	})
}
