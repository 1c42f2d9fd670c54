package sim

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/resicache/resicache-go/internal/resp"
)

var noScript = Failure("NOSCRIPT No matching script. Please use EVAL.")

// sources has the text of every script that a client has sent, by its SHA.
var sources sync.Map

// Request is what a client wrote to one connection in one go. It is answered
// once each of its commands is.
type Request struct {
	From     *Instance
	Commands []*Command
	conn     *conn
}

// Command is one Redis command.
type Command struct {
	// Name is a script's own, "lookup" for GET and MGET, and else the command's.
	Name string
	Keys []string

	request    *Request
	withSource bool // it came as EVAL
	args       []string
	raw        []byte
	answered   bool
}

// sharedArgs come before those of a script's operations: see lib/call.lua.
const sharedArgs = 4

// parse reports false for the EVALSHA of a script that nobody has sent yet.
func parse(r *Request, args []string) (c *Command, known bool) {
	args[0] = strings.ToLower(args[0])
	c = &Command{Name: args[0], request: r, args: args}
	switch args[0] {
	case "get", "mget":
		c.Name, c.Keys = "lookup", args[1:]
	case "eval", "evalsha":
		if args[0] == "eval" {
			sha := SHAOf(args[1])
			sources.Store(sha, args[1])
			args[0], args[1], c.withSource = "evalsha", sha, true
		}
		source, ok := sources.Load(args[1])
		if !ok {
			return c, false
		}
		line, _, _ := strings.Cut(source.(string), "\n")
		c.Name, c.Keys = strings.TrimPrefix(line, "-- "), args[3:3+must(strconv.Atoi(args[2]))]
	}
	return c, true
}

// Args returns a script's arguments for its i-th key. A change to them is sent on.
func (c *Command) Args(i int) []string {
	own := c.args[3+len(c.Keys)+sharedArgs:]
	arity := len(own) / len(c.Keys)
	return own[i*arity : (i+1)*arity]
}

// Copy returns the same command, with nobody waiting for its reply.
func (c *Command) Copy() *Command {
	return &Command{Name: c.Name, Keys: c.Keys, args: c.args, withSource: c.withSource, request: &Request{From: c.request.From}}
}

// Run executes the command, and keeps the reply until Answer.
func (c *Command) Run() Reply {
	n := c.request.From.network
	c.raw = n.redis.Do(n.publish, c.args...)
	if strings.HasPrefix(string(c.raw), "-NOSCRIPT") && (c.Name != "witness" || c.withSource) {
		source, _ := sources.Load(c.args[1])
		c.raw = n.redis.Do(n.publish, slices.Concat([]string{"eval", source.(string)}, c.args[2:])...)
	}
	return n.decoder.reply(c.raw)
}

// Answer lets the reply go.
func (c *Command) Answer() {
	c.answered = true
	r := c.request
	if r.conn == nil || slices.ContainsFunc(r.Commands, func(c *Command) bool { return !c.answered }) {
		return
	}
	for _, c := range r.Commands {
		r.conn.Receive(c.raw)
	}
}

// AnswerWith answers with an array of the test's own.
func (c *Command) AnswerWith(texts ...string) {
	c.raw = resp.AppendCommand(nil, texts...)
	c.Answer()
}

// AnswerText answers with a string of the test's own.
func (c *Command) AnswerText(text string) {
	c.raw = Bulk(text)
	c.Answer()
}

// IsCheck reports whether the command only finds out which primary answers.
func (c *Command) IsCheck() bool {
	return slices.Contains([]string{"pexpire", "info", "hello", "witness"}, c.Name)
}

// Fail answers with an error, whether or not the command has run.
func (c *Command) Fail() {
	c.raw = Failure("ERR injected")
	c.Answer()
}

// Break closes the command's connection, upon which go-redis sends it again.
func (c *Command) Break() { c.request.conn.Cut() }

// Awaited reports whether the client is still reading from the request's connection.
func (r *Request) Awaited() bool { return r.conn != nil && r.conn.Open() }

// Copy returns the same request, with nobody waiting for its replies.
func (r *Request) Copy() *Request {
	copied := &Request{From: r.From}
	for _, c := range r.Commands {
		copied.Commands = append(copied.Commands, c.Copy())
	}
	return copied
}

// Split returns the commands that pass, and the others. The client gets its replies once both are answered.
func (r *Request) Split(pass func(*Command) bool) (passed, others *Request) {
	passed, others = &Request{From: r.From, conn: r.conn}, &Request{From: r.From, conn: r.conn}
	for _, c := range r.Commands {
		if pass(c) {
			passed.Commands = append(passed.Commands, c)
		} else {
			others.Commands = append(others.Commands, c)
		}
	}
	return passed, others
}

// String names the instance, and each command with its keys.
func (r *Request) String() string {
	var all []string
	for _, c := range r.Commands {
		text := c.Name
		for _, key := range c.Keys {
			if own, ok := NameOf(key); ok {
				text += ":" + own
			}
		}
		all = append(all, text)
	}
	slices.Sort(all) // their order may be the scheduler's choice
	return r.From.Name + "'s " + strings.Join(all, " ")
}
