package link

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// errRefused is no news for the breaker: scripts that the server refused, as a
// full one does, say nothing for or against reading from it.
var errRefused = errors.New("every script was refused")

// execute sends a batch. Its error is for the breaker.
func (s *shard) execute(ctx context.Context, bt *batcher, calls []wire.Call) ([]Reply, error) {
	if bt == &s.probes {
		_, err := s.probe(ctx)
		return make([]Reply, len(calls)), err
	}
	view, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	commands := group(calls, view.perKey)
	s.deliver(ctx, view, commands, false)
	if s.link.cluster != nil {
		s.followRedirects(ctx, commands)
	}

	replies := make([]Reply, len(calls))
	var answered bool
	var failure error
	for _, c := range commands {
		err := c.answer(replies)
		if c.cmd != nil {
			s.notePermission(c.script, c.failure())
		}
		if err == nil {
			answered = true
		} else if !c.refused() {
			failure = err
		}
	}
	if failure == nil && !answered {
		return replies, errRefused
	}
	return replies, failure
}

// refused reports whether a command that failed was never sent, or is a script that the server answered with an error.
func (c *command) refused() bool {
	return c.cmd == nil || (c.script != nil && fromServer(c.failure()))
}

// deliver sends commands, and sends again those that another primary than the view's answered.
func (s *shard) deliver(ctx context.Context, view *View, commands []*command, asking bool) {
	s.run(ctx, view, commands, asking)
	unconfirmed := filter(commands, func(c *command) bool { return errors.Is(c.err, errUnconfirmed) })
	if unconfirmed == nil {
		return
	}
	view, err := s.probe(ctx)
	if err != nil {
		failAll(unconfirmed, err)
		return
	}
	if view.perKey { // commands of several keys were grouped for another kind of server
		unconfirmed = filter(unconfirmed, func(c *command) bool { return c.oneKey })
	}
	s.run(ctx, view, unconfirmed, asking)
}

func failAll(commands []*command, err error) {
	for _, c := range commands {
		c.err = err
	}
}

// run sends commands, and then with their text those whose script the server lacks.
// Where nothing may be cached, writes are still sent: other stores may cache there.
func (s *shard) run(ctx context.Context, view *View, commands []*command, asking bool) {
	if view.unfit != nil {
		failAll(commands, view.unfit)
		commands = filter(commands, func(c *command) bool { return !servesReads(c.script) })
	}
	s.roundTrip(ctx, view, commands, asking, false)
	unknown := filter(commands, func(c *command) bool { return unknownScript(c.cmd.Err()) })
	s.roundTrip(ctx, view, unknown, asking, true)
}

// roundTrip is one pipeline. If a reply depends on which primary gave it, the pipeline checks that too.
func (s *shard) roundTrip(ctx context.Context, view *View, commands []*command, asking, withSource bool) {
	if len(commands) == 0 {
		return
	}
	checked := view.fenced && view.unfit == nil && slices.ContainsFunc(commands, (*command).needsIdentity)
	cmds := make([]redis.Cmder, 0, 2+len(commands))
	for _, c := range commands {
		if asking {
			cmds = append(cmds, redis.NewStatusCmd(ctx, "asking"))
		}
		cmds = append(cmds, c.prepare(ctx, view, withSource))
	}
	if !checked {
		s.send(ctx, cmds...)
		return
	}
	err := s.sendChecked(ctx, view, cmds)
	if err == nil {
		return
	}
	for _, c := range commands {
		if c.needsIdentity() && !redirected(c.failure()) {
			c.err = err
		}
	}
}
