package resicache

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/flight"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

var errKeyChanged = errs.Invalid("key: what it points to changed while it was being loaded")

// load is one call of the loader, for the items of a group that need it.
type load[K comparable, V any] struct {
	cache   *Cache[K, V]
	call    *call[K, V]
	items   []*item[K, V]
	keys    []K
	ids     []string
	choices choices
	scope   *work.Scope
	cancel  context.CancelFunc
	turn    *turn[K, V]

	// A loader that was abandoned may write these at any time.
	began tags.Moment
	rows  []row[V]
	err   error

	abandoned error // why, if it was

	// Room for a load of one key.
	oneKey [1]K
	oneID  [1]string
}

// row is the origin's answer for one key.
type row[V any] struct {
	value  V
	err    error
	chosen choice // by the loader
}

// beginLoad runs the handlers that come before the load, and returns the items that they leave to load.
func (g *group[K, V]) beginLoad() []*item[K, V] {
	c := g.cache
	loading := g.in(flight.Load)
	g.renewGrants(loading)
	items := itemsOf(loading)
	c.runChain(g.ctx, &g.call, g.after, OrderLoad, items)
	if c.pins() {
		g.pinKeyTags(items)
	}
	return only(items, (*item[K, V]).needsLoad)
}

func (g *group[K, V]) newLoad(items []*item[K, V]) *load[K, V] {
	c := g.cache
	l := &load[K, V]{cache: c, call: &g.call, items: items}
	l.keys = slices.Grow(l.oneKey[:0], len(items))
	l.ids = slices.Grow(l.oneID[:0], len(items))
	for _, it := range items {
		l.keys = append(l.keys, it.key)
		l.ids = append(l.ids, it.id)
		if it.outcome.Role != Reentrant {
			it.outcome.Role = Leader
		}
	}
	l.choices.keys = &c.keys
	l.choices.tagged = c.tagged()
	// A Refresh often follows a write that was not announced.
	wantsPrimary := g.call.op == OpRefresh || items[0].repeated
	l.choices.replicaWillDo = !wantsPrimary && c.replicaWillDo(c.store.link.Now(), items...)
	ctx := g.ctx
	ctx, l.turn = c.startTurn(ctx, &g.call, "load", OrderLoad, items)
	ctx, l.cancel = context.WithTimeoutCause(ctx, c.options.LoadTimeout, ErrLoadTimeout)
	g.allowOneLoad() // one that is repeated has a timeout of its own
	l.scope = c.loads.NewScope(nested.Enter(ctx, &l.choices), &g.deadline, l.ids, g.ids)
	return l
}

// run may hang, so it touches no item.
func (l *load[K, V]) run() {
	l.err = l.scope.Start()
	if l.err != nil {
		return
	}
	defer l.scope.Finish()
	l.cache.counters.loads.Add(1)
	l.err = l.checkKeys()
	if l.err != nil {
		return
	}
	l.began = l.cache.store.tags.Now()
	rows, err := l.callLoader()
	l.rows = rows
	l.err = cmp.Or(err, l.choices.end(), l.checkKeys())
}

// checkKeys fails if a key no longer has its id. A load can outlast its call,
// whose caller then reuses what the key points to: another key's row would be stored.
func (l *load[K, V]) checkKeys() error {
	if l.cache.keys.SelfContained {
		return nil
	}
	for i, key := range l.keys {
		if id, _ := l.cache.keys.ID(key); id != l.ids[i] {
			return errKeyChanged
		}
	}
	return nil
}

// callLoader returns a row for each key, unless the loader fails.
func (l *load[K, V]) callLoader() ([]row[V], error) {
	if l.call.load == nil {
		values, err := l.call.loadAll(l.scope, slices.Clone(l.keys)) // it may change its slice
		if err != nil {
			return nil, batchError(err)
		}
		return matchRows(&l.cache.keys, l.keys, l.ids, values), nil
	}
	value, err := l.call.load(l.scope, l.keys[0])
	err = nested.UserError(err, ErrNotFound)
	switch {
	case err == nil:
		return []row[V]{{value: value}}, nil
	case errors.Is(err, ErrNotFound):
		return []row[V]{{err: err}}, nil
	}
	return nil, err
}

// abandon follows a loader's crash, or the end of its context.
func (l *load[K, V]) abandon(cause error) {
	l.abandoned = cause
	l.scope.Abandon()
}

// failure tells the load's own timeout from a caller's deadline.
func (l *load[K, V]) failure() error {
	err := l.abandoned
	if err == nil {
		err = l.err
	}
	ended, cause := l.scope.Err(), context.Cause(l.scope)
	switch {
	case ended == nil || !errors.Is(err, ended) && !errors.Is(err, cause):
		return err
	case errors.Is(cause, ErrLoadTimeout):
		return ErrLoadTimeout
	}
	return ended
}

// endLoad gives the items what the loader returned, and returns those that must be loaded once more.
func (g *group[K, V]) endLoad() (again []*item[K, V]) {
	l := g.load
	g.load = nil
	defer l.turn.end()
	defer l.cancel()
	if err := l.failure(); err != nil {
		for _, it := range l.items {
			it.fail(LoadFailed, err)
		}
		return nil
	}
	for i, id := range l.ids {
		l.rows[i].chosen = l.choices.of(id)
	}
	var pins *tags.Pins
	if g.cache.tagged() {
		pins = g.pinNamedTags(l)
	}
	for i, it := range l.items {
		ofKey := it.tagging
		r := l.rows[i]
		if pins != nil {
			r.err = cmp.Or(l.listNamedTags(it, r.chosen.tags, pins), r.err)
		}
		switch {
		case r.err != nil && !errors.Is(r.err, ErrNotFound):
			it.fail(LoadFailed, r.err)
		case l.mustRepeat(it, ofKey):
			it.tagging = ofKey
			it.repeated = true
			again = append(again, it)
		default:
			l.takeRow(it, r)
		}
	}
	return again
}

// mustRepeat reports whether the tags that the loader named call for a second load, from the primary.
func (l *load[K, V]) mustRepeat(it *item[K, V], ofKey tagging) bool {
	readReplica := l.choices.asked && l.choices.replicaWillDo
	replicaWasBehind := readReplica && !l.cache.replicaWillDo(l.began.Time, it)
	// A Refresh is for storing, and now its tags are older than a load would be.
	refreshInVain := l.call.op == OpRefresh && ofKey.unlisted == nil && errors.Is(it.unlisted, ErrFenced)
	return !it.repeated && (replicaWasBehind || refreshInVain)
}

func (l *load[K, V]) takeRow(it *item[K, V], r row[V]) {
	c := l.cache
	c.accept(it, r.value, r.err)
	it.ttl = r.chosen.ttl
	if nested.Passed(r.err) { // it says that another row is missing, and no write of that row would remove this entry
		it.ttl = notCached
	}
	// A loader that never asked may have read a replica. Then its answer must not outlast the lag.
	lag := c.store.options.ReplicaLag
	if lag > 0 && it.granted && !l.choices.asked && !c.replicaWillDo(l.began.Time, it) {
		it.limitTTL(it.written + lag - c.store.link.Now())
	}
}
