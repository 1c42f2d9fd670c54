package link

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/lua"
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
	recordKey string
	witness   *lua.Script
	named     bool // INFO gave the identity to a script; else the witness vouches for the record's
	byInfo    bool // it gives it to the client too, which a proxy may not; else the check runs the witness
	embedded  bool // miniredis, which has no replica and no snapshot, and so revives nothing
	fenced    bool // entries of another identity are misses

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

// check is two commands around others in a pipeline, which show that those were
// answered by the primary of a view. A probe shows that only for its own moment,
// and a check of each new connection too: it outlives a demotion and a promotion.
type check struct {
	view *View
	// The write changes nothing. A replica refuses it, as does a primary that has lost
	// its replicas. It comes first, since only then does go-redis leave a replica.
	// A witness writes again: it would still be there after a demotion in between.
	write    *redis.BoolCmd
	identify *redis.StringCmd
}

func (v *View) newCheck(ctx context.Context) check {
	c := check{view: v, write: redis.NewBoolCmd(ctx, "pexpire", v.recordKey, "0", "gt")}
	if v.byInfo {
		c.identify = redis.NewStringCmd(ctx, "info", "replication")
	} else {
		c.identify = redis.NewStringCmd(ctx, "evalsha", v.witness.SHA, 1, v.recordKey)
	}
	return c
}

// result is errUnconfirmed if the server that answered is not known to be that primary.
func (c check) result() error {
	for _, err := range [...]error{c.write.Err(), c.identify.Err()} {
		if fromServer(err) {
			return errUnconfirmed
		} else if err != nil {
			return unavailable(err)
		}
	}
	if !c.view.matches(c.identify.Val()) {
		return errUnconfirmed
	}
	return nil
}

func (v *View) matches(reply string) bool {
	if v.byInfo {
		return namesPrimary(reply, v.identity)
	}
	return reply == v.text
}

func namesPrimary(info, identity string) bool {
	_, id, _ := strings.Cut(info, "master_replid:")
	return strings.HasPrefix(id, identity) && strings.Contains(info, "role:master")
}
