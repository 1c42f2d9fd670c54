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

// move is one step of a contest, and how long the next waits for it.
type move struct {
	take     func(step)
	patience time.Duration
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
	var next func()
	next = func() {
		if len(moves) == 0 {
			end()
			return
		}
		m, one := moves[0], s
		moves = moves[1:]
		one.then = sync.OnceFunc(func() { w.after(0, next) })
		w.after(m.patience, one.then)
		w.takeMove(one, m.take)
	}
	w.after(s.dice.between(limit*9/10, limit), end)
	w.after(0, next)
	return true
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
		move
		percent float64
	}{
		{move{w.anyFault, beat}, 30 * faults},
		{move{anywhere(w.get), short}, 30},
		{move{w.cancelCall, short}, 12},
		{move{write, long}, 70},
		{move{w.anyFault, long}, 50 * faults},
		{move{wait, d.between(0, long)}, 8},
		{move{w.get, short}, 60},
		{move{anywhere(w.get), short}, 40},
		{move{write, long}, 15},
		{move{w.get, short}, 15},
	} {
		if d.chance(m.percent) {
			moves = append(moves, m.move)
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
	var resume func()
	released := false
	held := w.contest(r.commands[at].name, s, limit, func() {
		w.log(r.ids(), "    %v goes on", r)
		released = true
		if resume != nil {
			resume()
		}
	})
	if !held {
		return false
	}
	pause := func(goOn func()) {
		if resume = goOn; released {
			goOn()
		}
	}
	w.after(harmless, func() {
		if !released {
			w.harm(in, limit)
		}
	})
	w.holdRequest(r, pause)
	return true
}

func (w *world) holdRequest(r *request, pause func(goOn func())) {
	switch r.conn.from.dice.IntN(5) {
	case 0:
		w.log(r.ids(), "    %v is held halfway", r)
		w.pauseHalfway(r, pause)
	case 1, 2:
		w.log(r.ids(), "    %v is held on its way", r)
		pause(func() { w.roundTrip(r, 0, 0) })
	default:
		w.log(r.ids(), "    the reply to %v is held", r)
		w.send(r, 0, func() {
			w.execute(r, r.commands)
			pause(func() { w.reply(r, 0) })
		})
	}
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
