package lua_test

import (
	"slices"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// without returns an entry's live writers but one, and the reply that says whether that one was among them.
func (e entry) without(token string) (rest []markRecord, reply string) {
	rest = slices.DeleteFunc(e.liveWriters(), func(w markRecord) bool { return w.token == token })
	if len(rest) == len(e.liveWriters()) {
		return rest, "SA"
	}
	return rest, "S"
}

// markOf lives until its last writer's deadline. With no writers it is no entry.
func markOf(writers []markRecord) (mark entry) {
	for _, w := range writers {
		mark = entry{kind: "M", writers: writers, life: max(mark.life, w.deadline-now)}
	}
	return mark
}

var invalidateRule = rule{full: true, does: func(_ primary, e entry) effect {
	return effect{reply: "S", after: markOf(e.liveWriters()), wakes: e.awaited()}
}}

func TestInvalidateInEveryState(t *testing.T) { inEveryState(t, lua.Invalidate, invalidateRule) }

func markRule(token string, life int64, replaces string) rule {
	return rule{args: []any{token, life, replaces}, full: true, does: func(_ primary, e entry) effect {
		writers, _ := e.without(replaces)
		_, reply := e.without(token)
		if i := slices.IndexFunc(writers, func(w markRecord) bool { return w.token == token }); i >= 0 {
			writers[i].deadline = max(writers[i].deadline, now+life)
		} else {
			writers = append(writers, markRecord{token, now + life})
		}
		return effect{reply: reply, after: markOf(writers), wakes: e.awaited()}
	}}
}

func TestMarkInEveryState(t *testing.T) {
	inEveryState(t, lua.Mark, markRule(alice, 500, ""), markRule(inDoubt, 500, alice))
}

func unmarkRule(token string) rule {
	return rule{args: []any{token}, full: true, does: func(_ primary, e entry) effect {
		rest, reply := e.without(token)
		return effect{reply: reply, after: markOf(rest), wakes: e.awaited()}
	}}
}

func TestUnmarkInEveryState(t *testing.T) { inEveryState(t, lua.Unmark, unmarkRule(alice)) }

func (p primary) newTag(token string, life int64) entry {
	version := p.identity + token + stamp
	return entry{kind: "1T", grant: version, life: p.lifetime(version, life)}
}

func tagRenewRule(token string, life int64) rule {
	return rule{args: []any{token, life}, full: true, does: func(p primary, e entry) effect {
		rest, reply := e.without(token)
		if text := e.stored().text; len(rest) == 0 && text != "" && text != otherType {
			return effect{reply: reply, after: p.newTag(token, life), wakes: e.awaited()}
		}
		return effect{reply: reply, after: markOf(rest)}
	}}
}

func TestTagRenewInEveryState(t *testing.T) { inEveryState(t, lua.TagRenew, tagRenewRule(alice, 6000)) }

func pinRule(token string, life int64) rule {
	return rule{args: []any{token, life}, does: func(p primary, e entry) effect {
		switch {
		case len(e.liveWriters()) > 0:
			return effect{reply: "M", after: e}
		case e.kind != "1T" || !p.trusts(e.grant):
			e = p.newTag(token, life)
		default:
			e.life = max(e.life, p.lifetime(e.grant, life))
		}
		return effect{reply: stamp + e.grant, after: e}
	}}
}

func TestTagPinInEveryState(t *testing.T) {
	inEveryState(t, lua.TagPin, pinRule(alice, 1999), pinRule(alice, 2001))
}

// In a call of many operations, an earlier one may have made room.
func TestAWriteThatIsAloneInItsCallWorksOnAFullServer(t *testing.T) {
	s := newStill(t)
	s.full = true
	lease := entry{kind: "1L", grant: alicesGrant, flag: "W", life: 700}
	for script, args := range map[*lua.Script][]any{lua.Mark: {alice, 500, ""}, lua.TagRenew: {alice, 500}, lua.Release: {alice, "drop", true}} {
		s.put("k", lease.stored())
		s.run(script, []string{"k"}, args...)
		same(t, script.Name+" has replaced the lease", s.get("k") != lease.stored(), true)
	}
}

func TestALeaseEndsEvenIfItsWaitersCannotBeWoken(t *testing.T) {
	s := newStill(t)
	s.refusals = map[string]string{"PUBLISH": "NOPERM denied"}
	lease := entry{kind: "1L", grant: alicesGrant, flag: "W", life: 700}
	for script, r := range map[*lua.Script]rule{lua.Fill: fillRules[0], lua.Release: releaseRule(alice, 250, false, false), lua.Invalidate: invalidateRule} {
		s.put("k", lease.stored())
		s.run(script, []string{"k"}, r.args...)
		same(t, "the entry after "+script.Name, s.get("k"), r.does(mature, lease).after.stored())
	}
}
