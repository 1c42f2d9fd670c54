package link

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// command is one Redis command, which carries the operations of a batch at these indexes.
type command struct {
	script  *lua.Script // nil for a lookup
	ops     []wire.Call // the batch's
	indexes []int
	oneKey  bool // they all have the same

	cmd  redis.Cmder
	view *View // that it was last sent with
	err  error // why its reply does not count, if that is not in the reply
}

// group puts operations of one script in one command, or only those of one key.
func group(ops []wire.Call, perKey bool) []*command {
	type kind struct {
		script *lua.Script
		key    string
	}
	var commands []*command
	var c *command
	var last kind
	open := map[kind]*command{}
	for i, op := range ops {
		k := kind{script: op.Script}
		room := len(ops) - i
		if perKey {
			k.key, room = op.Key, 1
		}
		if k != last {
			c, last = open[k], k
		}
		if c == nil || op.Script != nil && op.Script.Is(lua.Solo) {
			c = &command{script: op.Script, ops: ops, indexes: make([]int, 0, room), oneKey: true}
			commands, open[k] = append(commands, c), c
		}
		c.indexes = append(c.indexes, i)
		c.oneKey = c.oneKey && op.Key == ops[c.indexes[0]].Key
	}
	return commands
}

// servesReads reports whether a script, or with none a lookup, can be left out at the cost of a load.
func servesReads(script *lua.Script) bool { return script == nil || script.Is(lua.Optional) }

// needsIdentity reports whether the reply means something only if it is known which primary gave it.
func (c *command) needsIdentity() bool { return c.script == nil || c.script.Is(lua.Identified) }

// prepare makes the command anew for each time that it is sent.
func (c *command) prepare(ctx context.Context, view *View, withSource bool) redis.Cmder {
	c.view, c.err = view, nil
	switch {
	case c.script != nil:
		c.cmd = redis.NewCmd(ctx, c.scriptArgs(withSource)...)
	case c.oneKey:
		c.cmd = redis.NewCmd(ctx, "get", c.ops[c.indexes[0]].Key)
	default:
		args := append(make([]any, 0, 1+len(c.indexes)), "mget")
		c.cmd = redis.NewStringSliceCmd(ctx, c.appendKeys(args)...)
	}
	return c.cmd
}

func (c *command) appendKeys(args []any) []any {
	for _, i := range c.indexes {
		args = append(args, c.ops[i].Key)
	}
	return args
}

func (c *command) scriptArgs(withSource bool) []any {
	first := c.ops[c.indexes[0]]
	args := make([]any, 0, 9+len(c.indexes)*(1+len(first.Args)))
	if withSource {
		args = append(args, "eval", c.script.Source, nil)
	} else {
		args = append(args, "evalsha", c.script.SHA, nil)
	}
	args = c.appendKeys(args)
	if c.script.Is(lua.Scratch) {
		args = append(args, first.Key+":a", first.Key+":b")
	}
	args[2] = len(args) - 3
	args = c.view.sharedArgs(args)
	for _, i := range c.indexes {
		for n := range c.ops[i].Args {
			args = append(args, &c.ops[i].Args[n]) // no allocation, and no value in what a tracing hook prints
		}
	}
	return args
}

// answer spreads the command's result over its operations.
func (c *command) answer(replies []Reply) error {
	texts, err := c.texts()
	if err = unavailable(err); err == nil && len(texts) != len(c.indexes) {
		err = errMalformed
	}
	for n, i := range c.indexes {
		if err == nil {
			replies[i] = Reply{View: c.view, Text: texts[n]}
		} else {
			replies[i] = Reply{Err: err, Sent: c.cmd != nil}
		}
	}
	return err
}

// texts gives each operation's reply. A single string answers them all.
func (c *command) texts() ([]string, error) {
	if c.err != nil {
		return nil, c.err
	}
	if many, ok := c.cmd.(*redis.StringSliceCmd); ok {
		return many.Result()
	}
	cmd := c.cmd.(*redis.Cmd)
	if text, shared := cmd.Val().(string); shared && cmd.Err() == nil || c.foundNothing() {
		return slices.Repeat([]string{text}, len(c.indexes)), nil
	}
	return cmd.StringSlice()
}

// foundNothing reports whether a lookup's error only means that there is no entry.
func (c *command) foundNothing() bool {
	err := c.cmd.Err()
	return c.script == nil && err != nil && (errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE"))
}

// failure is the error of a command that was sent, as the client gave it.
func (c *command) failure() error {
	if c.cmd == nil || c.foundNothing() {
		return nil
	}
	return c.cmd.Err()
}

// those returns the commands that pass a test.
func those(commands []*command, pass func(*command) bool) (passed []*command) {
	for _, c := range commands {
		if pass(c) {
			passed = append(passed, c)
		}
	}
	return passed
}
