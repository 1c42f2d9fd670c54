package system

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// command is one Redis command of a client.
type command struct {
	name    string // a script's own, "lookup" for GET and MGET, and else the command's
	keys    []string
	args    []string
	replies []string // once it has run: one for each key, or one for all
	failure string   // or else its error
}

// The arguments that come before those of a script's operations.
const (
	argIdentity = iota
	argFenced
	argChannels
	argYoungUntil
	sharedArgs
)

func textsOf(frame resp.Frame) []string {
	return each(frame.Elems, func(element []byte) string { return string(element) })
}

func (w *world) parse(c *conn, frame resp.Frame) *command {
	args := textsOf(frame)
	args[0] = strings.ToLower(args[0])
	cmd := &command{name: args[0], keys: servers.KeysOf(args), args: args}
	switch cmd.name {
	case "get", "mget":
		cmd.name = "lookup"
	case "eval":
		firstLine, _, _ := strings.Cut(args[1], "\n")
		cmd.name = strings.TrimPrefix(firstLine, "-- ")
		w.scriptNames[w.redis.SHAOf(args[1])] = cmd.name
	}
	w.nameScript(cmd)
	return cmd
}

// nameScript names an EVALSHA, if some client has sent its script by now.
func (w *world) nameScript(cmd *command) {
	if cmd.name == "evalsha" {
		cmd.name = cmp.Or(w.scriptNames[cmd.args[1]], cmd.name)
	}
}

func (c *command) isScript() bool {
	return strings.HasPrefix(c.args[0], "eval") && c.name != "witness" && c.name != "evalsha"
}

// shared returns one of the arguments that all of a script's operations share.
func (c *command) shared(which int) string { return c.args[3+len(c.keys)+which] }

// argsOf returns the arguments of a script's i-th operation.
func (c *command) argsOf(i int) []string {
	own := c.args[3+len(c.keys)+sharedArgs:]
	arity := len(own) / len(c.keys)
	return own[i*arity : (i+1)*arity]
}

// replyOf returns the reply to its i-th operation, or "" if it has failed.
func (c *command) replyOf(i int) string {
	if len(c.replies) == 0 {
		return ""
	}
	return c.replies[min(i, len(c.replies)-1)]
}

// isRoutine reports whether every store sends the command all the time.
func (c *command) isRoutine() bool {
	return slices.Contains([]string{"identify", "witness", "info", "hello", "pexpire", "ping", "heartbeat", "asking", "cluster", "evalsha"}, c.name)
}

// run executes a command, checks what it has done, and returns its reply.
func (w *world) run(c *conn, cmd *command) []byte {
	w.nameScript(cmd)
	var before []servers.Record
	if cmd.isScript() {
		before = each(cmd.keys, c.node.Get)
	}
	raw := c.serve(cmd.args)
	if cmd.name == "subscribe" {
		return raw
	}
	w.source.Reset(raw)
	frame := must(w.reader.Read())
	cmd.replies, cmd.failure = textsOf(frame), ""
	if frame.Type == '-' {
		cmd.replies, cmd.failure = nil, cmd.replies[0]
	}
	if !cmd.isRoutine() && !strings.HasPrefix(cmd.failure, "NOSCRIPT") {
		w.log(w.concerned(cmd), "    %s runs %v's %v", c.node.Addr, c.from, ran{*cmd, w})
	}
	w.reachCommand(c, cmd, raw)
	if cmd.isScript() {
		w.checkScript(c, cmd, before)
	}
	return raw
}

// concerned returns the keys in whose traces a command belongs.
func (w *world) concerned(cmd *command) []string {
	if cmd.name == "announce" {
		return nil
	}
	return append([]string{}, cmd.keys...)
}

// ran prints a command with its replies.
type ran struct {
	command
	w *world
}

func (r ran) String() string {
	keys := each(r.keys, func(id string) string { return strings.TrimPrefix(id, "rc:") })
	replies := each(r.replies, r.w.describe)
	return fmt.Sprintf("%s %v -> %v%s", r.name, list[string](keys), list[string](replies), r.failure)
}

// describe shortens a reply: an entry to its version, and a grant to the start of its token.
func (w *world) describe(reply string) string {
	const identityAndToken = 14
	if v := w.valueIn(reply); v != nil {
		return fmt.Sprintf("(v%d)", v.Version)
	}
	return fmt.Sprintf("%q", reply[:min(len(reply), identityAndToken)])
}

func (r *request) String() string {
	return r.conn.from.name + "'s " + list[string](each(r.commands, func(c *command) string { return c.name })).String()
}

func (r *request) ids() []string {
	ids := []string{}
	for _, c := range r.commands {
		if c.name == "announce" || c.name == "heartbeat" {
			return nil
		}
		ids = append(ids, c.keys...)
	}
	return ids
}
