package resicache

import (
	"cmp"
	"context"
	"slices"
)

// The orders of the chain's own handlers. The lookup comes before them all, so
// a fresh hit meets none. The origin is read at OrderLoad.
const (
	OrderBloom           = 100
	OrderSingleFlight    = 200
	OrderEarlyExpiration = 250
	OrderLoad            = 275
	OrderTTL             = 300
	OrderNotFound        = 400
	OrderStore           = 500
)

// node is a handler over a batch: it leaves a verdict on each item.
type node[K comparable, V any] struct {
	name   string
	order  int
	handle func(context.Context, *call[K, V], []*item[K, V])
}

func (c *Cache[K, V]) buildChain() ([]node[K, V], error) {
	chain := []node[K, V]{
		{"bloom", OrderBloom, c.checkBloom},
		{"single_flight", OrderSingleFlight, c.singleFlight},
		{"early_expiration", OrderEarlyExpiration, c.expireEarly},
		{"load", OrderLoad, c.load},
		{"ttl", OrderTTL, c.chooseTTL},
		{"not_found", OrderNotFound, c.rememberAbsence},
		{"store", OrderStore, c.fill},
	}
	for i, h := range c.options.Handlers {
		taken := slices.ContainsFunc(chain, func(n node[K, V]) bool { return n.order == h.Order })
		if h.Handle == nil || taken || h.Order < 1 || h.Order >= OrderStore {
			return nil, invalid("Options.Handlers[%d]: it needs a Handle, and an Order from 1 to 499 that no other handler has", i)
		}
		chain = append(chain, node[K, V]{cmp.Or(h.Name, "custom"), h.Order, h.handleEach})
	}
	slices.SortFunc(chain, func(a, b node[K, V]) int { return a.order - b.order })
	return slices.DeleteFunc(chain, func(n node[K, V]) bool {
		return n.order == OrderBloom && c.options.Bloom == nil || n.order == OrderEarlyExpiration && c.options.Early.Mode == EarlyOff
	}), nil
}

// resume runs the handlers after an order. A handler that wraps the later ones
// calls it for them, as a fragment of the same chain, and then terminates.
func (c *Cache[K, V]) resume(ctx context.Context, call *call[K, V], after int, items []*item[K, V]) {
	for i := range c.chain {
		n := &c.chain[i]
		if n.order <= after {
			continue
		}
		active := only(items, func(it *item[K, V]) bool {
			return it.verdict == Continue || it.verdict == Skip && n.order == OrderLoad && !it.answered
		})
		switch {
		case len(active) == 0:
		case c.space.observers == nil:
			n.handle(ctx, call, active)
		default:
			c.handleObserved(ctx, call, n, active)
		}
	}
}

func (c *Cache[K, V]) handleObserved(ctx context.Context, call *call[K, V], n *node[K, V], items []*item[K, V]) {
	event := Node{Cache: c.options.Name, Op: call.op, Name: n.name, Order: n.order, Keys: len(items)}
	ctx, scopes := c.space.observers.nodeStart(ctx, event)
	defer func() {
		result := NodeResult{Followed: call.followed}
		call.followed = nil
		for _, it := range items {
			result.Verdicts[it.verdict]++
			if it.outcome.Status == LoadFailed || it.outcome.Status == WriteBackFailed {
				result.Failed++
			}
			if it.outcome.Fenced {
				result.Fenced++
			}
		}
		c.space.observers.nodeEnd(scopes, event, result)
	}()
	n.handle(ctx, call, items)
}

// only returns the elements that pass, without a copy if all do.
func only[T any](all []T, pass func(T) bool) []T {
	for i, element := range all {
		if !pass(element) {
			some := slices.Clone(all[:i])
			for _, element := range all[i+1:] {
				if pass(element) {
					some = append(some, element)
				}
			}
			return some
		}
	}
	return all
}
