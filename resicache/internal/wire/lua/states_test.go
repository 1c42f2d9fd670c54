package lua_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	hour int64 = 3_600_000
	// When the grants in the states were given, and their values filled.
	grantedAt, filledAt = now - 300, now - 200
)

// entry is an entry as docs/format.md has it. One that is of no kind has only its junk.
type entry struct {
	kind  string // its first bytes
	grant string // or a tag's version
	life  int64

	flag            string // of a lease
	deadline, fresh int64  // of a value
	version, body   string
	writers         []markRecord
	junk            string
}

type markRecord struct {
	token    string
	deadline int64
}

func (e entry) isLease() bool { return e.kind == "1L" }
func (e entry) isValue() bool { return e.kind == "1V" || e.kind == "1A" || e.kind == "2V" }
func (e entry) granted() bool { return e.isLease() || e.isValue() && e.deadline > now }
func (e entry) awaited() bool { return e.flag == "W" || e.flag == "N" }

func (e entry) grantedTo(token string) bool { return e.granted() && e.grant[8:19] == token }

func (e entry) liveWriters() []markRecord {
	return slices.DeleteFunc(slices.Clone(e.writers), func(w markRecord) bool { return w.deadline <= now || w.deadline >= now+hour })
}

func (e entry) stored() stored {
	text := e.kind + e.grant + e.flag
	if e.isValue() {
		text += fmt.Sprintf("%013d%s%011d%s", e.deadline, e.version, e.fresh, e.body)
	}
	for _, w := range e.writers {
		text += fmt.Sprintf("%s%013d", w.token, w.deadline)
	}
	return stored{text + e.junk, e.life}
}

var (
	alicesGrant  = grantOf(here, alice, grantedAt)
	bobsGrant    = grantOf(here, bob, grantedAt)
	foreignGrant = grantOf(elsewhere, alice, grantedAt)
	nearGrant    = alicesGrant[:34] + "1" // it differs in its last digit alone
	seenVersion  = fmt.Sprintf("%013d000", filledAt)
)

// states has every kind of entry, with each deadline before, at and after the server's time.
func states() []entry {
	value := func(kind, grant string, deadline int64) entry {
		return entry{kind: kind, grant: grant, deadline: deadline, version: seenVersion, fresh: 5000, body: "old", life: 4800}
	}
	mark := func(writers ...markRecord) entry { return entry{kind: "M", writers: writers, life: 900} }
	fromTheFuture := value("1V", alicesGrant, 0)
	fromTheFuture.version = fmt.Sprintf("%013d000", now+50)
	immortal := value("1V", alicesGrant, now+1)
	immortal.life = 0
	all := []entry{
		immortal, {kind: "1T", grant: alicesGrant}, {kind: "M", writers: []markRecord{{bob, now + 200}}}, // they have lost their TTLs
		{}, {junk: "1N", life: 1000}, {junk: otherType},
		value("1A", alicesGrant, now+1), value("2V", alicesGrant, now+1), fromTheFuture,
		mark(markRecord{bob, now + 1}), mark(markRecord{bob, now}), mark(markRecord{bob, now + hour - 1}), mark(markRecord{bob, now + hour}),
		mark(markRecord{alice, now + 900}), mark(markRecord{alice, now + 100}, markRecord{inDoubt, now - 1}, markRecord{bob, now + 200}),
		mark(append(overdueWriters(4), markRecord{bob, now + 200})...), // the live one lies past a value's header
		mark(markRecord{inDoubt, now + 900}, markRecord{writer(0), now + 300}, markRecord{bob, now + 100}, markRecord{alice, now + 200}),
		{kind: "M", writers: []markRecord{{bob, now + 200}}, junk: alice + "170000000090", life: 900},
		{kind: "M", junk: alice + "no deadline !", life: 900},
	}
	for _, grant := range []string{alicesGrant, bobsGrant, foreignGrant} {
		all = append(all, entry{kind: "1T", grant: grant, life: 2000}, entry{kind: "1L", grant: grant, flag: "-"})
		for _, flag := range []string{"-", "W", "n", "N"} {
			all = append(all, entry{kind: "1L", grant: grant, flag: flag, life: 700})
		}
		for _, deadline := range []int64{0, now, now + 1} {
			all = append(all, value("1V", grant, deadline))
		}
	}
	// Each known beginning with another's length, and each length with an unknown beginning.
	held := value("1V", alicesGrant, now+1).stored().text[2:]
	for _, junk := range []string{"1L" + held, "1T" + held, "1V" + held[:36], "9Z" + held, "9Z" + held[:35] + "W", "9Z" + held[:35]} {
		all = append(all, entry{junk: junk, life: 900})
	}
	return all
}

func overdueWriters(n int) (writers []markRecord) {
	for i := range n {
		writers = append(writers, markRecord{writer(i), now - 1})
	}
	return writers
}

var primaries = map[string]primary{
	"mature":                           mature,
	"mature since the grant":           {identity: here, fenced: true, youngUntil: grantedAt},
	"young":                            {identity: here, fenced: true, youngUntil: now + 1},
	"young, with the fence turned off": {identity: here, youngUntil: now + 1},
}

// lifetime is the rule of young primaries: their grants end one second after the stamp, and so do another primary's.
func (p primary) lifetime(grant string, wanted int64) int64 {
	stamped, _ := strconv.ParseInt(grant[19:32], 10, 64)
	if p.fenced && (stamped < p.youngUntil || !p.trusts(grant)) {
		return max(min(wanted, stamped+1000-now), 1)
	}
	return wanted
}

// effect is what an operation does to one entry.
type effect struct {
	reply string
	after entry
	wakes bool
}

// A rule is an operation's arguments, and what the protocol says that it does.
type rule struct {
	args []any
	full bool // it must work on a full server
	does func(primary, entry) effect
}

// inEveryState sends each rule's operation for all states in one call, and then again, which must change nothing.
func inEveryState(t *testing.T, script *lua.Script, rules ...rule) {
	s, all := newStill(t), states()
	for name, p := range primaries {
		s.primary = p
		for _, r := range rules {
			var keys []string
			var args []any
			for i, e := range all {
				keys = append(keys, strconv.Itoa(i))
				args = append(args, r.args...)
				s.put(keys[i], e.stored())
			}
			s.full = r.full
			replies := strings.Split(s.run(script, keys, args...), ",")
			same(t, "replies", len(replies), len(all))
			for i, e := range all {
				want := r.does(p, e)
				what := fmt.Sprintf("%s %v of %v, on a primary that is %s", script.Name, r.args, e.stored(), name)
				same(t, "the reply to "+what, replies[i], want.reply)
				same(t, "the entry after "+what, s.get(keys[i]), want.after.stored())
				same(t, "a wake-up after "+what, slices.Contains(s.published, "wake "+keys[i]), want.wakes)
			}
			if p == mature { // the others differ only in lifetimes
				s.run(script, keys, args...)
				for i, e := range all {
					same(t, fmt.Sprintf("a second %s %v of %v", script.Name, r.args, e.stored()), s.get(keys[i]), r.does(p, e).after.stored())
				}
			}
		}
	}
}
