package link

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/lua"
)

// call is one Redis command, which carries the operations at these indexes.
type call struct {
	script  *lua.Script
	indexes []int
	cmd     redis.Cmder
}

// errRefused is no news for the breaker: scripts that the server refused, as a
// full one does, say nothing for or against reading from it.
var errRefused = errors.New("every script was refused")

// execute sends a batch. Its error is for the breaker.
func (s *shard) execute(ctx context.Context, ln *lane, ops []Op) ([]Reply, error) {
	if ln == &s.probes {
		view, err := s.probe(ctx)
		if err == nil && view.replica {
			err = errReplica
		}
		return make([]Reply, len(ops)), unavailable(err)
	}
	calls := s.group(ops)
	view := s.view.Load()
	for _, c := range calls {
		if c.script == nil || c.script.Is(lua.Identified) {
			var err error
			if view, err = s.confirmed(ctx); err != nil {
				return nil, unavailable(err)
			} else if view.replica {
				return nil, errReplica
			}
			break
		}
	}

	s.run(ctx, s.rdb, calls, ops, view, false)
	// Only the commands that failed are sent again: the others have run.
	var unknown, moved []*call
	for _, c := range calls {
		if err := c.cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			unknown = append(unknown, c)
		}
	}
	s.run(ctx, s.rdb, unknown, ops, view, true)
	for _, c := range calls {
		if s.link.cluster != nil && redirected(c.cmd.Err()) {
			moved = append(moved, c)
		}
	}
	if moved != nil {
		s.run(ctx, s.link.cluster, moved, ops, view, true)
	}

	replies := make([]Reply, len(ops))
	verdict := errRefused
	for _, c := range calls {
		err := c.answer(replies, view)
		if err != nil && (c.script == nil || !fromServer(c.cmd.Err())) || err == nil && errors.Is(verdict, errRefused) {
			verdict = err
		}
	}
	return replies, verdict
}

func redirected(err error) bool {
	if err == nil {
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	// In a migrating slot, a key that the script has deleted belongs to the new primary.
	return moved || ask || strings.Contains(err.Error(), "non local key")
}

// group puts operations of one script in one call. On Cluster they must also
// have one key, since a command cannot cross slots.
func (s *shard) group(ops []Op) []*call {
	type kind struct {
		script *lua.Script
		key    string
	}
	var calls []*call
	var c *call
	var last kind
	open := map[kind]*call{}
	for i, op := range ops {
		k := kind{script: op.Script}
		room := len(ops) - i
		if s.link.cluster != nil {
			k.key, room = op.Key, 1
		}
		if k != last {
			c, last = open[k], k
		}
		if c == nil || op.Script != nil && op.Script.Is(lua.Solo) {
			c = &call{script: op.Script, indexes: make([]int, 0, room)}
			calls, open[k] = append(calls, c), c
		}
		c.indexes = append(c.indexes, i)
	}
	return calls
}

func (s *shard) run(ctx context.Context, rdb redis.UniversalClient, calls []*call, ops []Op, view *View, withSource bool) {
	for _, c := range calls {
		if args := s.arguments(c, ops, view, withSource); args[0] == "mget" {
			c.cmd = redis.NewStringSliceCmd(ctx, args...)
		} else {
			c.cmd = redis.NewCmd(ctx, args...)
		}
	}
	// Each command keeps its own error.
	if len(calls) == 1 {
		_ = rdb.Process(ctx, calls[0].cmd)
	} else if len(calls) > 1 {
		pipe := rdb.Pipeline()
		for _, c := range calls {
			_ = pipe.Process(ctx, c.cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
}

func (s *shard) arguments(c *call, ops []Op, view *View, withSource bool) []any {
	first := ops[c.indexes[0]]
	if c.script == nil && (len(c.indexes) == 1 || s.link.cluster != nil) {
		return []any{"get", first.Key}
	}
	args := make([]any, 0, 8+len(c.indexes)*(1+len(first.Args)))
	switch {
	case c.script == nil:
		args = append(args, "mget")
	case withSource:
		args = append(args, "eval", c.script.Source, nil)
	default:
		args = append(args, "evalsha", c.script.SHA, nil)
	}
	for _, i := range c.indexes {
		args = append(args, ops[i].Key)
	}
	if c.script == nil {
		return args
	}
	if c.script.Is(lua.Scratch) {
		args = append(args, first.Key+":a", first.Key+":b")
	}
	args[2] = len(args) - 3
	if view == nil {
		view = &View{identity: noIdentity}
	}
	args = append(args, view.identity, view.fenced, s.link.channels)
	for _, i := range c.indexes {
		for n := range ops[i].Args {
			args = append(args, &ops[i].Args[n]) // no allocation, and no value in what a tracing hook prints
		}
	}
	return args
}

// answer spreads a command's result over its operations.
func (c *call) answer(replies []Reply, view *View) error {
	texts, err := c.texts()
	if err = unavailable(err); err == nil && len(texts) != len(c.indexes) {
		err = errMalformed
	}
	for n, i := range c.indexes {
		if replies[i] = (Reply{View: view, Err: err, Sent: err != nil}); err == nil {
			replies[i].Text = texts[n]
		}
	}
	return err
}

// texts gives each operation's reply. A single string answers them all.
func (c *call) texts() ([]string, error) {
	if many, ok := c.cmd.(*redis.StringSliceCmd); ok {
		return many.Result()
	}
	cmd := c.cmd.(*redis.Cmd)
	text, shared := cmd.Val().(string)
	err := cmd.Err()
	if missing := c.script == nil && err != nil && (errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE")); missing || shared && err == nil {
		return slices.Repeat([]string{text}, len(c.indexes)), nil
	}
	return cmd.StringSlice()
}
