package demo

import (
	"context"
	"sync"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
)

// origin records the queries for shops and pages, and delays their answers: an embedded
// database answers in microseconds, which no busy server does.
type origin struct {
	*shop.DB
	latency time.Duration

	mu      sync.Mutex
	queries []query
	next    func() // runs once, between the next query and its answer
}

type query struct {
	id int64 // of a shop, or 0
	at time.Time
}

func (o *origin) Shop(ctx context.Context, id int64) (shop.Shop, error) {
	defer o.begin(ctx, id)()
	return o.DB.Shop(ctx, id)
}

func (o *origin) Page(ctx context.Context, key shop.PageKey) (shop.Page, error) {
	defer o.begin(ctx, 0)()
	return o.DB.Page(ctx, key)
}

// begin records a query. Call delay between the query and its answer.
func (o *origin) begin(ctx context.Context, id int64) (delay func()) {
	o.mu.Lock()
	meanwhile := o.next
	o.queries, o.next = append(o.queries, query{id, time.Now()}), nil
	o.mu.Unlock()
	return func() {
		if meanwhile != nil {
			meanwhile()
		}
		sleep(ctx, o.latency)
	}
}

func (o *origin) duringNextQuery(meanwhile func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.next = meanwhile
}

// since returns the queries from a moment on, in order.
func (o *origin) since(start time.Time) (queries []query) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, q := range o.queries {
		if !q.at.Before(start) {
			queries = append(queries, q)
		}
	}
	return queries
}

// peak is the most queries that began within any one window.
func peak(queries []query, window time.Duration) (most int) {
	first := 0
	for last, q := range queries {
		for q.at.Sub(queries[first].at) >= window {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
