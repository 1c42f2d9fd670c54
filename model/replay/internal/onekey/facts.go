package onekey

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Facts says of the real system what tla/RedisFacts.tla says of the spec.
func (r *run) Facts() []string {
	if r.entry == nil {
		r.entry = r.entryFacts()
	}
	facts := slices.Concat(r.entry, r.visitFacts(), r.callFacts(), r.closeFacts())
	for _, c := range r.wire {
		facts = append(facts, c.fact())
	}
	return facts
}

func (r *run) entryFacts() (facts []string) {
	e := r.net.Entry(id)
	text := "entry " + e.Kind
	switch e.Kind {
	case "lease":
		text += " " + r.names.grants[e.Grant] + when(e.Waited, " waited") + when(r.net.TTL(id) <= long/2, " old")
	case "value":
		if r.names.versions[e.Stamp] == "" {
			r.names.versions[e.Stamp] = r.names.tokens[sim.TokenOf(e.Grant)]
		}
		text = "entry " + r.describeValue(e) + when(r.net.TTL(id) <= long, " short")
	}
	if e.InVain && r.flying {
		facts = append(facts, "entry follows a load in vain")
	}
	for _, mark := range liveMarks(e) {
		facts = append(facts, "mark "+r.names.tokens[mark.Token])
	}
	return append(facts, text)
}

func liveMarks(e sim.Entry) []sim.Mark {
	return slices.DeleteFunc(e.Marks, func(m sim.Mark) bool { return strings.HasPrefix(e.Text[m.AtDeadline:], overdue) })
}

func (r *run) describeValue(e sim.Entry) string {
	text := "value" + row(e.Text) + " of " + r.names.versions[e.Stamp]
	switch {
	case e.Deadline.Unix() <= 0: // spent or overdue
		return text
	case r.names.tokens[sim.TokenOf(e.Grant)] == "anonymous":
		return text + " backoff"
	}
	return text + " " + r.names.grants[e.Grant]
}

func (r *run) describeCommand(c *sim.Command) string {
	if c.Name == "lookup" || c.Name == "scan" {
		return c.Name
	}
	switch args := c.Args(0); c.Name {
	case "acquire":
		return "acquire " + args[2] + when(args[3] != "", " of "+r.names.versions[args[3]])
	case "renew":
		return "renew " + r.names.grants[args[0]]
	case "fill":
		return "fill " + r.names.grants[args[0]] + row(args[len(args)-1])
	case "release":
		return r.describeRelease(args)
	case "shorten":
		return "shorten of " + r.names.versions[args[0]]
	case "mark":
		return "mark" + when(args[2] != "", " doubt")
	}
	return c.Name
}

// describeRelease has what each spec models: SingleFlight no value under refresh, and StaleTaskFence no load in vain.
func (r *run) describeRelease(args []string) string {
	switch {
	case r.flying:
		return "release" + when(args[2] != "", " in vain")
	case args[1] == "drop":
		return "release drop"
	}
	return "release keep"
}

func (r *run) describeReply(script string, reply sim.Reply) string {
	if script == "scan" {
		return map[bool]string{true: "listed", false: "miss"}[bytes.Contains(reply.Raw, []byte(id))]
	}
	switch text := strings.Join(reply.Texts, ""); {
	case text == "" || text == "1N":
		return "miss"
	case text == "S" || text == "SA":
		return "done"
	case text == "F":
		return "fenced"
	case text == "B":
		return "busy"
	case text[0] == 'N' && r.flying:
		return "busy in vain " + r.names.grants[text[1:]]
	case text[0] == 'B' || text[0] == 'N':
		return "busy " + r.names.grants[text[1:]]
	case text[0] == 'G':
		return "granted " + r.names.grants[text[1:]]
	case text[0] == 'M':
		return "marked"
	case text[1] == 'L':
		return "busy " + r.names.grants[sim.ParseEntry(text).Grant]
	default:
		return r.describeValue(sim.ParseEntry(text))
	}
}

func row(text string) string { return " v" + strconv.Itoa(sim.VersionIn(text)) }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
