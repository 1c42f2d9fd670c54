package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
)

const noFaultFired = "no fault fired"

func (t *trial) conclude(elapsed time.Duration) Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.result
	r.Reason = t.subject.spell(r.Reason)
	violated := slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Waived })
	if r.Status == NotApplicable && !violated {
		r.Advice = nil
		return r
	}
	r.Findings = slices.Clone(r.Findings)
	r.Seconds, r.Loads = seconds(elapsed), t.origin.total()
	switch {
	case r.Reason != "":
	case r.Faults == 0 && len(r.Findings) == 0:
		r.Reason = noFaultFired
	case r.Ops < t.opts.MinOps:
		r.Reason = fmt.Sprintf("only %d operations succeeded, of the %d demanded", r.Ops, t.opts.MinOps)
	}
	switch {
	case violated:
		r.Status = Violated
	case r.Reason != "":
		r.Status = Inconclusive
	case len(r.Findings) > 0:
		r.Status = Waived
	default:
		r.Status = Passed
	}
	r.Advice = t.adviceOn(r)
	if !r.Status.Failed() {
		r.Advice = nil
	}
	if r.Status != Passed && t.opts.Rerun != nil {
		r.Rerun = t.opts.Rerun(r.Subject, r.Scenario, t.opts.Seed)
	}
	return r
}

// violate records a finding. Those of one format count as one kind.
func (t *trial) violate(promise Promise, format string, args ...any) {
	t.record(format, Finding{Promise: promise, Text: fmt.Sprintf(format, args...)})
}

func (t *trial) record(kind string, f Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil && f.View == "" {
		return // a call that we broke off shows nothing
	}
	kind = string(f.Promise) + kind
	at, seen := t.found[kind]
	if !seen {
		f.Waived = slices.Contains(t.subject.Waives, f.Promise)
		at, t.found[kind] = len(t.result.Findings), len(t.result.Findings)
		t.result.Findings = append(t.result.Findings, f)
	}
	t.result.Findings[at].Count++
}

func (t *trial) update(change func(*Result)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.result)
}

func (t *trial) measure(name string, value float64) {
	t.update(func(r *Result) { r.Figures = append(r.Figures, Figure{name, value}) })
}

// fault counts a fault and marks it in the history, where it lasts until healed is called.
func (t *trial) fault(name string) (healed func()) {
	t.update(func(r *Result) { r.Faults++ })
	return t.recorder.Fault(name)
}

func (t *trial) inconclusive(err error) {
	if err != nil && !errors.Is(context.Cause(t.ctx), errHung) { // a hang is a finding, and explains what follows
		t.update(func(r *Result) { r.Reason = cmp.Or(r.Reason, err.Error()) })
	}
}

// must ends the script as inconclusive if err is not nil.
func (t *trial) must(err error) {
	if err != nil {
		t.inconclusive(err)
		runtime.Goexit()
	}
}

// notApplicable ends the script, since the subject lacks what the scenario needs.
func (t *trial) notApplicable(reason string) {
	t.update(func(r *Result) { r.Status, r.Reason = NotApplicable, reason })
	runtime.Goexit()
}

// lacks is notApplicable until the first fault. After that, the fault may be why the subject lacks it.
func (t *trial) lacks(reason string) {
	if t.faults() > 0 {
		t.must(errors.New(reason))
	}
	t.notApplicable(reason)
}

func (t *trial) faults() (fired int) {
	t.update(func(r *Result) { fired = r.Faults })
	return fired
}

// abort ends the script with a finding.
func (t *trial) abort(promise Promise, format string, args ...any) {
	t.must(context.Cause(t.ctx))
	t.violate(promise, format, args...)
	runtime.Goexit()
}
