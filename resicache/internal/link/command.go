package link

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// command is one Redis command, which carries the calls of a batch at these indexes.
type command struct {
	script  *lua.Script // nil for a lookup
	calls   []wire.Call // the batch's
	indexes []int
	oneKey  bool // they all have the same

	cmd  redis.Cmder
	view *View // that it was last sent with
	err  error // why its reply does not count, if that is not in the reply
}

// group puts the calls of one script in one command or, with perKey, only those of one key.
func group(calls []wire.Call, perKey bool) []*command {
	type kind struct {
		script *lua.Script
		key    string
	}
	var commands []*command
	byKind := map[kind]*command{}
	var c *command // of the last call, which saves most a look in the map
	var lastKind kind
	for i, call := range calls {
		k := kind{script: call.Script}
		capacity := len(calls) - i
		if perKey {
			k.key = call.Key
			capacity = 1
		}
		if k != lastKind {
			c = byKind[k]
			lastKind = k
		}
		solo := call.Script != nil && call.Script.Is(lua.Solo)
		if c == nil || solo {
			c = &command{script: call.Script, calls: calls, indexes: make([]int, 0, capacity), oneKey: true}
			commands = append(commands, c)
			byKind[k] = c
		}
		c.indexes = append(c.indexes, i)
		c.oneKey = c.oneKey && call.Key == c.firstKey()
	}
	return commands
}

func (c *command) firstKey() string { return c.calls[c.indexes[0]].Key }

// servesReads reports whether a script, or with none a lookup, can be left out at the cost of a load.
func servesReads(script *lua.Script) bool { return script == nil || script.Is(lua.Optional) }

// needsIdentity reports whether the reply means something only if it is known which primary gave it.
func (c *command) needsIdentity() bool { return c.script == nil || c.script.Is(lua.Identified) }

// prepare makes the command anew for each time that it is sent.
func (c *command) prepare(ctx context.Context, view *View, withSource bool) redis.Cmder {
	c.view = view
	c.err = nil
	switch {
	case c.script != nil:
		c.cmd = redis.NewCmd(ctx, wire.ScriptCommand(c.calls, c.indexes, view.sharedArgs(), withSource)...)
	case c.oneKey:
		c.cmd = redis.NewCmd(ctx, "get", c.firstKey())
	default:
		c.cmd = redis.NewStringSliceCmd(ctx, c.mgetArgs()...)
	}
	return c.cmd
}

func (c *command) mgetArgs() []any {
	args := make([]any, 0, 1+len(c.indexes))
	args = append(args, "mget")
	for _, i := range c.indexes {
		args = append(args, c.calls[i].Key)
	}
	return args
}

// answer gives each of the command's calls its reply.
func (c *command) answer(replies []Reply) error {
	texts, err := c.texts()
	err = unavailable(err)
	if err == nil && len(texts) != len(c.indexes) {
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

// texts gives each call's reply. A single string answers them all.
func (c *command) texts() ([]string, error) {
	if c.err != nil {
		return nil, c.err
	}
	if many, ok := c.cmd.(*redis.StringSliceCmd); ok {
		return many.Result()
	}
	cmd := c.cmd.(*redis.Cmd)
	text, single := cmd.Val().(string)
	if (single && cmd.Err() == nil) || c.foundNothing() {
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

// filter returns the commands that pass a test.
func filter(commands []*command, pass func(*command) bool) (passed []*command) {
	for _, c := range commands {
		if pass(c) {
			passed = append(passed, c)
		}
	}
	return passed
}
