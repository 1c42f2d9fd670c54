package explain

import (
	"fmt"
	"slices"

	"github.com/resicache/resicache-go/linearizability"
)

// addOp adds the events of an operation. Those that the story can do without are minor.
func (t *teller) addOp(o *op, major bool) {
	add := func(at int64, s Step) {
		s.at, s.lane = at, t.laneOf(o)
		if line := t.lines[o]; line != 0 {
			s.Text += fmt.Sprintf(" (line %d)", line)
		}
		t.steps = append(t.steps, s)
	}
	switch {
	case reads(o):
		if major {
			add(o.Call, Step{Text: "a read begins", major: true})
		}
		end := Step{Text: "the read returns " + held(o.Value), major: major && (o == t.read || o != t.filler)}
		if o == t.read {
			end.Tone, end.Remark = Blame, "the violation"
		}
		add(o.Return, end)
	case writes(o):
		t.addWrite(o, major, add)
	case o.Kind == linearizability.Invalidate || o.Kind == linearizability.Clear:
		add(max(o.Call, o.Return), t.ending(o, major))
	}
}

func (t *teller) addWrite(o *op, major bool, add func(int64, Step)) {
	holding := t.holding(o.Value)
	whole := major && o != t.source
	if o.Commit == 0 {
		begin := Step{Text: writeOf(o.Value) + " begins", major: whole || major && committedBy(o) == 0}
		if whole {
			begin.Origin = Holding{"changing", Changing}
		}
		add(o.Call, begin)
	} else {
		add(o.Commit, Step{Text: "commits " + written(o.Value), Origin: holding, major: major})
	}
	if o.Return == 0 || o.Commit != 0 && (!whole || o.Kind == linearizability.Write) {
		return
	}
	end := t.ending(o, major)
	if o.Commit == 0 && o.Outcome == linearizability.OK {
		end.Origin = holding
	}
	add(o.Return, end)
}

func (t *teller) ending(o *op, major bool) Step {
	call := "the invalidation"
	switch {
	case writes(o):
		call = writeOf(o.Value)
	case o.Kind == linearizability.Clear:
		call = "a clear of all keys"
	}
	end := Step{Text: call + " returns", major: major}
	if o.Outcome != linearizability.OK {
		end.Text = call + " ends without success"
	}
	if o == t.invalidation && t.outdated() {
		end.Remark = "no new read may " + describe(t.read.Value, "return %s", "find the row missing")
	}
	return end
}

func (t *teller) holding(value string) Holding {
	if value == t.read.Value {
		return Holding{held(value), Old}
	}
	isNewer := func(o *op) bool { return o.Value == value && certainlyBefore(t.missed, o) }
	if t.missed != nil && (value == t.missed.Value || slices.ContainsFunc(t.written, isNewer)) {
		return Holding{held(value), New}
	}
	return Holding{Value: held(value)}
}

func (t *teller) addExchange(e *exchange) {
	s := Step{at: e.at, lane: t.laneOfExchange(e), exchange: e, Command: e.spell(t.keys, t.valueIn), Redis: t.redisAfter(e)}
	s.major = slices.Contains([]*exchange{t.lookup, t.fill, t.miss, t.removal, t.undone}, e)
	switch e {
	case t.fill:
		s.Tone, s.Remark = Old, "this fill stores what will be read"
		if t.removal != nil && t.removal.at < e.at || t.outdated() && committedBy(t.missed) < e.at {
			s.Tone, s.Remark = Blame, "this fill stores the old value"
		}
	case t.served:
		s.Remark = "a hit, on the old value"
	case t.miss:
		s.Remark = "a miss, so it loads from the origin"
	}
	if e.Fault != "" {
		s.Text = fmt.Sprintf("(fault: %s)", e.Fault)
	}
	if e == t.fill && e.Fault != "" && e.at > e.arrived {
		t.steps = append(t.steps, Step{at: e.arrived, lane: s.lane, major: true,
			Text: fmt.Sprintf("sends %s, which takes %s to reach Redis", e.title(), t.duration(e.at-e.arrived))})
	}
	t.steps = append(t.steps, s)
}

// redisAfter is what e shows the Redis key to hold, or the zero Holding if it shows nothing.
func (t *teller) redisAfter(e *exchange) Holding {
	var texts []string
	switch {
	case !e.on(t.redisKey) || !e.ran() || e.declined() || e.changesNothing() && (!e.gets() || e.Reply == nil):
		return Holding{}
	case e == t.fill || e == t.served:
		return t.holding(t.read.Value)
	case e.deletes() || e.gets() && !e.hit(t.redisKey):
		return Holding{Value: "empty"}
	case e.gets():
		texts = e.replyFor(t.redisKey)
	case e.sets():
		texts = e.payload()
	}
	if value := t.valueIn(texts...); value != "" {
		return t.holding(value)
	}
	return Holding{Value: "?"}
}
