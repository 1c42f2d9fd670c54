package migrate_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/migrate"
)

// The client would wait an hour for each reply.
func TestAFrozenOldFormatHoldsNoCall(t *testing.T) {
	for phase, counted := range map[migrate.Phase]failures{
		migrate.ShadowRead: {migrate.OldRead: 1, migrate.OldDelete: 3},
		migrate.DualWrite:  {migrate.OldWrite: 1, migrate.OldDelete: 3},
		migrate.Cutover:    {migrate.OldDelete: 3},
	} {
		w := miniWorld(t)
		in := w.start(phase, func(o *options) { o.Old.Timeout = 20 * time.Millisecond })
		w.inject(proxy.Rule{Fault: proxy.BlackholeRequests})
		w.commit(1)
		want(t, "the read", in.get(1), 1)
		for _, err := range []error{in.put(1), in.Invalidate(t.Context(), 1)} {
			for _, kind := range []error{migrate.ErrOldNotDeleted, resicache.ErrNotInvalidated, resicache.ErrUnavailable} {
				want(t, "the error is "+kind.Error(), errors.Is(err, kind), true)
			}
		}
		err := in.Update(t.Context(), 1, func(context.Context) error { return errors.New("rolled back") })
		want(t, "a failed write passes for a committed one", errors.Is(err, resicache.ErrNotInvalidated), false)
		want(t, "failures", in.Stats().Failures, counted)
	}
}

func TestAServerErrorIsNamedByItsCode(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.Cutover)
	w.inject(proxy.Rule{Fault: proxy.ReadOnly, Command: "DEL"})
	if err := in.Invalidate(t.Context(), 1); err == nil || !strings.HasSuffix(err.Error(), ": READONLY") {
		t.Fatalf("got %v", err)
	}
}

func TestTheOldEntryIsDeletedWhenTheNewCacheFails(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.ShadowRead)
	w.oldGet(1)
	w.must(in.store.Close())
	want(t, "the read", in.get(1), 0)
	want(t, "the update was not run", errors.Is(in.put(1), resicache.ErrNotRun), true)
	w.wantOld(1, "")
	want(t, "the invalidation failed", errors.Is(in.Invalidate(t.Context(), 1), resicache.ErrClosed), true)
	w.wantOld(1, noEntry)
	want(t, "failures", in.Stats().Failures, failures{migrate.Shadow: 1, migrate.NewWrite: 2})
}

func TestAnUnreadableEntryIsRepaired(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.ShadowRead)
	w.commit(1)
	w.must(w.rdb.Set(t.Context(), oldKey(1), "{", 0).Err())
	want(t, "reads", []int{in.get(1), in.get(1)}, []int{1, 1})
	want(t, "stats", in.Stats(), migrate.Stats{OldHits: 1, OldMisses: 1, Matches: 1, Loads: 2, Failures: failures{migrate.OldDecode: 1}})
}

func TestAValueThatCannotBeEncodedIsStillReturned(t *testing.T) {
	for _, failure := range []error{errors.New("no"), nil} { // nil: the text means absent
		w := miniWorld(t)
		in := w.start(migrate.ShadowRead, func(o *options) { o.Old.Encode = func(row) (string, error) { return "", failure } })
		w.commit(1)
		want(t, "the read", in.get(1), 1)
		w.wantOld(1, noEntry)
		want(t, "failures", in.Stats().Failures, failures{migrate.OldEncode: 1})
	}
}

func TestALoadFailureIsReturnedAndNotCached(t *testing.T) {
	errDown := errors.New("the origin is down")
	for _, phase := range phases {
		w := miniWorld(t)
		in := w.start(phase)
		_, err := in.Get(t.Context(), 1, func(context.Context, int) (row, error) { return row{}, errDown })
		want(t, "the loader's error", errors.Is(err, errDown), true)
		w.wantOld(1, noEntry)
		want(t, "failures", in.Stats().Failures, failures{migrate.Load: 1})
	}
}

func TestACallerThatHasLeftLoadsNothing(t *testing.T) {
	in := miniWorld(t).start(migrate.ShadowRead)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := in.Get(ctx, 1, in.w.load)
	want(t, "the error", err, context.Canceled)
	want(t, "stats", in.Stats(), migrate.Stats{})
}

func TestShadowReadsAreBoundedAndHoldNobodyUp(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.ShadowRead, func(o *options) { o.MaxShadows = 2 })
	for id := range 6 {
		if w.oldGet(id); id == 5 {
			want(t, "dropped", in.Stats().ShadowsDropped, 3)
			in.Close()
		}
		_, err := in.Get(t.Context(), id, func(ctx context.Context, _ int) (row, error) {
			<-ctx.Done()
			return row{}, ctx.Err()
		})
		want(t, "the old answer", err, resicache.ErrNotFound)
	}
	want(t, "dropped and ended", []uint64{in.Stats().ShadowsDropped, in.Stats().Failures[migrate.Shadow]}, []uint64{4, 2})
}

func TestEqualDecidesAndMayPanic(t *testing.T) {
	w := miniWorld(t)
	w.commit(1)
	w.oldGet(1)
	w.commit(1)
	lenient := w.start(migrate.ShadowRead, func(o *options) { o.Equal = func(_, _ row) bool { return true } })
	broken := w.start(migrate.ShadowRead, func(o *options) { o.Equal = func(_, _ row) bool { panic("broken") } })
	want(t, "reads", []int{lenient.get(1), broken.get(1)}, []int{1, 1})
	want(t, "matches", lenient.Stats().Matches, 1)
	want(t, "failures", broken.Stats().Failures, failures{migrate.Shadow: 1})
}

func TestBadInputIsNamed(t *testing.T) {
	w := miniWorld(t)
	in := w.start(migrate.Cutover)
	check := func(field string, err error) {
		if !errors.Is(err, resicache.ErrInvalid) || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	for field, spoil := range map[string]func(*options){
		"Client": func(o *options) { o.Old.Client = nil }, "Key": func(o *options) { o.Old.Key = nil },
		"Decode": func(o *options) { o.Old.Decode = nil }, "Encode": func(o *options) { o.Old.Encode = nil },
		"Old.TTL": func(o *options) { o.Old.TTL = 0 }, "AbsentTTL": func(o *options) { o.Old.AbsentTTL = -1 },
		"Absent:": func(o *options) { o.Old.Absent = "null" }, "Timeout": func(o *options) { o.Old.Timeout = -1 },
		"Phase": func(o *options) { o.Phase = 3 }, "MaxShadows": func(o *options) { o.MaxShadows = -1 },
	} {
		o := w.options(migrate.ShadowRead)
		spoil(&o)
		_, err := migrate.New(in.next, o)
		check(field, err)
	}
	_, err := migrate.New(nil, w.options(migrate.ShadowRead))
	check("cache", err)
	_, err = in.Get(t.Context(), 1, nil)
	check("load", err)
	check("Phase", in.SetPhase(-1))
}
