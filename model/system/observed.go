package system

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
	"github.com/resicache/resicache-go/resicache"
)

// observed is what the checks have learned from the wire.
type observed struct {
	scriptNames map[string]string     // by SHA
	births      map[grantOn]*birth    // of grants, and of the versions of tags
	markers     map[string]birth      // by the token of a write
	undone      map[grantOn]time.Time // when a token was released or unmarked
	witnessed   map[[2]string]bool    // an identity that stores without INFO made up, and that of its primary
	replaced    map[string]time.Time  // by identity, when a primary took its last write
	youngUntil  time.Time             // as the stores have it, of any primary
}

func newObserved() observed {
	return observed{
		scriptNames: map[string]string{}, births: map[grantOn]*birth{}, markers: map[string]birth{}, witnessed: map[[2]string]bool{},
		replaced: map[string]time.Time{}, undone: map[grantOn]time.Time{},
	}
}

// grantOn is a grant, or only its token, on one Redis key.
type grantOn struct{ id, grant string }

// birth is when Redis made a grant, and for whom.
type birth struct {
	at       time.Time
	owner    *instance
	young    bool  // as the owner has it
	replaced entry // what the key held before
}

// history is what the checks remember of one instance.
type history struct {
	grants map[grantOn]bool // the tokens that it has been granted, and has not yet spent or released

	member                   string // its name on the roster
	listedSince, listedUntil time.Time
	lookedUp                 map[*key]time.Time // when last
	missed                   time.Time          // when the last announcement that it never got was made
	voidBefore               time.Time          // it may serve no copy from an earlier lookup

	pins       map[string][]pin // by Redis key
	renewed    map[string]bool  // what it has ever renewed or marked
	overwrote  map[*key]bool    // by Set or Refresh, ever
	hasScanned bool

	// When something last happened that may fail or delay a call, or until when it may.
	loadFailed                 map[*key]time.Time
	crowded, heldUp, loadEnded time.Time
	owed                       time.Time // it had something in its backlog
	markRepeated               time.Time
	scanned                    map[cacheName]time.Time
	closedAt                   time.Time // if Close returned nil
}

func newHistory() history {
	return history{
		grants: map[grantOn]bool{}, lookedUp: map[*key]time.Time{}, pins: map[string][]pin{}, renewed: map[string]bool{},
		overwrote: map[*key]bool{}, loadFailed: map[*key]time.Time{}, scanned: map[cacheName]time.Time{},
	}
}

// slotHashTags has, for each slot, the last number below 2^17 that hashes to it.
var slotHashTags = sync.OnceValue(func() map[int]string {
	tags := map[int]string{}
	for number := range 1 << 17 {
		tag := strconv.Itoa(number)
		tags[sim.SlotOf(tag)] = tag
	}
	return tags
})

// slotTagOf returns the hidden tag that tells when a key was last written.
func (w *world) slotTagOf(k *key) string {
	return sim.SlotPrefix + "{" + slotHashTags()[sim.SlotOf(k.id)] + "}"
}

// trusts reports whether a store may take what has this identity for a node's own.
func (w *world) trusts(node *servers.Node, identity string) bool {
	return w.Unfenced || identity == node.Identity || w.witnessed[[2]string{identity, node.Identity}]
}

func (w *world) noteSent(r *request) {
	in := r.conn.from
	if !in.closedAt.IsZero() && time.Now().After(in.closedAt) { // within one instant, a return is seen before a request
		w.violate("P7", "", "%v was sent after Close had returned", r)
	}
	for _, cmd := range r.commands {
		in.hasScanned = in.hasScanned || cmd.name == "scan"
		for i, id := range cmd.keys {
			switch cmd.name {
			case "lookup":
				in.lookedUp[w.byID[id]] = time.Now()
			case "invalidate":
				w.checkSlotCameFirst(in, w.byID[id])
			case "fill":
				delete(in.grants, grantOn{id, sim.TokenOf(cmd.argsOf(i)[0])})
			case "release":
				delete(in.grants, grantOn{id, cmd.argsOf(i)[0]})
			case "mark":
				if token := cmd.argsOf(i)[0]; w.markers[token].owner == nil {
					w.markers[token] = birth{at: time.Now(), owner: in}
				}
			}
		}
	}
}

func (w *world) noteAnswered(r *request) {
	in := r.conn.from
	for _, cmd := range r.commands {
		if cmd.failure != "" {
			continue
		}
		for i, id := range cmd.keys {
			switch {
			case cmd.name == "acquire" && isGranted(cmd.replyOf(i)):
				in.grants[grantOn{id, cmd.argsOf(i)[0]}] = true
			case cmd.name == "acquire":
				in.heldUp = time.Now()
			case cmd.name == "tag_pin":
				w.notePin(r.conn, id, cmd.replyOf(i))
			case cmd.name == "tag_renew" || cmd.name == "mark":
				in.renewed[id] = true
			}
		}
	}
}

func isGranted(reply string) bool {
	return strings.HasPrefix(reply, "G") || strings.HasPrefix(reply, "R")
}

// noteRecord learns from the reply to identify.
func (w *world) noteRecord(node *servers.Node, cmd *command) {
	const atIdentity, atToken, atSince, atYoungUntil, size = 24, 32, 43, 56, 69
	text := cmd.replyOf(0)
	if len(text) != size {
		return
	}
	if text[atToken:atSince] == cmd.argsOf(0)[0] {
		w.witnessed[[2]string{text[atIdentity:atToken], node.Identity}] = true
	}
	w.youngUntil = later(w.youngUntil, millis(text[atYoungUntil:]).Add(-w.ClockOffset))
}

// millis reads a time by Redis's clock.
func millis(digits string) time.Time { return time.UnixMilli(0).Add(span(digits)) }

func span(milliseconds string) time.Duration {
	n, _ := strconv.ParseInt(milliseconds, 10, 64)
	return time.Duration(n) * ms
}

// reachCommand counts each script by its replies' first letters, each error by its code, and full batches.
func (w *world) reachCommand(c *conn, cmd *command, raw []byte) {
	switch {
	case cmd.failure != "":
		code, _, _ := strings.Cut(cmd.failure, " ")
		w.reach("Redis replied "+code, code != "ERR")
		w.reach("script lost its key to a migration", strings.Contains(cmd.failure, "non local key"))
	case cmd.name == "scan":
		w.reach("empty page of a scan", bytes.HasSuffix(raw, []byte("*0\r\n")))
	case cmd.name == "announce":
		fields := strings.Fields(cmd.replyOf(0))
		w.reach("roster unsettled", len(fields) > 2 && fields[2] != "0")
	case cmd.isScript() && !cmd.isRoutine():
		for i := range cmd.keys {
			if reply := cmd.replyOf(i); reply >= "A" {
				w.reach(cmd.name+" replied "+reply[:1], true)
			}
		}
	}
	if len(cmd.keys) > 1 && !cmd.isRoutine() && cmd.name != "bloom_merge" {
		w.reach("batch of "+cmd.name, true)
		w.reach("full batch", len(cmd.keys) == 512)
	}
	if !c.Open() && !cmd.isRoutine() {
		w.reach(cmd.name+" after its client gave up", cmd.failure == "")
	}
}

func (w *world) reachOutcome(o resicache.Outcome) {
	w.reach("local hit", o.Local)
	w.reach("hit past its TTL", o.Stale)
	w.reach("hit that was due", o.Due)
	w.reach("Redis bypassed", o.Bypassed)
	w.reach("follower", o.Role == resicache.Follower)
	w.reach("reentrant read", o.Role == resicache.Reentrant)
	if o.Miss > resicache.MissEmpty {
		w.reach("miss: "+o.Miss.String(), true)
	}
}
