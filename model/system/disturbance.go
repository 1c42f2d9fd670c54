package system

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// effect is what the network does to one request.
type effect string

const (
	lateRequest  effect = "request delayed"
	lateReply    effect = "reply delayed"
	lostRequest  effect = "request lost"
	lostReply    effect = "reply lost"
	brokenBefore effect = "connection broken before a request"
	brokenAfter  effect = "connection broken before a reply"
	errorReply   effect = "command refused"
	duplicated   effect = "request repeated later"
	interrupted  effect = "pipeline paused halfway"
)

var allEffects = []effect{lateRequest, lateReply, lostRequest, lostReply, brokenBefore, brokenAfter, errorReply, duplicated, interrupted}

// harmless is a delay that changes the order of things, and costs no store a timeout or a lease.
const harmless = 20 * ms

// rule has an effect on all of some traffic for a while. Each field that is set narrows it down.
type rule struct {
	in     *instance
	node   *servers.Node
	names  []string // of commands, or of channels
	effect effect
	delay  time.Duration
	until  time.Time
}

func (r *rule) matches(c *conn, name string) bool {
	return time.Now().Before(r.until) && (r.in == nil || r.in == c.from) && (r.node == nil || r.node == c.node) &&
		(r.names == nil || slices.Contains(r.names, name))
}

// effectOn returns what a rule or the run's noise does to something that a connection carries, if anything.
func (w *world) effectOn(c *conn, names ...string) (effect, time.Duration) {
	if w.healed {
		return "", 0
	}
	for _, r := range w.rules {
		if slices.ContainsFunc(names, func(name string) bool { return r.matches(c, name) }) {
			return r.effect, r.delay
		}
	}
	if d := c.from.dice; d.chance(w.Noise) {
		return d.oneOf(w.effects...), w.anyDelay(d)
	}
	return "", 0
}

// anyDelay may be short, just within a timeout, or past every lease.
func (w *world) anyDelay(d dice) time.Duration {
	return d.oneOf(d.spread(ms/2, harmless), d.between(w.Timeout/3, w.Timeout*9/10), d.between(w.Timeout, 2500*ms))
}

// route takes a request to its node, and the replies back.
func (w *world) route(r *request) {
	if w.springTrap(r) {
		return
	}
	e, delay := w.effectOn(r.conn, each(r.commands, func(c *command) string { return c.name })...)
	if e != "" {
		w.disturb(r, e, delay)
	} else if !w.contestRequest(r) {
		w.roundTrip(r, 0, 0)
	}
}

func (w *world) roundTrip(r *request, there, back time.Duration) {
	w.send(r, there, func() {
		w.execute(r, r.commands)
		w.reply(r, back)
	})
}

func (w *world) disturb(r *request, e effect, delay time.Duration) {
	c := r.conn
	w.reach(string(e), true)
	w.log(r.ids(), "    %v: %s (%v)", r, e, delay.Round(ms))
	w.noteDelay(c.from, delay)
	if e != lateRequest && e != lateReply && e != interrupted {
		w.harm(c.from, 0)
	}
	switch e {
	case lateRequest:
		w.roundTrip(r, delay, 0)
	case lateReply:
		w.roundTrip(r, 0, delay)
	case lostRequest:
		c.silent = true
	case lostReply:
		c.silent = true
		w.send(r, 0, func() { w.execute(r, r.commands) })
	case brokenBefore:
		w.send(r, 0, c.Cut)
	case brokenAfter:
		w.send(r, 0, func() {
			w.executeUnseen(r)
			c.Cut()
		})
	case errorReply:
		w.send(r, 0, func() { w.refuseOne(r) })
	case duplicated:
		w.roundTrip(r, 0, 0)
		w.repeatLater(r, delay)
	case interrupted:
		w.pauseHalfway(r, func(resume func()) { w.after(delay, resume) })
	}
}

func (w *world) noteDelay(in *instance, delay time.Duration) {
	if delay > harmless {
		w.harm(in, delay)
	}
}

// executeUnseen runs a request of which the client will take another copy for the only one.
func (w *world) executeUnseen(r *request) {
	w.execute(r, r.commands)
	if slices.ContainsFunc(r.commands, func(c *command) bool { return c.name == "mark" }) {
		r.conn.from.markRepeated = time.Now()
	}
}

// repeatLater is for the first copy of a request that the client has sent again, and which arrives after all.
func (w *world) repeatLater(r *request, delay time.Duration) {
	if r.conn.channels != nil || r.commands[0].name == "subscribe" {
		return
	}
	copied := &request{conn: &conn{Socket: r.conn.Socket, from: r.conn.from, node: r.conn.node}, identity: r.identity}
	copied.commands = each(r.commands, func(c *command) *command { return new(*c) })
	w.after(w.Latency+delay, func() {
		if w.reaches(copied) {
			w.log(r.ids(), "    a late copy of %v arrives", r)
			w.executeUnseen(copied)
		}
	})
}

// refuseOne takes a command that a rule names, or else any.
func (w *world) refuseOne(r *request) {
	refused := slices.IndexFunc(r.commands, func(c *command) bool {
		return slices.ContainsFunc(w.rules, func(one *rule) bool { return one.names != nil && one.matches(r.conn, c.name) })
	})
	if refused < 0 {
		refused = r.conn.from.dice.IntN(len(r.commands))
	}
	w.execute(r, r.commands[:refused])
	r.conn.session = servers.Session{}
	r.replies = append(r.replies, sim.Failure("BUSY Redis is busy running a script.")...)
	w.execute(r, r.commands[refused+1:])
	w.reply(r, 0)
}

// pauseHalfway lets other things happen between two commands of a pipeline.
func (w *world) pauseHalfway(r *request, pause func(resume func())) {
	half := r.conn.from.dice.IntN(len(r.commands))
	half = min(half+1, len(r.commands)-1)
	w.send(r, 0, func() {
		w.execute(r, r.commands[:half])
		pause(func() {
			w.send(r, 0, func() {
				w.execute(r, r.commands[half:])
				w.reply(r, 0)
			})
		})
	})
}

// routeMessage takes a published message to a subscriber. One that is delayed holds up all behind it.
func (w *world) routeMessage(c *conn, kind string, message []byte) {
	e, delay := w.effectOn(c, kind)
	if e != "" {
		w.log(nil, "    a message to %v on %s: %s (%v)", c.from, kind, e, delay.Round(ms))
	}
	heard := func() {}
	if kind == "changes" {
		heard = w.noteAnnouncement(c.from, e == lostRequest || e == lostReply)
	}
	switch e {
	case "", errorReply, duplicated:
		w.deliver(c, message, w.messageLag, heard)
	case lateRequest, lateReply, interrupted:
		w.reach("message delayed", true)
		w.noteDelay(c.from, delay)
		w.deliver(c, message, delay, heard)
	case lostRequest, lostReply:
		w.reach("message lost", true)
		w.harm(c.from, 0)
	case brokenBefore, brokenAfter:
		w.harm(c.from, 0)
		c.Cut()
	}
}

func (r *rule) String() string {
	text := "all"
	if r.names != nil {
		text = list[string](r.names).String()
	}
	if r.in != nil {
		text += " of " + r.in.name
	}
	if r.node != nil {
		text += " on " + r.node.Addr
	}
	return text
}
