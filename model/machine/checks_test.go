package machine

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// grant is one that an instance has been told of, and has not yet spent or released.
type grant struct{ id, token string }

// mostLeaders is how many loads of one key an instance runs under leases.
const mostLeaders = 3

func (in *instance) noteAnswered(c *sim.Command, reply sim.Reply) {
	if c.Name != "acquire" {
		return
	}
	for i, id := range c.Keys {
		in.noteAcquire(grant{id, c.Args(i)[0]}, reply.Texts[i])
	}
}

// noteAcquire also notes the two replies after which a flight goes on without a lease, though all is well.
func (in *instance) noteAcquire(asked grant, reply string) {
	switch code, lease := reply[0], reply[1:]; code {
	case 'G', 'R':
		if in.grantsOf(asked.id) >= mostLeaders {
			in.excused[asked.id] = true
		}
		in.grants[asked] = true
	case 'B', 'N':
		awaited := in.awaited[asked]
		if code == 'N' && awaited != "" && awaited != lease {
			in.excused[asked.id] = true
		}
		in.awaited[asked] = lease
	}
}

func (in *instance) grantsOf(id string) (n int) {
	for g := range in.grants {
		if g.id == id {
			n++
		}
	}
	return n
}

func (in *instance) noteSent(c *sim.Command) {
	for i, id := range c.Keys {
		switch c.Name {
		case "fill":
			delete(in.grants, grant{id, sim.TokenOf(c.Args(i)[0])})
		case "release":
			delete(in.grants, grant{id, c.Args(i)[0]})
		}
	}
}

// checkLoad is P3 within an instance: it runs one load for each grant, and
// one more only if it has had a reason to go without.
func (w *world) checkLoad(l *load) {
	c := l.call
	w.reachLoad(l)
	c.loads = append(c.loads, l)
	w.loads = append(slices.DeleteFunc(w.loads, func(l *load) bool { return l.ctx.Err() != nil }), l)
	if l.ctx.Err() != nil || l.on.flight != shared || l.on.Crashed() {
		return
	}
	for _, key := range l.keys {
		running, spare := 0, 0
		for _, other := range w.loads {
			inLoader := other.call.step.within != nil // after MaxWait, such a call loads for itself
			if other.on == l.on && slices.Contains(other.keys, key) && !inLoader {
				running++
			}
		}
		grants := l.on.grantsOf(idOf(key))
		if w.updates != nil || l.on.tagging != untagged || l.on.faulted || l.on.excused[idOf(key)] || l.on.cacheOf(key).Stats().WaitTimeouts > 0 {
			spare = 1
		}
		w.reach("two leaders on one instance", running > 1 && grants > 1)
		if running > grants+spare {
			w.violate("P3", "with %s, %s runs %d loads of %s under %d grants", c.name, l.on.Name, running, key, grants)
		}
	}
}

func (w *world) reachLoad(l *load) {
	for _, earlier := range l.call.loads {
		again := overlap(earlier.keys, l.keys)
		w.reach("second load from the primary", again && earlier.source == replica && l.source == primary)
		w.reach("second load of a Refresh", again && l.call.kind == "Refresh")
	}
}

// trusted reports whether some store may take an entry for the current primary's.
func (w *world) trusted(e sim.Entry) bool {
	return w.setup.unfenced || e.Identity == w.redis.Identity() || w.witnessed[e.Identity]
}

// checkStored is P4: Redis never holds what a read may not return.
func (w *world) checkStored(keys ...string) {
	for _, key := range keys {
		e := w.net.Entry(idOf(key))
		if w.net.TTL(idOf(key)) == -time.Millisecond {
			w.violate("P7", "the %s at %s has no TTL", e.Kind, key)
		}
		for _, section := range e.Sections {
			answer, current := w.storedAnswer(section)
			if !current || !w.trusted(e) {
				continue
			}
			if err := w.keys[key].CheckStored(answer); err != nil {
				w.violate("P4", "Redis holds a stale %s: %v", key, err)
			}
			w.checkUnasked(key, section)
		}
	}
}

// run executes a request, and checks what each script did to its entries.
func (w *world) run(r *sim.Request) (replies []sim.Reply) {
	for _, c := range r.Commands {
		var before []heldEntry
		for _, id := range c.Keys {
			if _, isEntry := sim.NameOf(id); isEntry && c.Name != "lookup" {
				before = append(before, w.held(id))
			}
		}
		reply := c.Run()
		if replies = append(replies, reply); reply.Failed && !c.IsCheck() {
			w.violate("the protocol", "%s failed in Redis: %s", c.Name, reply.Texts[0])
		}
		for i, e := range before {
			w.reachReply(c.Name, reply.Texts[i], !r.Awaited(), e.Entry)
			after := w.held(c.Keys[i])
			w.checkCarried(c.Name, e, after) // also if two flights ask for one key in this call, of which one replaces it
			if !slices.Contains(c.Keys[:i], c.Keys[i]) && !slices.Contains(c.Keys[i+1:], c.Keys[i]) {
				w.checkScript(c.Name, c.Args(i), e.Entry, after.Entry)
			}
			if key, _ := sim.NameOf(c.Keys[i]); w.keys[key] != nil { // else it is a tag or a canary
				w.checkStored(key)
			}
		}
		w.noteRecord(c, reply)
		w.reach("build fenced out", (c.Name == "bloom_merge" || c.Name == "bloom_finish") && reply.Texts[0] == "F")
		w.reach("lost filter noticed", c.Name == "bloom_check" && reply.Texts[0] == "L")
		w.reach("unready filter passed", c.Name == "bloom_check" && reply.Texts[0] == "B")
		w.reach("roster unsettled", c.Name == "announce" && strings.Fields(reply.Texts[0])[2] != "0")
	}
	return replies
}

// checkScript looks for harm that no answer would show.
func (w *world) checkScript(script string, args []string, before, after sim.Entry) {
	switch {
	case before.Text == after.Text || after.Kind == "empty" && script != "release": // or it has just expired
	case script == "shorten" && before.Stamp != args[0]:
		w.violate("P4", "shorten cut the TTL of a newer value")
	case script == "release" && (before.Grant == "" || sim.TokenOf(before.Grant) != args[0]):
		w.violate("P3", "release removed another's %s", before.Kind)
	case script == "acquire" && (args[2] == "load" || args[2] == "carry") && before.Kind == "lease" && before.Grant != after.Grant &&
		before.Identity == after.Identity:
		w.violate("P3", "acquire replaced a live lease")
	}
}

func (w *world) reachReply(script, reply string, late bool, before sim.Entry) {
	is := func(name, code string) bool { return script == name && strings.HasPrefix(reply, code) }
	w.reach("fill fenced out", is("fill", "F"))
	w.reach("late fill fenced out", late && is("fill", "F"))
	w.reach("late acquire granted", late && is("acquire", "G"))
	w.reach("resent acquire knew its token", is("acquire", "G") && before.Grant == reply[1:])
	w.reach("acquire found a lease", is("acquire", "B") && before.Kind == "lease")
	w.reach("acquire found a lease after a load in vain", is("acquire", "N"))
	w.reach("acquire found a value", is("acquire", "1") || is("acquire", "2"))
	w.reach("acquire found a mark", is("acquire", "M"))
	w.reach("lease renewed", is("renew", "S"))
	w.reach("release spared another's lease", is("release", "F") && before.Kind == "lease")
	w.reach("TTL shortened", is("shorten", "S"))
	w.reach("shorten refused", is("shorten", "F"))
	w.reach("invalidate kept a mark", script == "invalidate" && before.Kind == "mark")
	w.reach("two marks at once", len(before.Marks) > 1)
	w.reach("late mark", late && script == "mark")
	w.reach("unmark removed a value", script == "unmark" && before.Stamp != "")
	w.reach("pin found a mark", is("tag_pin", "M"))
	w.reach("pin replaced a revived tag", script == "tag_pin" && before.Kind == "tag" && !w.trusted(before))
	w.reach("late renewal of a tag", late && script == "tag_renew")
	w.reach("unmark found its mark lost", !late && is("unmark", "SA"))
}

// noteRecord learns the identities that stores have made up for this primary, which INFO does not name.
func (w *world) noteRecord(c *sim.Command, reply sim.Reply) {
	const atIdentity, atToken, atTimes = 24, 32, 43
	if c.Name != "identify" || len(reply.Texts[0]) < atTimes {
		return
	}
	if text := reply.Texts[0]; text[atToken:atTimes] == c.Args(0)[0] {
		w.witnessed[text[atIdentity:atToken]] = true
	}
}
