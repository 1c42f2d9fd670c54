package resicache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// call is what the items of one call have in common.
type call[K comparable, V any] struct {
	op      Op
	load    func(context.Context, K) (V, error)
	loadAll func(context.Context, []K) (map[K]V, error)

	began    flight.Tick
	closed   <-chan struct{} // ends its waits, when the store closes
	followed context.Context // that of a flight which it joined, for observers
}

// item is one key of one call. Get is a batch of one.
type item[K comparable, V any] struct {
	key     K
	id      string
	value   V
	err     error
	outcome Outcome

	answered bool       // value and err hold an answer from the cache or the origin
	unleased bool       // no lease is to be had; see [flight.Sighting]
	seen     wire.Grant // of the lease that was in the entry
	version  string     // of the value that was, if it is due or unusable
	carries  bool       // that value has the answer of another shape, which the load is to keep
	keyTags  []string
	counters tier.Snapshot

	*progress[K, V] // set once it is in the chain
}

// progress is what the chain adds to an item.
type progress[K comparable, V any] struct {
	verdict Verdict
	maxTTL  time.Duration // from a handler, or for a replica's lag

	// On a caller's item: the flight that it joined, and how far that had got when the caller left.
	flight     *flight.Flight[flightData[K, V]]
	leftAt     flight.State
	joinedLate bool // the flight began before the call, so it may have missed a write of a tag
	distrusts  bool // and the tags do not say otherwise

	// On a flight's item.
	shared     bool // other callers may want its answer
	granted    bool
	loaded     bool
	repeated   bool      // its first load was of no use
	body       wire.Body // the answer as stored, from which followers decode theirs
	original   *V        // a private copy of an answer that is too large to have a body
	unstorable error
	ttl        time.Duration // 0 if none is chosen yet, and negative for "do not cache"
	carried    wire.Carried
	carriedEnd time.Duration // by the link's clock
	tagging
}

// tagging is what a flight has learned from an item's tags.
type tagging struct {
	listed   wire.TagList
	unlisted error         // why a tag is missing from the list, so that the answer cannot be stored
	written  time.Duration // by the link's clock, when its key or a tag may last have been
}

// inChain returns a copy of the item that can go through the chain.
func (it *item[K, V]) inChain() *item[K, V] {
	both := &struct { // one allocation
		item     item[K, V]
		progress progress[K, V]
	}{item: *it}
	both.item.progress = &both.progress
	return &both.item
}

// bypass has the item go on without Redis.
func (it *item[K, V]) bypass(cause error) {
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = link.ErrTimeout
	}
	it.unleased = true
	it.seen = ""
	it.outcome.Bypassed = true
	it.outcome.Err = cause
}

// fail ends an item's way through the chain. An answer that it has already is never lost.
func (it *item[K, V]) fail(status Status, err error) {
	it.verdict = Terminate
	if !it.answered {
		it.outcome.Status = status
		it.err = err
	} else if !errors.Is(err, ErrRefused) {
		it.outcome.Err = err
	}
}

func (it *item[K, V]) failWriteBack(err error) {
	it.outcome.Status = WriteBackFailed
	it.outcome.Err = err
}

func (it *item[K, V]) continues() bool { return it.verdict == Continue }

// needsLoad is also true of an item that skips the chain: its caller still wants the origin's answer.
func (it *item[K, V]) needsLoad() bool {
	return it.continues() && !it.loaded || it.verdict == Skip && !it.answered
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
