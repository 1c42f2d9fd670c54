package trial

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// Tight returns limits that leave a test several times what it needs. A long test gets only its slice.
func (p *Profile) Tight() Options {
	if p.Long() {
		return Options{CPU: p.Slice, Wall: time.Minute}
	}
	return Options{CPU: time.Second + 3*p.CPU, Wall: 10*time.Second + 4*p.Wall}
}

// Whole returns limits within which a test runs to its end, and reports by itself what it waited for in vain.
func (p *Profile) Whole() Options {
	if p.Long() {
		return Options{CPU: 3 * time.Minute, Wall: 15 * time.Minute}
	}
	return Options{CPU: 10*time.Second + 5*p.CPU, Wall: 75*time.Second + 4*p.Wall}
}

// hangFactor is how many times longer than with no mutant a test must have waited, to count as hung.
const hangFactor = 5

// Attempt runs a test against a mutant. The outcome's CPU time is that of all its runs.
//
// A failure must repeat to be a kill. If the test is on the real clock, or was stopped, a busy machine
// may be the cause, so it must also pass with no mutant between the two failures. So must a whole
// long test, of which the survey saw only the beginning.
func Attempt(ctx context.Context, b *seed.Bench, mutant seed.Variant, p *Profile, limits Options) (Outcome, error) {
	var spent time.Duration
	run := func(v seed.Variant) (Outcome, error) {
		o, err := Run(ctx, v, p.Test, limits)
		spent += o.CPU
		o.CPU = spent
		return o, err
	}
	// The end of a slice says nothing.
	sliced := p.Long() && limits.CPU <= p.Slice
	failed := func(o Outcome) bool { return o.Ending.Kills() || o.Ending == Stopped && !sliced }

	first, err := run(mutant)
	if err != nil || !failed(first) {
		return first, err
	}
	if !p.Virtual || first.Ending == Stopped || p.Long() && !sliced {
		control, err := run(b.Original())
		if err != nil || failed(control) {
			control.Ending = Unclear
			return control, err
		}
		limits.Wall = max(limits.Wall, hangFactor*control.Wall)
	}
	second, err := run(mutant)
	switch {
	case !failed(second), second.Ending == Stopped && first.Ending != Stopped:
		second.Ending = Unclear
	case second.Ending == Stopped:
		second.Ending = Hang
	}
	return second, err
}
