package link

import (
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// View is what a probe learned about a primary.
type View struct {
	record        wire.Record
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
func (v *View) Trusts(identity string) bool { return !v.fenced || identity == v.record.Identity }

// Clock is Redis's time at the monotonic time now. It errs late, by less than a round trip.
func (v *View) Clock(now time.Duration) time.Duration { return v.clock + now - v.sent }

// earlyClock is Clock that errs early.
func (v *View) earlyClock(now time.Duration) time.Duration { return v.clock + now - v.answered }

// PrimaryFor is how long the server has surely been this primary.
func (v *View) PrimaryFor(now time.Duration) time.Duration {
	return max(v.earlyClock(now)-v.record.Since, 0)
}

// YoungFor is how much longer some clients may write to the primary that this one replaced.
func (v *View) YoungFor(now time.Duration) time.Duration {
	return max(v.record.YoungUntil-v.earlyClock(now), 0)
}

// BornYoung reports whether a time by Redis's clock lies in the primary's youth.
func (v *View) BornYoung(at time.Duration) bool { return v.fenced && at < v.record.YoungUntil }

func (v *View) sharedArgs() wire.SharedArgs {
	return wire.SharedArgs{
		Identity:   v.record.Identity,
		Fenced:     v.fenced,
		Channels:   v.channels,
		YoungUntil: v.record.YoungUntil,
	}
}
