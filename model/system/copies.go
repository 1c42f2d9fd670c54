package system

import (
	"context"
	"time"
)

// localOnly has ended, so a read under it is answered by the local tier or not at all.
var localOnly = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (in *instance) copyOf(k *key) result { return in.caches[k.cache].peek(localOnly, k.name) }

// probeCopies checks what an instance's local tier would serve at this very moment.
func (w *world) probeCopies(in *instance, keys []*key) {
	if !in.local || in.crashed {
		return
	}
	for _, k := range keys {
		r := in.copyOf(k)
		if !r.outcome.Local {
			continue
		}
		w.reach("local copy probed", true)
		w.checkCopy(in, k, r, time.Now())
		text, found := r.texts[k.name]
		answer := w.answerOf(in.name+"'s local tier", in, k, text, found)
		if err := k.BeginRead(in.number).Check(answer); err != nil && !w.mayBeStale(time.Now()) {
			w.violate("P1 or P2", k.id, "%v's local tier serves a stale %v: %v", in, k, err)
		}
	}
}

// checkCopy checks that a copy is served only while a writer would wait for its instance, and Redis might keep its value.
func (w *world) checkCopy(in *instance, k *key, r result, at time.Time) {
	v := w.valueIn(r.texts[k.name])
	switch {
	case in.closed:
		w.violate("P7", k.id, "%v serves a copy of %v after Close", in, k)
	case !at.Before(in.listedUntil):
		w.violate("P1", rosterID, "%v serves a copy of %v, though its place on the roster ran out %v ago", in, k, at.Sub(in.listedUntil).Round(ms))
	case in.lookedUp[k].Sub(in.listedSince) < readLease-2*ms:
		w.violate("P1", k.id, "%v serves a copy of %v from before the end of its first lease on the roster, when writers may not know of it", in, k)
	case in.lookedUp[k].Before(in.voidBefore) && !w.mayBeStale(in.voidBefore):
		w.violate("P1", k.id, "%v serves a copy of %v, though it may have missed an announcement since", in, k)
	case w.outlivesItsPrimary(v, at.Add(-readLease-2*beat)):
		w.violate("P1", k.id, "%v still serves a copy of %v from a primary that was replaced", in, k)
	case v != nil && at.After(v.servedUntil):
		w.violate("P4", k.id, "%v serves a copy of %v that expired in Redis %v ago", in, k, at.Sub(v.servedUntil).Round(ms))
	}
}

// noteHeartbeat follows an instance's place on the roster, and probes its tier when that runs out.
func (w *world) noteHeartbeat(in *instance, cmd *command) {
	member := cmd.argsOf(0)[1]
	if member == "" || cmd.failure != "" {
		return
	}
	now := time.Now()
	if now.After(in.listedUntil) {
		in.listedSince = now
		w.log(nil, "%v joins the roster", in)
	}
	in.member = member
	in.listedUntil = now.Add(readLease)
	w.at(in.listedUntil, func() {
		if !time.Now().Before(in.listedUntil) && !in.closing {
			w.reach("read lease ran out", !in.crashed)
			w.log(nil, "%v's place on the roster runs out", in)
			w.probeCopies(in, w.allKeys())
		}
	})
}

// noteAnnouncement returns what to call if it arrives. One that is lost voids all
// earlier copies when the next arrives, and at the latest when its writer stops waiting.
func (w *world) noteAnnouncement(in *instance, lost bool) (heard func()) {
	if lost {
		in.missed = time.Now()
	}
	missed := in.missed
	void := func() { in.voidBefore = later(in.voidBefore, missed) }
	if lost {
		w.after(readLease, void)
	}
	return void
}

// auditCopies probes a tier, which may serve nothing while it has no subscription.
func (w *world) auditCopies(in *instance, keys []*key) {
	if in.subscriptions() == nil {
		in.voidBefore = time.Now()
	}
	w.probeCopies(in, keys)
}
