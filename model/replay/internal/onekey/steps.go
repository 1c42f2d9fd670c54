package onekey

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// perform does what the spec's environment does in a step. What the code does
// in answer is for the facts to show.
func (r *run) perform(s replay.Step) error {
	if isCloseStep(s) {
		return r.performClose(s)
	}
	if s.Who == writer {
		r.write(s.Action)
		return nil
	}
	switch s.Action {
	case "Begin":
		r.begin(s.Who, s.What)
	case "Cancel":
		r.cancels[s.Who]()
	case "Crash":
		r.crash(r.instance(s.Who))
	case "Commit":
		r.origin++

	case "ReadOrigin":
		r.visitOf(s.Who).read(r.origin)
	case "LoadInline":
		r.visitOf(s.Who).read(r.origin).leave(nil)
	case "LoaderReturns", "WriteReturns":
		r.visitOf(s.Who).leave(nil)
	case "LoaderFails", "WriteFails":
		r.visitOf(s.Who).leave(errorOf(s.What))

	case "Deliver":
		r.deliver(r.awaited(s.Who))
	case "Timeout", "Resend":
		r.interrupt(r.awaited(s.Who), s.Action == "Resend")

	case "Wake":
		in := r.instance(s.Who)
		in.Hear(r.wakes[in][0], r.wakes[in][1])
	case "LoseWake": // every wake-up is kept back until a Wake
	case "Poll":
		r.net.PassUntil(poll, func() bool { return r.awaited(s.Who) != nil })
	case "GiveUp":
		r.net.PassUntil(time.Minute, func() bool { return slices.Contains(r.visitFacts(), "loading "+s.Who) })
	case "RenewalDue":
		r.renewed = false
		if !r.net.PassUntil(poll, func() bool { return r.renewed }) {
			r.fail("no renewal was sent")
		}
		if r.flying {
			r.edit("pexpire", id, millis(long/2))
		}

	case "Evict", "LeaseExpires":
		r.edit("del", id)
	case "GrantExpires":
		r.edit("setrange", id, strconv.Itoa(sim.AtDeadline), overdue)
	case "MarkExpires":
		r.expireMark(s.Who)

	case "Lookup", "Scan", "Acquire", "Renew", "Fill", "Release", "Shorten", "Invalidate", "Mark", "Unmark":
		return r.execute(s)
	default:
		return errors.ErrUnsupported
	}
	return nil
}

// overdue is a deadline in 1970.
const overdue = "0000000000001"

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (r *run) edit(command ...string) {
	r.net.Do(command...)
	r.entry = nil
}

// expireMark leaves an overdue record for the scripts to skip, unless it is the last: the key ends with that.
func (r *run) expireMark(who string) {
	marks := liveMarks(r.net.Entry(id))
	for _, mark := range marks {
		if r.names.tokens[mark.Token] == who {
			r.edit("setrange", id, strconv.Itoa(mark.AtDeadline), overdue)
		}
	}
	if len(marks) == 1 {
		r.edit("del", id)
	}
}

// execute runs the command that the step takes off the wire.
func (r *run) execute(s replay.Step) error {
	at := slices.IndexFunc(r.wire, func(c *command) bool {
		return c.by == s.Who && c.Name == strings.ToLower(s.Action) && c.reply == "" &&
			c.late == (s.What == "late") && !r.now.Expects(c.fact())
	})
	if at < 0 {
		return replay.ErrRefused
	}
	c := r.wire[at]
	reply := r.runCommand(c.Command)
	if c.reply, c.texts = r.describeReply(c.Name, reply), reply.Texts; c.late {
		// The spec's wire is a set: equal copies are one.
		r.wire = slices.DeleteFunc(r.wire, func(other *command) bool { return other.late && other.by == c.by && other.text == c.text })
	}
	return nil
}

func (r *run) deliver(c *command) {
	r.remove(c)
	r.names.lastReply[c.by] = c.texts
	c.Answer()
}

// interrupt fails a call, or has go-redis repeat it. A copy that has not run stays on the wire.
func (r *run) interrupt(c *command, resend bool) {
	if r.remove(c); c.reply == "" && c.Name != "lookup" && c.Name != "scan" {
		r.wire = append(r.wire, &command{Command: c.Copy(), on: c.on, by: c.by, text: c.text, late: true})
	}
	if resend {
		c.Break()
	} else {
		c.Fail()
	}
}

func (r *run) crash(in *sim.Instance) {
	in.Crash()
	for _, c := range slices.Clone(r.wire) {
		if c.on == in && !c.late {
			r.interrupt(c, false)
		}
	}
}
