package system

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/resicache"
)

var (
	errOrigin = errors.New("the origin failed")
	errPanic  = errors.New("the function is to panic")
)

// load is one call of a loader.
type load struct {
	ctx   context.Context
	call  *call
	keys  []*key
	began time.Time
	dice  dice

	asks, readsReplica bool
	texts              map[string]string
	finish             func(error)
	nesting            bool // it is in a read of the cache, and so needs no slot
	ended              bool
}

func (l *load) live() bool { return !l.ended && l.ctx.Err() == nil }

// loader returns the function that a call passes to the cache. The root does all its work.
func (w *world) loader(c *call) loader {
	cache, ignoresContext := c.keys[0].cache, c.stubborn || !w.healed && c.dice.chance(w.Failing)
	return func(ctx context.Context, names []string) (map[string]string, error) {
		l := &load{ctx: ctx, call: c, keys: each(names, func(name string) *key { return w.key(cache, name) })}
		defer w.post(loadEnded, c.name, func() { w.endLoad(l) })
		if ignoresContext {
			ctx = w.ctx
		}
		err := w.await(ctx, c.name+names[0], func(finish func(error)) {
			l.finish = finish
			w.beginLoad(l)
		})
		if errors.Is(err, errPanic) {
			panic(err)
		}
		if err != nil {
			return nil, err
		}
		return l.texts, nil
	}
}

func (w *world) beginLoad(l *load) {
	c := l.call
	if l.ended || c.in.crashed {
		l.finish(errOrigin)
		return
	}
	l.began, l.dice, l.texts = time.Now(), c.dice.fork(), map[string]string{}
	w.loads = append(w.loads, l)
	w.checkLoad(l)
	w.chooseDatabase(l)
	w.nameTags(l)
	switch {
	case c.load != nil:
		c.load(l)
	case len(l.keys) == 1 && l.keys[0].cache != pages && c.within == nil && !c.hurried && l.dice.chance(2):
		w.readWithin(l, l.keys, func(result) { w.access(l, func() { w.holdAnswer(l) }) })
	case c.barrier != nil:
		w.access(l, func() { w.holdAnswer(l) })
	case c.hurried:
		w.access(l, func() { l.finish(nil) })
	default:
		w.after(w.pause(l.dice, w.LeaseTTL), func() { w.access(l, func() { w.holdAnswer(l) }) })
	}
}

// chooseDatabase asks the cache, as most loaders do. One that does not reads the primary, so that its answer can be judged.
func (w *world) chooseDatabase(l *load) {
	l.asks = l.call.load != nil || !l.dice.chance(10)
	l.readsReplica = l.asks && !resicache.MustReadPrimary(l.ctx)
	if l.readsReplica && (w.ReplicaLag == 0 || l.call.kind == "Refresh") {
		w.violate("P1", l.keys[0].id, "the loader of %v was told that a replica will do", l.call)
	}
	if l.readsReplica {
		for _, k := range l.keys {
			w.checkQuiet(l, k, append(tagIDs(w.keyTags(l.call.in, k)), w.slotTagOf(k)))
		}
	}
}

func (w *world) nameTags(l *load) {
	for _, k := range l.keys {
		switch {
		case k.named == nil || l.call.in.untagged:
		case len(l.keys) == 1:
			resicache.Tag(l.ctx, k.named...)
		default:
			resicache.TagKey(l.ctx, k.name, k.named...)
		}
	}
}

// access reads the origin or, for pages, the cache of rows.
func (w *world) access(l *load, then func()) {
	switch {
	case l.ended:
	case l.keys[0].cache == pages:
		w.buildPages(l, then)
	default:
		for _, k := range l.keys {
			w.readRow(l, k)
		}
		then()
	}
}

func (w *world) readRow(l *load, k *key) {
	answer, behind := k.Origin(), w.onReplica(k)
	if l.readsReplica {
		w.reach("replica read", true)
		w.reach("replica was behind", behind.Version < answer.Version)
		answer = behind
	}
	w.log([]string{k.id}, "  the loader of %v reads %v: %v (replica %t)", l.call, k, answer, l.readsReplica)
	v := w.answerWith(l, k, answer)
	behind.Tags = slices.Concat(w.keyTags(l.call.in, k), v.Tags)
	v.doubtful = !l.asks && !behind.Absent && k.CheckStored(behind) != nil && !w.mayBeStale(l.began)
}

func (w *world) answerWith(l *load, k *key, answer model.Answer) *value {
	v := &value{Answer: answer, key: k, by: l.call.in, loadBegan: l.began}
	if l.readsReplica {
		v.fromReplica = l
	}
	if !l.call.in.untagged {
		v.Tags = k.named
	}
	if !answer.Absent {
		l.texts[k.name] = w.textOf(v)
	}
	return v
}

// readWithin has a loader read the cache, in a call that is checked like any other.
func (w *world) readWithin(l *load, keys []*key, got func(result)) {
	kind := "GetMany"
	if len(keys) == 1 {
		kind = "Get"
	}
	inner := w.newCall(step{dice: l.dice, in: l.call.in}, kind, keys)
	inner.within = l
	inner.ctx, inner.cancel = context.WithCancel(l.ctx)
	l.nesting = true
	w.read(inner, func(r result) {
		l.nesting = l.ctx.Err() != nil
		got(r)
	})
}

func (w *world) buildPages(l *load, then func()) {
	w.readWithin(l, each(l.keys, func(k *key) *key { return k.row }), func(r result) {
		if r.err != nil && !errors.Is(r.err, resicache.ErrNotFound) {
			w.failLoad(l, errOrigin)
			return
		}
		w.reach("page built from a cached row", r.outcome.Status == resicache.Hit)
		for _, k := range l.keys {
			if row := w.valueIn(r.texts[k.name]); row != nil {
				w.answerWith(l, k, model.Answer{Version: row.Version})
			}
		}
		then()
	})
}

// holdAnswer is the time in which a write can overtake a load.
func (w *world) holdAnswer(l *load) {
	finish := func() {
		switch d := l.dice; {
		case l.ended:
		case !w.healed && d.chance(w.Failing):
			w.failLoad(l, d.oneOf(errOrigin, errOrigin, errOrigin, errPanic))
		case d.chance(3):
			resicache.SetTTL(l.ctx, d.oneOf(0, w.TTL/10, 3*w.TTL))
			fallthrough
		default:
			w.log(idsOf(l.keys), "  the loader of %v returns", l.call)
			l.finish(nil)
		}
	}
	if b := l.call.barrier; b != nil {
		b.wait(finish)
	} else if !w.contest("load", step{dice: l.dice, in: l.call.in, key: l.dice.oneOf(l.keys...), call: l.call}, 3*readLease, finish) {
		w.after(w.pause(l.dice, w.LeaseTTL), finish)
	}
}

func (w *world) failLoad(l *load, err error) {
	w.log(idsOf(l.keys), "  the loader of %v fails", l.call)
	for _, k := range l.keys {
		l.call.in.loadFailed[k] = time.Now().Add(2*w.Timeout + 2*harmless) // its callers hear once the lease is released
	}
	l.finish(err)
}

func (w *world) endLoad(l *load) {
	in := l.call.in
	if w.isCrowded(in) {
		in.crowded = time.Now().Add(2*w.Timeout + 2*harmless)
	}
	if !l.call.hurried {
		in.heldUp = time.Now()
	}
	l.ended = true
	in.loadEnded = time.Now()
	w.loads = without(w.loads, l)
}

// scanner lists a cache's keys for its filter, from the database's replica.
func (w *world) scanner(in *instance, cache cacheName) func(context.Context) iter.Seq2[string, error] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			var found []*key
			err := w.await(ctx, in.name+string(cache), func(finish func(error)) {
				found = only(w.keys[cache], func(k *key) bool { return !w.onReplica(k).Absent })
				w.log([]string{cache.filterID()}, "%v scans the origin's %s", in, cache)
				in.scanned[cache] = time.Now()
				w.holdScan(step{dice: in.dice.fork(), in: in, key: in.dice.oneOf(w.keys[cache]...)}, finish)
			})
			if err != nil {
				yield("", err)
				return
			}
			for _, k := range found {
				if !yield(k.name, nil) {
					return
				}
			}
		}
	}
}

func (w *world) holdScan(s step, finish func(error)) {
	var err error
	if !w.healed && s.dice.chance(w.Failing) {
		err = errOrigin
	}
	if !w.contest("scan of the origin", s, 3*readLease, func() { finish(err) }) {
		w.after(w.pause(s.dice, w.LeaseTTL), func() { finish(err) })
	}
}
