package onekey

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// command is one that the spec knows of, from when it is sent until its reply is delivered.
type command struct {
	*sim.Command
	on       *sim.Instance
	by, text string
	late     bool     // nobody waits for it
	reply    string   // once it has run
	texts    []string // the reply, as Redis gave it
}

func (c *command) fact() string {
	switch {
	case c.reply != "":
		return "reply " + c.by + " " + c.Name + " " + c.reply
	case c.late:
		return "late " + c.by + " " + c.text
	}
	return "sent " + c.by + " " + c.text
}

func (r *run) awaited(who string) *command {
	for _, c := range r.wire {
		if c.by == who && !c.late {
			return c
		}
	}
	return nil
}

func (r *run) remove(c *command) {
	r.wire = slices.DeleteFunc(r.wire, func(other *command) bool { return other == c })
}

func (r *run) onRequest(request *sim.Request) {
	for _, c := range request.Commands {
		switch {
		case c.Name == "identify": // its reply starts with ten digits of seconds
			reply := c.Run().Texts[0]
			seconds, _ := strconv.Atoi(reply[:10])
			c.AnswerText(fmt.Sprintf("%010d%s", seconds+int(skew.Seconds()), reply[10:]))
		case c.Name != "scan" && !slices.Contains(c.Keys, id): // checks, the roster, the filter, a canary
			c.Run()
			c.Answer()
		case len(c.Keys) > 1:
			r.fail("one command carries two of the spec's")
		case request.From.Name == writer && r.interceptWriter(c):
		default:
			r.onCommand(request.From, c)
		}
	}
}

func (r *run) onCommand(from *sim.Instance, raw *sim.Command) {
	c := &command{Command: raw, on: from, by: r.sender(from, raw)}
	c.text = r.describeCommand(raw)
	if c.Name == "acquire" || c.Name == "renew" || c.Name == "mark" {
		c.Args(0)[1] = millis(long) // also where the client's own timer is short
	}
	if c.Name == "shorten" {
		r.names.shortens = r.names.versions[c.Args(0)[0]]
	}
	renewal := c.Name == "renew" || c.text == "mark" && slices.Contains(r.visitFacts(), "writing "+c.by)
	switch {
	case c.by == writer || c.by == warm:
		r.runCommand(raw)
		c.Answer()
	case c.Name == "acquire" && r.isAsleep(c.by):
		// A waiter also asks when the spec has it asleep: once after signing up for
		// wake-ups, and while time passes for another step. It learns nothing new.
		c.AnswerWith(r.names.lastReply[c.by]...)
	case renewal && (r.now.Action != "RenewalDue" || r.now.Who != c.by || r.renewed),
		(c.Name == "invalidate" || c.Name == "scan" || c.Name == "mark") && !r.isCalling(c.by): // the backlog is another spec's
		c.Fail()
	case !renewal && r.awaited(c.by) == nil && r.isAwaited(c):
		r.wire = append(r.wire, c)
	default:
		r.renewed = r.renewed || renewal
		c.Command, c.late = raw.Copy(), true
		r.wire = append(r.wire, c)
		raw.Fail() // so that it holds up nothing else in its batch
	}
}

// isAsleep reports whether the spec has a flight waiting for a wake-up or a poll.
func (r *run) isAsleep(who string) bool {
	if r.setup.Directed() {
		asks := r.now.Who == who && slices.Contains([]string{"Wake", "Poll", "Resend"}, r.now.Action)
		return r.waitsFor(who) != "" && !asks
	}
	return r.now.Expects("waiting "+who) || r.now.Action == "GiveUp"
}

// isAwaited reports whether the sender of a new command waits for its reply.
func (r *run) isAwaited(c *command) bool {
	if r.setup.Directed() {
		return r.now.Action != "Timeout" || c.Name != "release" && c.Name != "unmark"
	}
	return r.now.Expects(c.fact())
}

// names gives the real tokens, grants and versions the spec's names.
type names struct {
	tokens, grants, versions map[string]string
	stamps                   map[string]int
	lastReply                map[string][]string
	shortens                 string // the version that the last shorten named
}

func newNames() names {
	return names{
		tokens: map[string]string{"-----------": "anonymous"}, grants: map[string]string{}, versions: map[string]string{},
		stamps: map[string]int{}, lastReply: map[string][]string{},
	}
}

// sender names a command's task. A new token belongs to the one whose step it is.
func (r *run) sender(from *sim.Instance, c *sim.Command) string {
	by := r.now.Who
	if !r.flying && by != warm {
		by = from.Name
	}
	var token string
	switch c.Name {
	case "acquire", "release", "mark", "unmark":
		token = c.Args(0)[0]
	case "fill", "renew":
		token = sim.TokenOf(c.Args(0)[0])
	}
	if token == "" || r.names.tokens[token] == "anonymous" {
		return by
	}
	if r.names.tokens[token] == "" {
		r.names.tokens[token] = by
	}
	return r.names.tokens[token]
}

// runCommand also numbers each new grant, and names each new version, as the spec does.
func (r *run) runCommand(c *sim.Command) sim.Reply {
	reply, n := c.Run(), &r.names
	if reply.Failed {
		r.fail(c.Name + " failed in Redis: " + reply.Texts[0])
	}
	if c.Name == "lookup" || c.Name == "scan" {
		return reply
	}
	if grant, ok := strings.CutPrefix(reply.Texts[0], "G"); ok && n.grants[grant] == "" {
		by := n.tokens[sim.TokenOf(grant)]
		n.stamps[by]++
		n.grants[grant] = by + "#" + strconv.Itoa(n.stamps[by])
	}
	if c.Name == "release" && r.net.Entry(id).Text == "1N" {
		r.edit("pexpire", id, millis(long)) // only a step ends it
	}
	r.entry = r.entryFacts()
	return reply
}
