package resicache

import (
	"context"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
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

// buildChain leaves out the load and the store, which are steps of a flight.
func (c *Cache[K, V]) buildChain() ([]node[K, V], error) {
	chain := []node[K, V]{
		{"single_flight", OrderSingleFlight, c.singleFlight},
		{"ttl", OrderTTL, c.chooseTTL},
		{"not_found", OrderNotFound, c.rememberAbsence},
	}
	if c.options.Bloom != nil {
		chain = append(chain, node[K, V]{"bloom", OrderBloom, c.checkBloom})
	}
	if c.options.Early.Mode != EarlyOff {
		chain = append(chain, node[K, V]{"early_expiration", OrderEarlyExpiration, c.expireEarly})
	}
	taken := []int{OrderBloom, OrderSingleFlight, OrderEarlyExpiration, OrderLoad, OrderTTL, OrderNotFound}
	for i, h := range c.options.Handlers {
		if h.Handle == nil || h.Order < 1 || h.Order >= OrderStore || slices.Contains(taken, h.Order) {
			return nil, errs.Invalid("Options.Handlers[%d]: it needs a Handle, and an Order from 1 to 499 that no other handler has", i)
		}
		taken = append(taken, h.Order)
		chain = append(chain, h.node(c.store.pool))
	}
	slices.SortFunc(chain, func(a, b node[K, V]) int { return a.order - b.order })
	return chain, nil
}

// runChain runs the handlers that lie between two orders, on the items that continue.
func (c *Cache[K, V]) runChain(ctx context.Context, call *call[K, V], after, before int, items []*item[K, V]) {
	for i := range c.chain {
		n := &c.chain[i]
		if after < n.order && n.order < before {
			items = only(items, (*item[K, V]).continues)
			c.runNode(ctx, call, n, items)
		}
	}
}

func (c *Cache[K, V]) runNode(ctx context.Context, call *call[K, V], n *node[K, V], items []*item[K, V]) {
	if len(items) == 0 {
		return
	}
	ctx, turn := c.startTurn(ctx, call, n.name, n.order, items)
	defer turn.end()
	n.handle(ctx, call, items)
}

// turn is one node's turn, as observers see it. It is nil if there are none.
type turn[K comparable, V any] struct {
	observers observers
	tokens    tokens
	node      Node
	call      *call[K, V]
	items     []*item[K, V]
}

func (c *Cache[K, V]) startTurn(ctx context.Context, call *call[K, V], name string, order int, items []*item[K, V]) (context.Context, *turn[K, V]) {
	if c.store.observers == nil {
		return ctx, nil
	}
	t := &turn[K, V]{observers: c.store.observers, call: call, items: items}
	t.node = Node{Cache: c.options.Name, Op: call.op, Name: name, Order: order, Keys: len(items)}
	ctx, t.tokens = t.observers.nodeStart(ctx, t.node)
	return ctx, t
}

func (t *turn[K, V]) end() {
	if t == nil {
		return
	}
	result := NodeResult{Followed: t.call.followed}
	t.call.followed = nil
	for _, it := range t.items {
		result.Verdicts[it.verdict]++
		if it.outcome.Status == LoadFailed || it.outcome.Status == WriteBackFailed {
			result.Failed++
		}
		if it.outcome.Fenced {
			result.Fenced++
		}
	}
	t.observers.nodeEnd(t.tokens, t.node, result)
}
