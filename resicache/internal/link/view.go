package link

import (
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const noIdentity = "00000000"

// record is what a primary's stores have agreed on about it. identify.lua writes it.
type record struct {
	text       string
	identity   string
	token      string        // of its witness
	since      time.Duration // the server has been this primary since then, or longer
	youngUntil time.Duration
}

// parseRecord leaves all but the text empty if it is no record.
func parseRecord(text string) record {
	const atToken, atSince, atYoungUntil, size = 8, 19, 32, 45
	if len(text) != size {
		return record{text: text}
	}
	since, err1 := strconv.ParseUint(text[atSince:atYoungUntil], 10, 43)
	youngUntil, err2 := strconv.ParseUint(text[atYoungUntil:], 10, 43)
	if err1 != nil || err2 != nil {
		return record{text: text}
	}
	return record{
		text: text, identity: text[:atToken], token: text[atToken:atSince],
		since: time.Duration(since) * time.Millisecond, youngUntil: time.Duration(youngUntil) * time.Millisecond,
	}
}

// View is what a probe learned about a primary.
type View struct {
	record
	recordKey     string
	witness       *lua.Script
	named         bool // INFO gave the identity to a script; else the witness vouches for the record's
	byInfo        bool // it gives it to the client too, which a proxy may not; else the check runs the witness
	needsReplicas bool // min-replicas-to-write is set
	embedded      bool // miniredis, which has no replica and no snapshot, and so revives nothing
	fenced        bool // entries of another identity are misses

	channels string // the prefix of the store's channels in this database
	perKey   bool   // a command may carry only one key
	routed   bool   // the address leads to several servers
	unfit    error  // why nothing may be cached here

	clock          time.Duration // Redis's, since 1970
	sent, answered time.Duration // ours, monotonic
}

// Trusts reports whether an entry with this identity was written under this primary.
func (v *View) Trusts(identity string) bool { return !v.fenced || identity == v.identity }

// Clock is Redis's time at the monotonic time now. It errs late, by less than a round trip.
func (v *View) Clock(now time.Duration) time.Duration { return v.clock + now - v.sent }

// earlyClock is Clock that errs early.
func (v *View) earlyClock(now time.Duration) time.Duration { return v.clock + now - v.answered }

// PrimaryFor is how long the server has surely been this primary.
func (v *View) PrimaryFor(now time.Duration) time.Duration { return max(v.earlyClock(now)-v.since, 0) }

// YoungFor is how much longer some clients may write to the primary that this one replaced.
func (v *View) YoungFor(now time.Duration) time.Duration {
	return max(v.youngUntil-v.earlyClock(now), 0)
}

// sharedArgs are those that lib/call.lua takes from every call.
func (v *View) sharedArgs(args []any) []any {
	return append(args, v.identity, v.fenced, v.channels, v.youngUntil.Milliseconds())
}
