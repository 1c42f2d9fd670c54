package explain

import (
	"cmp"
	"fmt"
	"slices"
)

// A trace follows the value back from the offending read, through Redis. Any part may be missing.
type trace struct {
	redisKey  string
	guessed   bool        // redisKey is not named after the history's key
	keys      []string    // redisKey, and those that go with it, such as its lock
	exchanges []*exchange // on those, until the read returned

	lookup  *exchange // of the read
	served  *exchange // the same, if it gave the value
	fill    *exchange // stored it
	filler  *op       // the read that sent fill
	miss    *exchange // its lookup
	removal *exchange // the writer's attempt to take the value out
	undone  *exchange // deleted the value after fill, and yet it was served
}

func (t *teller) latest(matches func(*exchange) bool) *exchange {
	for _, e := range slices.Backward(t.exchanges) {
		if e.on(t.redisKey) && matches(e) {
			return e
		}
	}
	return nil
}

func (t *teller) follow() {
	all := t.Redis.exchanges()
	suspects := t.findKeys(all)
	if len(suspects) == 0 {
		return
	}
	t.redisKey, t.guessed = suspects[0].key, !suspects[0].named
	for _, s := range suspects {
		t.keys = append(t.keys, s.key)
	}
	t.exchanges = slices.DeleteFunc(all, func(e *exchange) bool { return e.at > t.read.Return || !slices.ContainsFunc(t.keys, e.on) })

	t.served = t.latest(func(e *exchange) bool {
		return e.during(t.read) && e.ran() && anyShows(e.replyFor(t.redisKey), t.read.Value)
	})
	if t.served == nil && t.unrecognisable() {
		t.served = t.latest(func(e *exchange) bool {
			return e.during(t.read) && e.hit(t.redisKey) && t.valueIn(e.replyFor(t.redisKey)...) == ""
		})
	}
	t.lookup = cmp.Or(t.served, t.latest(func(e *exchange) bool { return e.during(t.read) && e.changesNothing() }))
	if t.served != nil {
		t.followFill()
	}
	t.removal = t.latest(t.isRemoval)
}

// unrecognisable reports whether the read's value would not show in Redis, being compressed or an absence.
func (t *teller) unrecognisable() bool {
	return t.latest(func(e *exchange) bool { return anyShows(e.payload(), t.read.Value) }) == nil
}

func (t *teller) followFill() {
	reply := t.served.replyFor(t.redisKey)
	t.fill = t.latest(func(e *exchange) bool {
		if e.at >= t.served.at || !e.ran() || e.changesNothing() || e.deletes() || e.declined() {
			return false
		}
		return slices.ContainsFunc(e.payload(), func(arg string) bool { return shows(arg, t.read.Value) || slices.Contains(reply, arg) })
	})
	if t.fill == nil {
		return
	}
	// A command takes a moment to run. A deletion that the fill survived, while both were under way, ran first.
	rival := t.latest(func(e *exchange) bool {
		return e.deletes() && e.ran() && t.fill.at < e.at && e.at < t.served.at && e.Forwarded.Before(t.fill.Answered)
	})
	if rival != nil {
		t.fill.at = rival.at + 1
	}
	t.findFiller()
	t.undone = t.latest(func(e *exchange) bool {
		return e.deletes() && e.ran() && t.fill.at < e.at && e.at < t.served.at && len(e.Reply) > 0 && e.Reply[0] != "0"
	})
}

// findFiller chooses among the reads that were running in the fill's process. One that began after the
// missed write would have loaded that.
func (t *teller) findFiller() {
	running := func(o *op) bool { return reads(o) && o.Value == t.read.Value && t.fill.during(o) }
	early := func(o *op) bool { return running(o) && t.missed != nil && !certainlyBefore(t.missed, o) }
	t.filler = cmp.Or(last(t.ops, early), last(t.ops, running))
	first := slices.IndexFunc(t.exchanges, func(e *exchange) bool {
		return e.on(t.redisKey) && e.during(t.filler) && e.at < t.fill.at && e.gets() && e.ran() && !e.hit(t.redisKey)
	})
	if first >= 0 {
		t.miss = t.exchanges[first]
	}
}

// isRemoval reports whether the missed write, or its invalidation, sent e to change the key.
func (t *teller) isRemoval(e *exchange) bool {
	if e == t.fill || e.changesNothing() || !e.during(t.missed) && !e.during(t.invalidation) {
		return false
	}
	// A SET of another value is the fill of a read that ran at the same time.
	return !e.sets() || anyShows(e.payload(), t.missed.Value)
}

// valueIn returns a value of the story that the texts show, or "".
func (t *teller) valueIn(texts ...string) string {
	for _, o := range t.written {
		if anyShows(texts, o.Value) {
			return o.Value
		}
	}
	return ""
}

// cause is called once the steps have their numbers.
func (t *teller) cause() string {
	old := describe(t.read.Value, "%s", "the absence")
	switch {
	case t.redisKey == "" || t.missed == nil:
		return ""
	case t.served == nil:
		return "The answer did not come from Redis. Look for a copy in the process, a load shared with an earlier read, or a database replica that lags."
	case t.fill == nil:
		return fmt.Sprintf("Redis still had %s (%s). The command that stored it was not seen.", old, t.stepOf(t.served))
	}
	stored := fmt.Sprintf("%s stored %s in Redis (%s)", t.name(t.fill.Client), old, t.stepOf(t.fill))
	switch {
	case t.undone != nil:
		return fmt.Sprintf("A deleted entry came back: %s, and it was served although %s had removed it (%s). A failover, a restart or a second primary does that.",
			stored, t.undone.title(), t.stepOf(t.undone))
	case t.removal != nil && t.removal.ran() && t.removal.at < t.fill.at:
		return fmt.Sprintf("A fill came too late: %s, %s the writer's %s (%s).%s",
			stored, t.after(t.fill.at-t.removal.at), t.removal.title(), t.stepOf(t.removal), t.whyLate())
	case t.removal != nil && !t.removal.ran():
		return fmt.Sprintf("An invalidation was lost: %s, and the writer's %s had not run (%s).", stored, t.removal.title(), t.stepOf(t.removal))
	case t.removal != nil:
		return fmt.Sprintf("The entry outlived its invalidation: %s, and it was still there after the writer's %s (%s).", stored, t.removal.title(), t.stepOf(t.removal))
	case t.invalidation == nil:
		return fmt.Sprintf("The old entry was still there: %s, and the writer had not removed it when the read came.", stored)
	}
	return fmt.Sprintf("The write left this key alone: %s, and the writer sent no command that changes it.%s", stored, t.changedInstead())
}

// changedInstead names a key of the story, such as a tag, that the writer changed.
func (t *teller) changedInstead() string {
	for _, e := range t.exchanges {
		if other := slices.IndexFunc(t.keys, e.on); t.isRemoval(e) && other > 0 {
			return fmt.Sprintf(" It did change %s.", printable(t.keys[other], maxKey))
		}
	}
	return ""
}

func (t *teller) whyLate() string {
	switch {
	case t.filler == nil:
		return ""
	case certainlyBefore(t.missed, t.filler):
		return " Its read began after the commit, so it loaded from a replica that lags, or from another cache."
	}
	return " Its read had begun earlier, and nothing stopped it from storing what it had loaded."
}

func (t *teller) stepOf(e *exchange) string {
	i := slices.IndexFunc(t.steps, func(s Step) bool { return s.exchange == e })
	return fmt.Sprint("step ", t.steps[i].Number)
}
