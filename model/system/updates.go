package system

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// ending is what the function of an Update or a Commit does.
type ending string

const (
	succeeds       ending = "succeeds"
	rollsBack      ending = "rolls back"
	failsLate      ending = "fails after its commit"
	commitsLate    ending = "fails, and commits later"
	dies           ending = "dies after its commit"
	diesBeforehand ending = "dies, and commits later"
)

// update makes a call that runs the commit with its keys marked.
func (w *world) update(x *write, run func(commit func(context.Context) error) error) {
	end := succeeds
	if !w.healed && x.dice.chance(2*w.Failing) {
		end = x.dice.oneOf(rollsBack, rollsBack, failsLate, commitsLate, commitsLate)
		if w.deaths && x.dice.chance(30) {
			end = x.dice.oneOf(dies, diesBeforehand)
		}
	}
	end = cmp.Or(x.ending, end)
	failure := x.dice.oneOf(failures...)
	commit := func(ctx context.Context) error {
		err := w.await(w.ctx, x.name, func(finish func(error)) { w.beginCommit(x, end, finish) })
		if errors.Is(err, errOrigin) {
			return failure(ctx, x.in.store)
		}
		return err
	}
	w.begin(x.call, func(*call) (check func()) {
		err := resicache.ErrWriteFailed
		defer func() {
			if cause := recover(); cause != nil && cause != any(errPanic) {
				panic(cause)
			}
			check = func() { w.checkUpdate(x, end, err) }
		}()
		err = run(commit)
		return nil
	})
}

// failures are the ways in which a commit can fail and stay in doubt. What a call inside it says is not about it.
var failures = []func(context.Context, *resicache.Store) error{
	func(context.Context, *resicache.Store) error { return errOrigin },
	func(context.Context, *resicache.Store) error { panic(errPanic) },
	func(ctx context.Context, store *resicache.Store) error {
		return store.Commit(ctx, &resicache.Changes{}, func(context.Context) error { return resicache.RolledBack(errOrigin) })
	},
	func(ctx context.Context, store *resicache.Store) error {
		return store.Commit(ctx, &resicache.Changes{}, nil)
	},
}

func (w *world) beginCommit(x *write, end ending, finish func(error)) {
	if x.in.crashed {
		x.noMoreCommits()
		finish(errOrigin)
		return
	}
	x.ran = true
	w.holdCommit(x, func() {
		w.reach("write "+string(end), end != succeeds)
		if end == dies || end == diesBeforehand {
			defer w.replace(step{dice: x.dice, in: x.in}, w.kill)
		}
		switch end {
		case rollsBack:
			x.noMoreCommits()
			w.writes = without(w.writes, x)
			finish(resicache.RolledBack(errors.ErrUnsupported))
		case commitsLate, diesBeforehand:
			w.leaveInDoubt(x, finish)
			w.after(x.dice.oneOf(w.MarkTTL-ms, x.dice.between(0, w.MarkTTL-ms)), func() { w.commitMarked(x) })
		case failsLate, dies:
			w.leaveInDoubt(x, finish)
			w.commitMarked(x)
		default:
			w.commitMarked(x)
			w.holdCommit(x, func() { finish(nil) })
		}
	})
}

// holdCommit is the time before or after a commit, in which the marks must hold.
func (w *world) holdCommit(x *write, then func()) {
	s := step{dice: x.dice, in: x.in, key: x.dice.oneOf(x.covered...), call: x.call}
	if x.barrier != nil {
		x.barrier.wait(then)
	} else if !w.contest("commit", s, 3*readLease, then) {
		w.after(w.pause(x.dice, w.markLifetime()), then)
	}
}

func (w *world) leaveInDoubt(x *write, finish func(error)) {
	w.log(x.ids(), "  the commit of %v is in doubt", x)
	x.failed = time.Now()
	x.unrenewed(w.MarkTTL)
	finish(errOrigin)
}

func (w *world) commitMarked(x *write) {
	marked := !x.marksLost && (x.markedUntil.IsZero() || time.Now().Before(x.markedUntil))
	w.reach("commit after its mark was lost", x.marksLost)
	w.reach("marked commit by a dead writer", marked && x.in.crashed)
	w.reach("marked commit after a renewal", marked && time.Since(x.began) > w.markLifetime())
	w.commit(x, marked)
	x.noMoreCommits()
	switch {
	case x.in.crashed:
		w.writes = without(w.writes, x)
	case !x.failed.IsZero():
		// Its store invalidates the keys once more when the time for the commit is over.
		x.settleFrom = x.failed.Add(w.MarkTTL + 8*w.Timeout + 3*readLease)
	}
}

// checkUpdate checks that the error says what became of the commit.
func (w *world) checkUpdate(x *write, end ending, err error) {
	notRun, failed := errors.Is(err, resicache.ErrNotRun), errors.Is(err, resicache.ErrWriteFailed)
	if notRun == x.ran || failed != (x.ran && end != succeeds) {
		w.violate("P2", x.ids()[0], "%v returned %q, but its write was run: %t, and %s", x, err, x.ran, end)
	}
	if notRun {
		w.reach("write not run", true)
		x.noMoreCommits()
	}
	if !failed {
		w.checkWrite(x, err)
		return
	}
	w.log(x.ids(), "%v returns %v", x, err)
}

// unrenewed notes that a write's renewals may stop now. Its commit is covered for one more MarkTTL.
func (x *write) unrenewed(markTTL time.Duration) {
	if x.markedUntil.IsZero() {
		x.markedUntil = time.Now().Add(markTTL)
	}
}

func (w *world) noteUnrenewed(in *instance) {
	for _, x := range w.writes {
		if x.in == in {
			x.unrenewed(w.MarkTTL)
		}
	}
}

// markIDs lists the Redis keys that a write marks.
func (w *world) markIDs(x *write) []string {
	ids := append(idsOf(x.keys), tagIDs(x.tags)...)
	if w.ReplicaLag > 0 {
		ids = append(ids, each(x.keys, w.slotTagOf)...)
	}
	return ids
}

// loseMarks notes that Redis has lost some keys, and with them P2 for the writes that had marked them.
func (w *world) loseMarks(lost func(id string) bool) {
	for _, x := range w.writes {
		if slices.ContainsFunc(w.markIDs(x), lost) {
			x.marksLost = true
		}
	}
}
