package lua_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const readLease = 1000

// roster is the hash of docs/format.md.
type roster struct {
	incarnation             string
	sequence, settled, busy int64
	members                 map[string]listing
	lacks                   string // a field
}

type listing struct{ since, deadline int64 }

func (r roster) fields() map[string]string {
	if r.incarnation == "" {
		return nil
	}
	fields := map[string]string{"incarnation": r.incarnation, "sequence": fmt.Sprint(r.sequence), "settled": fmt.Sprint(r.settled), "busy": fmt.Sprint(r.busy)}
	for member, l := range r.members {
		fields["@"+member] = fmt.Sprint(l.since, l.deadline)
	}
	delete(fields, r.lacks)
	return fields
}

const bornAt = now - 400

var (
	oldIncarnation = fmt.Sprintf("%s%013d000", here, bornAt)
	ancientBirth   = fmt.Sprintf("%013d999", now-60*24*hour)
)

func rosterStates() []roster {
	members := func(aliceUntil, bobUntil int64) map[string]listing {
		return map[string]listing{alice: {now - 700, aliceUntil}, bob: {now - 600, bobUntil}}
	}
	all := []roster{
		{},
		{incarnation: oldIncarnation, sequence: 7},
		{incarnation: oldIncarnation, sequence: 7, settled: now + 30, busy: now + 2000, members: members(now+1, now)},
		{incarnation: oldIncarnation, sequence: 7, settled: now - 30, busy: now + 1, members: members(now, now+1)},
		{incarnation: oldIncarnation, sequence: 7, busy: now, members: members(now, now)},
		{incarnation: oldIncarnation, sequence: 7, busy: now + 900, members: map[string]listing{
			alice: {now - 700, now + 300}, bob: {now - 600, now - 1}, writer(0): {now - 50, now + 900}, writer(1): {now - 900, now + 20},
		}},
		{incarnation: elsewhere + stamp, sequence: 7},
		{incarnation: elsewhere + stamp, sequence: 7, busy: now - 1, members: members(now+1, now+1)},
		{incarnation: oldIncarnation + "0", sequence: 7},
		{incarnation: oldIncarnation, sequence: 7, settled: now + 1, busy: now + 1}, // only a lost roster has members
		{incarnation: elsewhere + ancientBirth, sequence: 7, busy: now - 24*hour},
		{incarnation: "00000000" + ancientBirth, sequence: 7, busy: now + 1, members: members(now+1, now+1)},
		{incarnation: here + ancientBirth, sequence: 1<<32 - 1, busy: now + 900, members: map[string]listing{alice: {now - 50*24*hour, now + 900}}},
		{incarnation: here + ancientBirth, sequence: 1e15 - 1, busy: now + 2*hour, members: members(now+2*hour, now-hour)}, // the clock was set back
	}
	for field := range all[1].fields() {
		all = append(all, roster{incarnation: oldIncarnation, sequence: 7, lacks: field})
	}
	return all
}

// opened is what each script does first. It also returns what a new roster publishes.
func (r roster) opened(s *still, known string) (_ roster, published []string) {
	doubt := false
	revived := s.identity != "00000000" && !strings.HasPrefix(r.incarnation, s.identity)
	if len(r.incarnation) != 24 || r.lacks != "" || revived {
		doubt = r.busy > 0 || s.listeners > 0
		r = roster{incarnation: s.identity + stamp}
		published = []string{fmt.Sprintf("changes %s%016d%s", r.incarnation, 0, inDoubt)}
	}
	if doubt || known != "" && known != r.incarnation {
		born, _ := strconv.ParseInt(r.incarnation[8:21], 10, 64)
		r.settled = born + readLease
		r.busy = max(r.busy, r.settled)
	}
	r.members = maps.Collect(maps.All(r.members))
	return r, published
}

func (r roster) prune() {
	maps.DeleteFunc(r.members, func(_ string, l listing) bool { return l.deadline <= now })
}

func (s *still) putRoster(r roster) {
	s.put("roster", stored{})
	for field, value := range r.fields() {
		s.mini.HSet("roster", field, value)
		s.mini.SetTTL("roster", 30*time.Second)
	}
}

// inEveryRoster checks a script that takes the incarnation that its caller knows, and then args.
func inEveryRoster(t *testing.T, script *lua.Script, args []any, does func(*roster) (reply string, published []string)) {
	s := newStill(t)
	s.full = true
	for _, c := range []struct {
		identity, known string
		listeners       int
		fenced          bool
	}{
		{here, "", 0, true}, {here, "", 1, true}, {here, oldIncarnation, 0, true}, {here, oldIncarnation[:23] + "1", 0, true},
		{"00000000", "", 0, true}, {"00000000", oldIncarnation, 0, false}, {here, "", 0, false}, {here, "", 3, false},
	} {
		s.identity, s.listeners, s.fenced = c.identity, c.listeners, c.fenced
		for _, before := range rosterStates() {
			s.putRoster(before)
			after, published := before.opened(s, c.known)
			reply, more := does(&after)

			what := fmt.Sprintf("%s %q of %v, with %+v", script.Name, args, before.fields(), c)
			same(t, "the reply to "+what, s.run(script, []string{"roster"}, append([]any{c.known}, args...)...), reply)
			same(t, "the roster after "+what, fmt.Sprint(s.rdb.HGetAll(t.Context(), "roster").Val()), fmt.Sprint(after.fields()))
			same(t, "its TTL after "+what, s.mini.TTL("roster"), time.Minute)
			same(t, "the messages of "+what, fmt.Sprint(s.published), fmt.Sprint(slices.Concat(published, more)))
		}
	}
}

func TestHeartbeatInEveryState(t *testing.T) {
	inEveryRoster(t, lua.Heartbeat, []any{""}, func(r *roster) (string, []string) {
		return fmt.Sprintf("%s %d %d 0", r.incarnation, r.sequence, max(r.busy-now, 0)), nil
	})
	inEveryRoster(t, lua.Heartbeat, []any{alice}, func(r *roster) (string, []string) {
		since := r.members[alice].since
		if r.members[alice].deadline <= now {
			since = now
			r.prune()
		}
		r.members[alice] = listing{since, now + readLease}
		r.busy = max(r.busy, now+readLease)
		return fmt.Sprintf("%s %d %d %d", r.incarnation, r.sequence, r.busy-now, now-since), nil
	})
}

func TestAnnounceInEveryState(t *testing.T) {
	inEveryRoster(t, lua.Announce, []any{bob, "changed!"}, func(r *roster) (_ string, published []string) {
		r.prune()
		var live []string
		for _, member := range slices.Sorted(maps.Keys(r.members)) {
			live = append(live, fmt.Sprint(member, " ", r.members[member].deadline-now))
		}
		if live != nil {
			r.sequence++
			published = []string{fmt.Sprintf("changes %s%016d%schanged!", r.incarnation, r.sequence, bob)}
		}
		return fmt.Sprintf("%s %d %d %s", r.incarnation, r.sequence, max(r.settled-now, 0), strings.Join(live, " ")), published
	})
}

// Nobody can tell then whether members of a lost roster still listen.
func TestWritersWaitOutLeasesWhereNothingMayBePublished(t *testing.T) {
	s := newStill(t)
	s.refusals = map[string]string{"PUBLISH": "NOPERM denied"}
	s.run(lua.Heartbeat, []string{"roster"}, "", alice)
	same(t, "the reply", s.run(lua.Announce, []string{"roster"}, "", bob, "changed!"), fmt.Sprintf("%s 1 %d %s %[2]d", here+stamp, readLease, alice))
}

func TestOneAnnouncementCarriesEveryChangeOfItsCall(t *testing.T) {
	s := newStill(t)
	s.put("roster", stored{text: otherType})
	s.run(lua.Heartbeat, []string{"roster"}, "", alice)
	s.run(lua.Announce, []string{"roster", "roster", "roster"}, "", bob, "first", "", bob, "second", "", bob, "third")
	same(t, "the messages", fmt.Sprint(s.published), fmt.Sprintf("[changes %s%016d%sfirstsecondthird]", here+stamp, 1, bob))
}

func TestAnAnnouncementOfAnySizeWaitsForEveryLiveMemberOfACrowd(t *testing.T) {
	s := newStill(t)
	s.run(lua.Heartbeat, []string{"roster"}, "", "")
	var live []string
	for i := range 1100 {
		left := int64(i%readLease + 1)
		if i%3 == 1 {
			left = 0
		} else {
			live = append(live, fmt.Sprint(writer(i), " ", left))
		}
		s.mini.HSet("roster", "@"+writer(i), fmt.Sprint(now-hour, now+left))
	}
	s.run(lua.Heartbeat, []string{"roster"}, "", "xLastToJoin")
	live = append(live, fmt.Sprint("xLastToJoin ", readLease))

	for sequence, c := range []struct{ writes, keys int }{{512, 1}, {2, 1024}, {32, 1024}} {
		var args []any
		var changes string
		for i := range c.writes {
			change := strings.Repeat(fmt.Sprintf("\x00%%%06d", i), c.keys)
			args = append(args, here+stamp, bob, change)
			changes += change
		}
		reply := s.run(lua.Announce, slices.Repeat([]string{"roster"}, c.writes), args...)
		same(t, fmt.Sprintf("the reply to %+v", c), reply, fmt.Sprintf("%s %d 0 %s", here+stamp, sequence+1, strings.Join(live, " ")))
		want := fmt.Sprintf("changes %s%016d%s%s", here+stamp, sequence+1, bob, changes)
		same(t, fmt.Sprintf("one message has all of %+v", c), slices.Equal(s.published, []string{want}), true)
	}
}

func TestEachOfManyWritersGetsItsOwnAcknowledgement(t *testing.T) {
	const acknowledgements, writers = 512, 300
	s := newStill(t)
	var args []any
	var want []string
	for i := range acknowledgements {
		args = append(args, writer(i%writers), acknowledgements-i) // a new roster's numbers are lower
		if i >= acknowledgements-writers {
			want = append(want, fmt.Sprint("acks:", writer(i%writers), " ", acknowledgements-i))
		}
	}
	s.run(lua.Acknowledge, slices.Repeat([]string{"roster"}, acknowledgements), args...)
	slices.Sort(want)
	slices.Sort(s.published)
	same(t, "the messages", fmt.Sprint(s.published), fmt.Sprint(want))
}

// Announcements go on in the same series, and writers still wait out a lost roster's members.
func TestLeaveChangesNothingElseOfAnyRoster(t *testing.T) {
	s := newStill(t)
	s.full = true
	for _, r := range rosterStates() {
		s.putRoster(r)
		s.run(lua.Leave, []string{"roster"}, alice)
		delete(r.members, alice)
		same(t, "the roster", fmt.Sprint(s.rdb.HGetAll(t.Context(), "roster").Val()), fmt.Sprint(r.fields()))
		same(t, "the messages", fmt.Sprint(s.published), "[acks:"+alice+" left]")
	}
}

func TestEachWriterGetsTheLastAcknowledgementOfACall(t *testing.T) {
	s := newStill(t)
	s.run(lua.Acknowledge, []string{"roster", "roster", "roster"}, "a", "1", "b", "2", "a", "3")
	same(t, "the messages", fmt.Sprint(slices.Sorted(slices.Values(s.published))), "[acks:a 3 acks:b 2]")
}

func TestLeaveTakesOffOneMemberAndSaysWhetherItListens(t *testing.T) {
	s := newStill(t)
	for listeners, reply := range []string{"U", "S"} {
		s.listeners = listeners
		s.mini.HSet("roster", "@"+alice, "1 2", "@"+bob, "1 2")
		same(t, "the reply", s.run(lua.Leave, []string{"roster"}, alice), reply)
		same(t, "the messages", fmt.Sprint(s.published), "[acks:"+alice+" left]")
		same(t, "the members", fmt.Sprint(s.rdb.HKeys(t.Context(), "roster").Val()), "[@"+bob+"]")
	}
}
