package system

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// protocolSteps are the commands that a contest may hold, and a rule single out.
var protocolSteps = []string{
	"lookup", "acquire", "fill", "renew", "release", "shorten", "invalidate", "mark", "unmark", "tag_pin", "tag_renew",
	"announce", "acknowledge", "heartbeat", "identify", "leave", "bloom_add", "bloom_check", "bloom_begin", "bloom_merge", "bloom_finish",
}

// move is one step of a contest or a scene, and how long the next waits for it.
type move struct {
	take     func(step)
	patience time.Duration
	always   bool // it is taken even once everything has healed
}

// contest may hold something at a point, up to a limit, while other calls and faults go for its key. Most
// bugs need two or three such steps to fall into one short gap, which steps at random times would hardly ever do.
// If it reports true, it calls release later.
func (w *world) contest(point string, s step, limit time.Duration, release func()) bool {
	const mostAtOnce = 2
	if w.healed || s.in.crashed || w.contests == mostAtOnce || !slices.Contains(w.points, point) || !s.dice.chance(w.Contested) {
		return false
	}
	w.reach("contest of "+point, true)
	w.contests++
	moves := w.chooseMoves(s.dice)
	end := sync.OnceFunc(func() {
		moves = nil
		w.contests--
		release()
		w.after(s.dice.between(0, 20*w.Latency), func() { w.takeMove(s, w.get) })
	})
	w.after(s.dice.between(limit*9/10, limit), end)
	w.takeMoves(s, &moves, end)
	return true
}

// takeMoves takes those that are left, one after another, and then calls end.
func (w *world) takeMoves(s step, left *[]move, end func()) {
	w.after(0, func() {
		if len(*left) == 0 {
			end()
			return
		}
		m, one := (*left)[0], s
		*left = (*left)[1:]
		one.then = sync.OnceFunc(func() { w.takeMoves(s, left, end) })
		w.after(m.patience, one.then)
		if m.always {
			m.take(one)
		} else {
			w.takeMove(one, m.take)
		}
	})
}

func (w *world) takeMove(s step, take func(step)) {
	if w.healed {
		s.done()
		return
	}
	s.dice = s.dice.fork()
	if s.in.closing || s.in.crashed {
		s.in = s.dice.oneOf(w.instances...)
	}
	w.Steps++
	take(s)
}

// chooseMoves picks some of these, in this order: what sets the scene, a write, what could undo that, and reads.
func (w *world) chooseMoves(d dice) (moves []move) {
	short, long := 30*w.Latency, readLease+2*beat
	anywhere := func(take func(step)) func(step) {
		return func(s step) {
			s.in = s.dice.oneOf(w.instances...)
			take(s)
		}
	}
	write := anywhere(func(s step) { w.take(w.writing, s) })
	wait := func(step) {}
	faults := 0.
	if time.Since(w.lastFault) > w.FaultGap/2 {
		faults = 1
	}
	for _, m := range []struct {
		take     func(step)
		patience time.Duration
		percent  float64
	}{
		{w.anyFault, beat, 30 * faults},
		{anywhere(w.get), short, 30},
		{w.cancelCall, short, 12},
		{write, long, 70},
		{w.anyFault, long, 50 * faults},
		{wait, d.between(0, long), 8},
		{w.get, short, 60},
		{anywhere(w.get), short, 40},
		{write, long, 15},
		{w.get, short, 15},
	} {
		if d.chance(m.percent) {
			moves = append(moves, move{take: m.take, patience: m.patience})
		}
	}
	return moves
}

// contestRequest may hold a request on its way there, halfway through, or on its way back.
func (w *world) contestRequest(r *request) bool {
	at := slices.IndexFunc(r.commands, func(c *command) bool { return slices.Contains(w.points, c.name) })
	if at < 0 || w.healed {
		return false
	}
	in, d := r.conn.from, r.conn.from.dice
	s := w.stepFor(in, r.commands[at])
	limit := d.oneOf(w.Timeout*9/10, w.Timeout*9/10, 3*readLease)
	b := &barrier{}
	held := w.contest(r.commands[at].name, s, limit, b.open)
	if held {
		w.holdRequest(r, d.oneOf(halfway, outbound, outbound, inbound, inbound), b, limit)
	}
	return held
}

// stepFor finds a key that a command bears on, and a call that waits for it.
func (w *world) stepFor(in *instance, cmd *command) step {
	d := in.dice
	s := step{dice: d.fork(), in: in, key: d.oneOf(w.hot...)}
	for _, c := range w.calls {
		if c.in == in && len(c.keys) > 0 && (s.call == nil || overlap(cmd.keys, idsOf(c.keys[:1])) || cmd.name == "scan" && c.kind == "Clear") {
			s.call = c
			s.key = d.oneOf(c.keys...)
		}
	}
	if named := only(cmd.keys, func(id string) bool { return w.byID[id] != nil }); named != nil {
		s.key = w.byID[d.oneOf(named...)]
	}
	if strings.HasPrefix(s.key.name, "bulk") {
		s.key = w.anyKey(d)
	}
	return s
}
