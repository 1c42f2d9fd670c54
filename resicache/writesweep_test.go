package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache"
)

// The places in which an old answer can outlive a write. A trial has a new key for each.
const (
	inTiers      = "copied"   // a value in Redis and in both stores' tiers
	asAbsence    = "absent"   // likewise an absence
	inFilter     = "rejected" // by the Bloom guard
	inOwnLoad    = "own load" // of the writer's store, which has read the origin
	inOthersLoad = "other load"
	inPage       = "page" // of a second cache, built from the row inTiers
)

var (
	rowPlaces = []string{inTiers, asAbsence, inFilter, inOwnLoad, inOthersLoad}
	allPlaces = append([]string{inPage}, rowPlaces...)
	tagPlaces = []string{inPage, inTiers, asAbsence, inOwnLoad, inOthersLoad}
)

// writeCall is one way to tell the cache of a commit.
type writeCall struct {
	places []string
	byTag  bool
	marks  bool // it is given the commit to run; the others follow it
	stores bool // Set and Refresh, which remember no failure before their fill
	call   func(ctx context.Context, t *trial) error
}

func commitChanges(ctx context.Context, t *trial) error {
	return t.writer.rows.Commit(ctx, t.changes(), t.commit)
}

var writeCalls = map[string]writeCall{
	"Invalidate": {places: rowPlaces, call: func(ctx context.Context, t *trial) error {
		return t.writer.rows.Invalidate(ctx, t.keys(rowPlaces...)...)
	}},
	"Clear": {places: rowPlaces, call: func(ctx context.Context, t *trial) error { return t.writer.rows.Clear(ctx) }},
	"Store.Invalidate": {places: allPlaces, call: func(ctx context.Context, t *trial) error {
		return t.writer.rows.Store.Invalidate(ctx, t.changes())
	}},
	"InvalidateTags": {places: tagPlaces, byTag: true, call: func(ctx context.Context, t *trial) error {
		return t.writer.rows.InvalidateTags(ctx, t.keys(tagPlaces...)...)
	}},
	"UpdateMany": {places: rowPlaces, marks: true, call: func(ctx context.Context, t *trial) error {
		return t.writer.rows.UpdateMany(ctx, t.keys(rowPlaces...), t.commit)
	}},
	"Commit":         {places: allPlaces, marks: true, call: commitChanges},
	"Commit of tags": {places: tagPlaces, byTag: true, marks: true, call: commitChanges},
	"Set": {places: []string{inFilter}, stores: true, call: func(ctx context.Context, t *trial) error {
		return t.writer.rows.Set(ctx, t.key(inFilter), "new")
	}},
	"Refresh": {places: []string{inTiers}, stores: true, call: func(ctx context.Context, t *trial) error {
		_, err := t.writer.rows.Refresh(ctx, t.key(inTiers), t.asking)
		return err
	}},
}

// stepFault is what happens in place of sending one step.
type stepFault struct {
	name   string
	lasts  bool // it strikes the later steps too, until the call's result has been checked
	strike func(t *trial, send func() error) error
}

// overtaken is a delay in which later steps land, and which is no timeout.
const overtaken = 100 * time.Millisecond

func refuseStep(*trial, func() error) error { return memredis.Refusal("BUSY Redis is busy") }

var (
	stepRefused = stepFault{name: "is refused", strike: refuseStep}
	restRefused = stepFault{name: "is refused, as is the rest", lasts: true, strike: refuseStep}
	replyLost   = stepFault{name: "loses its reply", strike: func(_ *trial, send func() error) error { return errors.Join(send(), errSevered) }}
	callerLeft  = stepFault{name: "lands after its caller has left", strike: func(t *trial, send func() error) error {
		t.cancel()
		time.Sleep(overtaken)
		return send()
	}}
	storeClosed = stepFault{name: "meets Close", strike: func(t *trial, send func() error) error {
		t.closed <- async(t.writer.rows.Close)
		time.Sleep(overtaken)
		return send()
	}}
)

// faultsAt saves time where a call's steps are much alike: two faults take turns, and Close meets only the first step.
func (c writeCall) faultsAt(step int) []stepFault {
	switch {
	case c.stores:
		return []stepFault{stepRefused, callerLeft, restRefused, replyLost, storeClosed}
	case step == 0:
		return []stepFault{stepRefused, callerLeft, restRefused, storeClosed}
	case step%2 == 0:
		return []stepFault{stepRefused, callerLeft, restRefused}
	}
	return []stepFault{stepRefused, replyLost}
}

// Another store reads between any two steps, so it caches whatever a wrong order would let it.
func TestEveryWriteLeavesNothingStaleWhicheverStepFails(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	// UpdateMany and InvalidateTags take no step that these do not.
	for _, name := range []string{"Invalidate", "Clear", "Store.Invalidate", "Commit", "Commit of tags", "Set", "Refresh"} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(p pair) {
				s := newWriteScene(p, writeCalls[name], storeOptions{Namespace: "lagging", ReplicaLag: shortLag})
				for at := range s.try(noStep, stepFault{}) {
					for _, fault := range s.faultsAt(at) {
						s.try(at, fault)
					}
				}
			})
		})
	}
}

func TestEveryWriteLeavesNothingStaleUnderAnyStoreOptions(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	for name, call := range writeCalls {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(p pair) {
				backlog := 1
				if slices.Contains(call.places, inPage) {
					backlog = 0 // nothing is promised for a page whose write overflows
				}
				for _, o := range []storeOptions{
					{Namespace: "no-tiers", NoLocalTiers: true},
					{Namespace: "no-guards", NoBloomGuards: true, MaxBacklog: backlog},
				} {
					if o.NoLocalTiers && !slices.Contains(call.places, inFilter) {
						continue
					}
					s := newWriteScene(p, call, o)
					steps := s.try(noStep, stepFault{})
					if o.MaxBacklog > 0 {
						s.try(steps/2, restRefused)
					}
					s.close()
				}
			})
		})
	}
}

// shortLag outlasts the pause before a retry.
const shortLag = 300 * time.Millisecond

// commitWithin commits a row that the replica gets just within a lag.
func (p pair) commitWithin(lag time.Duration, key, value string) {
	p.put(key, value)
	time.AfterFunc(lag-time.Millisecond, func() { p.replica.put(key, value) })
}

// rowsAndPages is the two caches of one store.
type rowsAndPages struct{ rows, pages *instance }

// writeScene is a writer and a reader, which go through one trial after another.
type writeScene struct {
	pair
	writeCall
	options        storeOptions
	writer, reader rowsAndPages
	meanwhile      rowsAndPages // the reader, but with no copy of a page that would spare it a new build
	stepper        *stepper
	trials         int
}

func newWriteScene(p pair, call writeCall, o storeOptions) *writeScene {
	s := &writeScene{pair: p, writeCall: call, options: o}
	o.MarkTTL = 30 * time.Millisecond // the reader builds the filter, and waits this out
	s.reader = s.caches(p.store(o))
	s.meanwhile = rowsAndPages{s.reader.rows, s.reader.rows.cache(options{Name: "pages", Tags: s.tags()})}
	s.replaceWriter()
	return s
}

func (s *writeScene) caches(n *node) rowsAndPages {
	o := options{NotFoundTTL: time.Hour, Tags: s.tags()}
	if !s.options.NoLocalTiers {
		o.LocalEntries = 1000
	}
	o.Name = "pages"
	pages := n.cache(o)
	if s.guarded() {
		o.Bloom = &resicache.Bloom[string]{Keys: s.knownKeys, ExpectedKeys: 1000, FalsePositiveRate: 1e-6}
	}
	o.Name = "c"
	return rowsAndPages{n.cache(o), pages}
}

// tags gives each key a tag of its own name, if the call writes tags.
func (c writeCall) tags() func(string) []string {
	if !c.byTag {
		return nil
	}
	return func(key string) []string { return []string{key} }
}

func (s *writeScene) guarded() bool {
	return slices.Contains(s.places, inFilter) && !s.options.NoBloomGuards
}

func (s *writeScene) replaceWriter() {
	n, stepper := s.steppedStore(s.options)
	s.writer, s.stepper = s.caches(n), stepper
}

func (s *writeScene) close() {
	ok(s, errors.Join(s.writer.rows.Close(), s.reader.rows.Close()))
}

func (s *writeScene) keyOf(place string, trial int) string {
	return fmt.Sprint(place, " ", s.options.Namespace, trial)
}

// knownKeys are those that the origin has, or that any trial will need in the filter.
func (s *writeScene) knownKeys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for trial := range 100 {
			for _, place := range []string{inTiers, asAbsence, inOwnLoad, inOthersLoad} {
				yield(s.keyOf(place, trial), nil)
			}
		}
		s.keys(ctx)(yield)
	}
}

// trial is one call of a write.
type trial struct {
	writeScene
	name      string
	cancel    context.CancelFunc
	closed    chan (<-chan error) // takes the writer's Close, if a fault calls it
	loads     *gate
	committed atomic.Bool
}

const noStep = -1

// try runs a trial with a fault at one step, and returns how many steps the call took.
func (s *writeScene) try(at int, fault stepFault) int {
	name := s.options.Namespace
	if at != noStep {
		name += fmt.Sprint(", step ", at, " ", fault.name)
	}
	s.trials++
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	t := &trial{writeScene: *s, name: name, cancel: cancel, closed: make(chan (<-chan error), 1), loads: s.gate()}
	t.spreadOldAnswers()

	var steps, running atomic.Int64
	var returned, healed atomic.Bool
	s.stepper.take.Store(new(func(step string, send func() error) error {
		if usesGrant(step) && (returned.Load() || !s.stores) { // of a read
			return send()
		}
		running.Add(1)
		defer running.Add(-1)
		n := int(steps.Add(1)) - 1
		if n == at || fault.lasts && n > at && !healed.Load() {
			return fault.strike(t, send)
		}
		defer t.readMeanwhile()
		return send()
	}))
	if !s.marks {
		ok(t, t.commit(ctx))
	}
	err := s.call(ctx, t)
	returned.Store(true)
	taken := int(steps.Load())
	check(t, at < taken && (at != noStep || err == nil), "%s: got %v after %d steps", name, err, taken)

	closing := len(t.closed) > 0
	readers := []rowsAndPages{t.writer, t.reader}
	if closing {
		readers = readers[1:]
	}
	t.checkResult(err, readers)
	healed.Store(true)
	if closing {
		ok(t, receive(t, <-t.closed))
		s.replaceWriter()
	} else {
		t.writer.rows.awaitRecovery()
	}
	eventually(t, "every step has landed", func() bool { synctest.Wait(); return running.Load() == 0 })
	t.stepper.take.Store(nil)
	mayStayMarked := fault.lasts || errors.Is(err, resicache.ErrNotInvalidated)
	t.checkRecovery(err, readers, mayStayMarked)
	return taken
}

func (t *trial) key(place string) string { return t.keyOf(place, t.trials) }

// keys returns those of the places that the call covers.
func (t *trial) keys(places ...string) (keys []string) {
	for _, place := range places {
		if slices.Contains(t.places, place) {
			keys = append(keys, t.key(place))
		}
	}
	return keys
}

func (t *trial) changes() *resicache.Changes {
	if t.byTag {
		return tagChanges(t.keys(allPlaces...)...)
	}
	changes := keyChanges(t.writer.pages, t.key(inPage))
	changes.Add(t.writer.rows.Cache, t.keys(rowPlaces...)...)
	return changes
}

func (t *trial) commit(context.Context) error {
	if t.marks {
		t.readMeanwhile()
	}
	for _, key := range t.keys(rowPlaces...) {
		t.commitWithin(t.options.ReplicaLag, key, "new")
		if t.stores { // which say nothing of replicas
			t.replica.put(key, "new")
		}
	}
	t.committed.Store(true)
	if t.marks {
		t.readMeanwhile()
	}
	return nil
}

// spreadOldAnswers also leaves evidence that a replica will do.
func (t *trial) spreadOldAnswers() {
	for _, key := range t.keys(inTiers, inOwnLoad, inOthersLoad) {
		t.put(key, "old")
		t.replica.put(key, "old")
	}
	if t.guarded() && !strings.HasPrefix(t.raw(t.options.Namespace+":{c}:bloom"), "1R") {
		ok(t, t.reader.rows.RebuildBloom(t.ctx))
	}
	for place, c := range map[string]*instance{inOwnLoad: t.writer.rows, inOthersLoad: t.reader.rows} {
		for _, key := range t.keys(place) {
			c.begin(t.ctx, key, t.heldLoad)
			receive(t, t.loads.entered)
		}
	}
	for _, c := range []rowsAndPages{t.reader, t.writer} {
		eventually(t, "the tier has a lease", func() bool { return c.rows.Health().LocalTier == nil })
		t.read(c, inPage, inTiers, asAbsence)
		t.read(c, inPage, inTiers, asAbsence)
		for _, key := range t.keys(inTiers, asAbsence) {
			equal(t, c.rows.peek(key).Local, !t.options.NoLocalTiers)
		}
	}
	if t.guarded() {
		t.reader.rows.rejects(t.key(inFilter))
	}
	time.Sleep(t.options.ReplicaLag * 11 / 10)
}

func (t *trial) heldLoad(ctx context.Context, key string) (string, error) {
	value, err := t.asking(ctx, key)
	t.loads.entered <- ctx
	select {
	case <-t.loads.opened:
		return value, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// read returns the keys at these places whose answer is not the new one. The page comes first, while its row may be old.
func (t *trial) read(c rowsAndPages, places ...string) (stale []string) {
	keys := t.keys(places...)
	if len(keys) > 0 && keys[0] == t.key(inPage) {
		page := c.pages.fetch(t.ctx, keys[0], func(ctx context.Context, _ string) (string, error) {
			return c.rows.Get(ctx, t.key(inTiers), t.asking)
		})
		if page.value != "new" {
			stale = append(stale, keys[0])
		}
		keys = keys[1:]
	}
	found, err := c.rows.GetMany(t.ctx, keys, t.askingAll)
	if err != nil {
		t.Errorf("%s: a read failed: %v", t.name, err)
	}
	return append(stale, slices.DeleteFunc(keys, func(key string) bool { return found[key] == "new" })...)
}

func (t *trial) expectFresh(when string, c rowsAndPages, places ...string) {
	if stale := t.read(c, places...); len(stale) > 0 {
		t.Errorf("%s: %s, %q are stale (on the writer's store: %v)", t.name, when, stale, c == t.writer)
	}
}

// readMeanwhile passes over the keys for whose lease it would wait.
func (t *trial) readMeanwhile() {
	time.Sleep(time.Microsecond) // for an announcement to arrive
	switch {
	case t.stores:
		t.reader.rows.peek(t.key(t.places[0]))
	case t.marks && t.committed.Load():
		t.expectFresh("after the commit", t.reader, inPage, inTiers, asAbsence, inFilter)
	default:
		t.read(t.meanwhile, inPage, inTiers, asAbsence, inFilter)
	}
}

// checkResult has reads begin as the call returns, and only then lets the old loads end.
func (t *trial) checkResult(err error, readers []rowsAndPages) {
	if t.marks {
		equal(t, errors.Is(err, resicache.ErrNotRun), !t.committed.Load())
	}
	check(t, t.stores || err == nil || errors.Is(err, resicache.ErrNotInvalidated) == t.committed.Load(), "%s: got %v", t.name, err)
	var reads []<-chan bool
	for _, c := range readers {
		if err == nil || c == t.writer && errors.Is(err, resicache.ErrNotInvalidated) {
			reads = append(reads, async(func() bool {
				t.expectFresh(fmt.Sprint("after the result ", err), c, allPlaces...)
				return true
			}))
		}
	}
	synctest.Wait()
	t.loads.open()
	for _, read := range reads {
		receive(t, read)
	}
}

func (t *trial) checkRecovery(err error, readers []rowsAndPages, mayStayMarked bool) {
	for _, c := range readers {
		if err == nil || errors.Is(err, resicache.ErrNotInvalidated) {
			t.expectFresh("in the end", c, allPlaces...)
		} else if key := t.key(t.places[0]); t.stores && strings.HasSuffix(t.raw(t.options.Namespace+":c:"+key), "new") {
			c.rows.peek(key).gives(t, "new") // a fill that has landed was announced, whatever the result
		}
	}
	if mayStayMarked {
		return
	}
	for _, key := range t.redis.Keys(t.ctx, "*"+t.key("")).Val() {
		check(t, !strings.HasPrefix(t.raw(key), "M"), "%s: %q is still marked", t.name, key)
	}
}
