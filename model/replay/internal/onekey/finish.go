package onekey

import (
	"errors"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/replay"
)

// mostSteps is enough for every call to end, however little of it a counterexample ran.
const mostSteps = 60

// finish runs the system on with no further fault, until nothing is left to do.
func (j *judge) finish() error {
	for range mostSteps {
		err := replay.ErrRefused
		for _, step := range j.possibleSteps() {
			if err = j.Do(step); !errors.Is(err, replay.ErrRefused) {
				break
			}
		}
		if errors.Is(err, replay.ErrRefused) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil // the calls that are still open break the promise
}

// possibleSteps has what is quickest first: commands, then the user's code, then timers.
func (j *judge) possibleSteps() (steps []replay.Step) {
	add := func(action string, names ...string) {
		for _, who := range names {
			steps = append(steps, replay.Step{Action: action, Who: who})
		}
	}
	for _, c := range j.wire {
		switch {
		case c.reply != "":
			add("Deliver", c.by)
		case c.late:
			steps = append(steps, replay.Step{Action: titled(c.Name), Who: c.by, What: "late"})
		default:
			add(titled(c.Name), c.by)
		}
	}
	if slices.Contains(j.callers(), "nested") { // a1's loader waits for it
		add("LoadInline", "nested")
		return steps
	}
	add("Invalidate", backlog)
	add("ReadOrigin", j.withPrefix("loading ")...)
	add("LoaderReturns", j.withPrefix("loaded ")...)
	add("Commit", slices.DeleteFunc(j.withPrefix("writing "), func(who string) bool { return !j.unsettled[who] })...)
	add("WriteReturns", j.withPrefix("writing ")...)
	add("LeaseExpires", "")
	add("Poll", j.callers()...)
	return steps
}

func titled(script string) string { return strings.ToUpper(script[:1]) + script[1:] }

// waitsFor returns the grant that a flight last found in its way, unless it has gone on without.
func (r *run) waitsFor(who string) string {
	reply := strings.Join(r.names.lastReply[who], "")
	if reply == "" || reply[0] != 'B' && reply[0] != 'N' || r.visitOf(who) != nil {
		return ""
	}
	return reply[1:]
}

// canTake reports whether the real system is in a state to take a counterexample's step.
func (r *run) canTake(s replay.Step) bool {
	if s.Who == writer {
		return true
	}
	switch c := r.awaited(s.Who); s.Action {
	case "ReadOrigin", "LoadInline", "LoaderFails", "WriteReturns", "WriteFails":
		return r.visitOf(s.Who) != nil
	case "LoaderReturns":
		return r.visitOf(s.Who) != nil && r.visitOf(s.Who).row != ""
	case "Deliver":
		return c != nil && c.reply != ""
	case "Timeout", "Resend":
		return c != nil
	case "Wake":
		return c == nil && r.waitsFor(s.Who) != "" && r.wakes[r.instance(s.Who)][0] != ""
	case "Poll", "GiveUp":
		return c == nil && r.waitsFor(s.Who) != ""
	case "LeaseExpires":
		return r.leaseIsUntended()
	}
	return true
}

// leaseIsUntended reports whether there is a lease that a dead instance holds, or that is overdue for a renewal.
func (r *run) leaseIsUntended() bool {
	e := r.net.Entry(id)
	if e.Kind != "lease" {
		return false
	}
	holder, _, _ := strings.Cut(r.names.grants[e.Grant], "#")
	renewing := slices.ContainsFunc(r.wire, func(c *command) bool { return c.Name == "renew" })
	return r.instance(holder).Crashed() || r.net.TTL(id) <= long/2 && !renewing
}
