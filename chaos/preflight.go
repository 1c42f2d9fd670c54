package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// warmUp is how long a new instance may fail its writes.
const warmUp = 5 * time.Second

// preflight tries each Service once with no fault. A mistake in its setup is then one error, and not a violation in every scenario.
func preflight(ctx context.Context, subjects []Subject, opts Options) error {
	for _, subject := range subjects {
		if !subject.isService() {
			continue
		}
		subject, err := subject.withDefaults()
		if err != nil {
			return err
		}
		subject.Topologies = nil
		t := &trial{subject: subject, opts: Options{Launcher: opts.Launcher}, scenario: Scenario{script: tryService}}
		if result := t.run(ctx); result.Reason != "" && result.Reason != noFaultFired {
			return fmt.Errorf("%s: %s", subject.Name, result.Reason)
		}
	}
	return nil
}

// tryService writes a row, and then reads it for the first time.
func tryService(t *trial) {
	const key = "row"
	defer t.recorder.Take() // freshness is for the scenarios to judge
	in := t.open()
	named := in.keysNamed(func() {
		in.writeOnceWarm(key) // this may be Service.Create
		in.writeOnceWarm(key)
		row, _ := in.row(key)
		for _, view := range in.service.Views {
			if err := in.call(in.ctx, func(ctx context.Context) error { return view.try(ctx, row) }); err != nil {
				t.must(fmt.Errorf("after two writes with no fault in force, the read %q did not show them: %w", view.Name, err))
			}
		}
	})
	if len(named) == 0 {
		t.must(errors.New("the instance sent nothing to the Redis that the suite started: connect it to Env.RedisAddr"))
	}
}

func (in *instance) writeOnceWarm(key string) {
	for start := time.Now(); ; in.t.sleep(settle) {
		err := in.writeRow(key)
		if err == nil {
			return
		}
		if time.Since(start) > warmUp {
			in.t.must(fmt.Errorf("with no fault in force, writes failed: %w", err))
		}
	}
}

func (v View) try(ctx context.Context, row Row) error {
	n, err := v.Read(ctx, row)
	switch {
	case err != nil:
		return err
	case v.Counts && (n < 1 || row.writes.acknowledgedOf(n) > 2):
		return fmt.Errorf("it counted %d, but a count must start at 0 and grow by one with each write of the row", n)
	case !v.Counts && !row.writes.has(n):
		return fmt.Errorf("it returned %d, which was never written to the row", n)
	}
	return nil
}
