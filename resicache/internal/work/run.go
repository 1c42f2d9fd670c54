package work

import (
	"context"
	"runtime/debug"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// Guard calls a user's function, and then done, however the function ends.
// crash is nil if it returned, and else tells of its panic or runtime.Goexit.
func (p *Pool) Guard(user func(), done func(crash error)) {
	returned := false
	defer func() {
		if returned {
			done(nil)
		} else {
			done(p.newPanic(recover(), debug.Stack()))
		}
	}()
	user()
	returned = true
}

// Run is the one way to call a user's function that may hang. It calls it on the
// current job's goroutine, and reports true if it returned before ctx ended.
//
// Otherwise rescue goes on with the job, on another goroutine: as soon as ctx ends,
// or when the function crashes. The caller must then return, and touch nothing more.
func (p *Pool) Run(ctx context.Context, user func(), rescue func(cause error)) (inCharge bool) {
	p.Extend() // for the rescue; the current job is running, so it is admitted
	stop := context.AfterFunc(ctx, func() {
		p.finish(func() { rescue(context.Cause(ctx)) })
	})
	p.Guard(user, func(crash error) {
		switch {
		case !stop(): // the rescue is under way
		case crash != nil:
			p.start(func() { rescue(crash) })
		default:
			p.Leave()
			inCharge = true
		}
	})
	return inCharge
}

// Await is Run on a worker, for a caller that waits. It returns the function's error, or else why it was given up.
func (p *Pool) Await(ctx context.Context, user func() error) error {
	result := make(chan error, 1)
	started := p.Go(func() {
		var err error
		if p.Run(ctx, func() { err = user() }, func(cause error) { result <- cause }) {
			result <- err
		}
	})
	if !started {
		return errs.ErrClosed
	}
	return <-result
}
