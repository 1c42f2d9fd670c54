package system

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// transition is what one call of a script did to one entry.
type transition struct {
	*command
	in            *instance
	node          *servers.Node
	id            string
	ops           [][]string // the arguments of each operation on the entry
	reply         string     // to the first
	before, after entry
	now           time.Time // by Redis's clock, in whole milliseconds
}

// checkScript holds what a script has done against the rules of the protocol. A rule that is
// broken shows here at once, whereas a stale read would need one or two more coincidences.
func (w *world) checkScript(c *conn, cmd *command, before []servers.Record) {
	if strings.HasPrefix(cmd.failure, "ERR") && !strings.Contains(cmd.failure, "non local key") {
		w.violate("P5", cmd.keys[0], "%v's %s failed in Redis: %s", c.from, cmd.name, cmd.failure)
	}
	places := map[string][]int{}
	for i, id := range cmd.keys {
		places[id] = append(places[id], i)
	}
	for i, id := range cmd.keys {
		if places[id][0] != i {
			continue
		}
		after := c.node.Get(id)
		switch {
		case slices.Contains(foreignKeys, id):
			w.violate("Clear's contract", id, "%v ran %s on %s, which is not the cache's", c.from, cmd.name, id)
		case after.Exists && after.Expires.IsZero():
			w.violate("P7", id, "%s has left %s with no TTL", cmd.name, id)
		case w.holdsEntry(id):
			w.checkTransition(&transition{
				command: cmd, in: c.from, node: c.node, id: id, ops: each(places[id], cmd.argsOf), reply: cmd.replyOf(i),
				before: w.parseEntry(id, before[i]), after: w.parseEntry(id, after), now: w.redis.Now().Truncate(ms),
			})
		case strings.HasSuffix(id, ":bloom"):
			w.checkFilterScript(c, cmd, id, parseFilter(before[i]), parseFilter(after))
		}
	}
	switch cmd.name {
	case "identify":
		w.noteRecord(c.node, cmd)
	case "heartbeat":
		w.noteHeartbeat(c.from, cmd)
	}
}

func (w *world) checkTransition(t *transition) {
	w.noteBirth(t)
	w.checkMarksKept(t)
	w.checkGrantKept(t)
	w.checkLifetime(t)
	w.checkOrder(t)
	if t.failure == "" {
		w.checkEffect(t)
	}
	if t.after.isAnswer() && t.after.Stamp != t.before.Stamp {
		w.checkFill(t)
	}
	if k := w.byID[t.id]; k != nil && t.after.isAnswer() && t.after.Text != t.before.Text {
		w.checkStored(k)
	}
}

// hasArg reports whether any operation has this argument at this place.
func (t *transition) hasArg(place int, arg string) bool {
	return slices.ContainsFunc(t.ops, func(op []string) bool { return place < len(op) && op[place] == arg })
}

func (w *world) broke(promise string, t *transition, what string) {
	w.violate(promise, t.id, "%v's %s on %s %s", t.in, t.name, t.id, what)
}

// noteBirth also checks that no grant or version is made twice, which would revive what a write had fenced out.
func (w *world) noteBirth(t *transition) {
	if t.after.Grant == "" || t.after.Grant == t.before.Grant {
		return
	}
	grant := grantOn{t.id, t.after.Grant}
	if w.births[grant] != nil {
		w.broke("P4", t, "made a grant or a version that the key has had before")
	}
	young := t.now.Before(millis(t.shared(argYoungUntil))) || t.after.Identity != t.shared(argIdentity)
	w.births[grant] = &birth{at: time.Now(), owner: t.in, young: young, replaced: t.before}
}

// checkMarksKept is P2: only its own writer removes a mark, and nobody shortens one.
func (w *world) checkMarksKept(t *transition) {
	left := t.after.marks(t.now)
	for token, deadline := range t.before.marks(t.now) {
		removed := (t.name == "unmark" || t.name == "tag_renew") && t.hasArg(0, token) || t.name == "mark" && t.hasArg(2, token)
		if !removed && left[token].Before(deadline) {
			w.broke("P2", t, "removed or shortened another writer's mark")
		}
	}
	for _, deadline := range left {
		if t.after.expires.Before(deadline) {
			w.broke("P2", t, "left a mark that outlasts its key")
		}
	}
}

// checkGrantKept is P3: only a write takes a grant from its holder, or a value from its readers.
func (w *world) checkGrantKept(t *transition) {
	before := t.before
	if before.Grant == "" || before.Grant == t.after.Grant && before.Stamp == t.after.Stamp {
		return
	}
	usable := t.shared(argFenced) == "0" || before.Identity == t.shared(argIdentity)
	switch t.name {
	case "release":
		if !t.hasArg(0, sim.TokenOf(before.Grant)) {
			w.broke("P3", t, "removed another's "+before.Kind)
		}
	case "acquire":
		refreshing := before.granted(t.now) && !t.hasArg(2, "load") && !t.hasArg(2, "carry")
		if usable && !t.hasArg(2, "force") && (!before.isAnswer() || !t.hasArg(3, before.Stamp) || refreshing) {
			w.broke("P3", t, "took the place of a "+before.Kind+" that was in use")
		}
	case "renew", "shorten":
		w.broke("P3", t, "removed a "+before.Kind)
	case "tag_pin":
		if usable {
			w.broke("P3", t, "replaced a version that was in use")
		}
	}
}

// checkLifetime is P4 and P7: nothing lives longer than it was meant to.
func (w *world) checkLifetime(t *transition) {
	const batchAllowance = 200 * ms
	before, after := t.before, t.after
	sameValue := after.isAnswer() && after.Stamp == before.Stamp
	switch {
	case after.Text == before.Text && after.expires.Equal(before.expires):
		return
	case sameValue && after.expires.After(before.expires):
		w.broke("P4", t, "lengthened the life of a value")
	case sameValue && after.expires.Before(before.expires) && !t.hasArg(0, before.Stamp):
		w.broke("P4", t, "cut the TTL of a value that it had not seen")
	case after.isAnswer() && after.Fresh.After(after.expires):
		w.broke("P4", t, "left a value that local tiers would keep for longer than Redis")
	case after.Kind == "lease" && after.expires.After(t.now.Add(w.LeaseTTL+batchAllowance)):
		w.broke("P7", t, "left a lease that outlasts LeaseTTL")
	case t.name == "renew" && !t.hasArg(0, before.Grant):
		w.broke("P7", t, "renewed another's grant")
	}
	born := w.births[grantOn{t.id, after.Grant}]
	if born != nil && !sameValue && w.bornYoung(t.node, after.Identity, born) {
		if limit := later(w.onRedisClock(born.at).Add(youngLife), t.now).Add(ms); after.expires.After(limit) {
			w.broke("P1", t, "let a "+after.Kind+" of a young primary live for over a second")
		}
	}
}

// bornYoung reports whether some clients may still have been writing to the primary before this one.
func (w *world) bornYoung(node *servers.Node, identity string, born *birth) bool {
	return identity == node.Identity && node.Promoted && born.at.Before(w.youthEnd(node))
}

// seemsYoung goes by the script's caller too: a primary that has lost its record is taken for young again.
func (w *world) seemsYoung(t *transition, born *birth) bool {
	return born.young || w.onRedisClock(born.at).Before(millis(t.shared(argYoungUntil)))
}

// youthEnd errs early, by what the scripts round off.
func (w *world) youthEnd(node *servers.Node) time.Time {
	return node.PromotedAt.Add(w.SwitchTime - 2*ms)
}

func (w *world) onRedisClock(t time.Time) time.Time { return t.Add(w.ClockOffset) }

// checkEffect checks that a script has done what its caller takes it to have done.
func (w *world) checkEffect(t *transition) {
	before, after, op := t.before, t.after, t.ops[0]
	switch t.name {
	case "invalidate", "mark", "unmark", "tag_renew":
		w.checkChange(t)
	case "acquire":
		if len(t.ops) == 1 && isGranted(t.reply) && (!after.granted(t.now) || !strings.HasPrefix(t.reply[1:], after.Grant)) {
			w.broke("P3", t, "replied a grant that is not in the entry")
		}
	case "renew":
		held := before.granted(t.now) && before.Grant == op[0] && !w.seemsYoung(t, w.births[grantOn{t.id, op[0]}])
		if until := t.now.Add(span(op[1])); held && before.Identity == t.shared(argIdentity) && !t.grantLasts(until) {
			w.broke("P3", t, "did not extend its grant")
		}
	case "release":
		if before.granted(t.now) && sim.TokenOf(before.Grant) == op[0] && after.Grant == before.Grant {
			w.broke("P7", t, "left its grant in place")
		}
	case "tag_pin":
		if t.reply != "M" && t.shared(argFenced) == "1" && after.Identity != t.shared(argIdentity) {
			w.broke("P3", t, "kept another primary's version, under which nothing is a hit")
		}
	}
}

func (t *transition) grantLasts(until time.Time) bool {
	if t.after.Kind == "lease" {
		return !t.after.expires.Before(until)
	}
	return !t.after.Deadline.Before(until)
}

// checkChange is for the scripts of a write.
func (w *world) checkChange(t *transition) {
	if t.after.Grant != "" && t.after.Grant == t.before.Grant {
		w.broke("P1", t, "left the "+t.before.Kind+" in place")
	}
	if k := w.byID[t.id]; k != nil && k.cache == pages && t.name != "mark" {
		w.noteExposure(t.in, k)
	}
	if t.name == "invalidate" {
		return
	}
	marks := t.after.marks(t.now)
	for _, op := range t.ops {
		deadline, marked := marks[op[0]]
		switch {
		case t.name != "mark" && marked:
			w.broke("P7", t, "left its own mark")
		case t.name == "mark" && !t.hasArg(2, op[0]) && deadline.Before(t.now.Add(span(op[1]))):
			w.broke("P2", t, "left no mark for as long as it was asked to")
		}
	}
	if _, had := t.before.marks(t.now)[t.ops[0][0]]; !had && t.reply == "S" {
		w.broke("P1", t, "did not report that its mark was absent")
	}
}
