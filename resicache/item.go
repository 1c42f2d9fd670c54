package resicache

import (
	"context"
	"errors"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
)

// call is what the items of one call have in common.
type call[K comparable, V any] struct {
	op      Op
	load    func(context.Context, K) (V, error)
	loadAll func(context.Context, []K) (map[K]V, error)

	began    uint64          // by the flights' clock
	patience context.Context // ends its waits for Redis
	stop     <-chan struct{} // ends its loads, when the store closes
	leading  []string        // the ids of the flights that this goroutine runs
	followed context.Context // the scope of a flight that it joined, for observers
}

// item is one key of one call. Get is a batch of one.
type item[K comparable, V any] struct {
	key     K
	id      string
	value   V
	err     error
	outcome Outcome

	answered bool   // value and err hold an answer from the cache or the origin
	unleased bool   // a lease is not to be had: there is a mark, an outage, or no patience left
	seen     string // the grant of the lease that was in the entry
	version  string // of the value that was, if it is due or unusable
	counters tier.Snapshot

	*progress[K, V] // in the chain
}

// progress is what the chain adds to an item.
type progress[K comparable, V any] struct {
	verdict    Verdict
	flight     *flight[K, V] // that the item belongs to
	grant      string
	spent      bool // the grant needs no release
	loaded     bool
	body       string // the answer as stored, from which followers decode theirs
	snapshot   *V     // a private copy of an answer that is too large to have a body
	unstorable error
	ttl        time.Duration // 0 if none is chosen yet, and negative for "do not cache"
	maxTTL     time.Duration // from a handler
}

// inChain returns a copy of the item that can go through the chain.
func (it *item[K, V]) inChain() *item[K, V] {
	both := &struct {
		item     item[K, V]
		progress progress[K, V]
	}{item: *it}
	both.item.progress = &both.progress
	return &both.item
}

func (it *item[K, V]) bypass(cause error) {
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = link.ErrTimeout
	}
	it.unleased, it.seen, it.outcome.Bypassed, it.outcome.Err = true, "", true, cause
}

// fail ends an item's way through the chain. An answer that it has already is never lost.
func (it *item[K, V]) fail(status Status, err error) {
	it.verdict = Terminate
	if !it.answered {
		it.outcome.Status, it.err = status, err
	} else if !errors.Is(err, ErrRefused) {
		it.outcome.Err = err
	}
}
