package wire

import (
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// WakeChannel carries the id of an entry when a lease that someone waited for ends.
const WakeChannel = "wake"

// Lookup reads an entry, whose size is likely to be about weight.
func Lookup(id string, weight int) Call { return Call{Key: id, Weight: weight} }

// Mode says what an acquire may take a grant on.
type Mode string

// The modes of acquire.lua.
const (
	Load    Mode = "load"    // an entry with no lease and no usable value
	Refresh Mode = "refresh" // the value of one version, if nobody is refreshing it
	Force   Mode = "force"   // anything but a mark
)

// Holder makes the calls of one token, which holds grants on any number of entries.
type Holder struct {
	token, life string
	acquiring   []string // the arguments that most acquires share
}

// NewHolder returns a holder whose grants last for life unless they are renewed.
func NewHolder(token string, mode Mode, life time.Duration) Holder {
	h := Holder{token: token, life: formatMillis(life)}
	h.acquiring = []string{token, h.life, string(mode), ""}
	return h
}

// Acquire asks for a grant. version is that of the value to replace, if there is one.
func (h Holder) Acquire(id, version string, weight int) Call {
	args := h.acquiring
	if version != "" {
		args = []string{args[0], args[1], args[2], version}
	}
	return Call{Script: lua.Acquire, Key: id, Args: args, Weight: weight}
}

// AcquireCarrying is Acquire in the mode Load, for an entry that has another shape. See [Reader.Carry].
func (h Holder) AcquireCarrying(id, version string, weight int) Call {
	return Call{Script: lua.Acquire, Key: id, Args: []string{h.token, h.life, "carry", version}, Weight: weight}
}

func hasReplaced(reply string) bool { return len(reply) > 1+grantSize && reply[0] == 'R' }

// AcquireReply is how an acquire turned out.
type AcquireReply uint8

// The replies, named as the events of package flight.
const (
	ReplyGranted    AcquireReply = iota
	ReplyBusy                    // another holds the grant
	ReplyBusyInVain              // and the load before that one stored nothing
	ReplyMarked
	ReplyValue // the entry was filled meanwhile, and the reply is its text
)

// ParseAcquire reads the reply to Acquire or BeginFilter. The grant is that of the lease, whoever holds it.
func ParseAcquire(reply string) (AcquireReply, Grant) {
	switch reply {
	case "B":
		return ReplyBusy, ""
	case "M":
		return ReplyMarked, ""
	}
	if hasReplaced(reply) {
		return ReplyGranted, Grant(reply[1 : 1+grantSize])
	}
	if len(reply) == 1+grantSize {
		grant := Grant(reply[1:])
		switch reply[0] {
		case 'G':
			return ReplyGranted, grant
		case 'B':
			return ReplyBusy, grant
		case 'N':
			return ReplyBusyInVain, grant
		}
	}
	return ReplyValue, ""
}

// Renew extends a grant that is still held.
func (h Holder) Renew(id string, grant Grant) Call {
	return Call{Script: lua.Renew, Key: id, Args: []string{string(grant), h.life}}
}

// Ending is why a grant is released and not filled.
type Ending struct {
	// Outdated says that the origin gave an answer, so a value that was being refreshed must go.
	Outdated bool
	// Backoff is how long nobody refreshes a value that stays.
	Backoff time.Duration
	// InVain says that a load ran and stored nothing. The next one is likely to do the same.
	InVain bool
}

// Release gives up the holder's grant, if the entry has it.
func (h Holder) Release(id string, ending Ending) Call {
	backoff, inVain := formatMillis(ending.Backoff), ""
	if ending.Outdated {
		backoff = "drop"
	}
	if ending.InVain {
		inVain = "1"
	}
	return Call{Script: lua.Release, Key: id, Args: []string{h.token, backoff, inVain}}
}

// Filling is an answer to store.
type Filling struct {
	Section
	Carried Carried
	Fresh   time.Duration // the TTL that readers see
	Kept    time.Duration // how long Redis keeps it, which is longer if it may be served stale
}

// Fill stores an answer. The reply is Done, or Fenced if the grant is no longer in the entry.
func Fill(id string, grant Grant, f Filling) Call {
	tag, content := f.layOut()
	fresh := formatMillis(f.Fresh)
	fresh = strings.Repeat("0", atBody-atTTL-len(fresh)) + fresh
	deadline := ""
	if f.Carried.expires > 0 {
		deadline = formatMillis(f.Carried.expires)
	}
	args := []string{string(grant), tag, formatMillis(f.Kept), fresh, deadline, content}
	return Call{Script: lua.Fill, Key: id, Args: args, Weight: len(content)}
}

// layOut keeps to format 1 where that will do, so that the first version can read it.
func (f Filling) layOut() (tag, content string) {
	switch {
	case f.Carried.expires > 0:
		return tagSections, string(f.appendTo(f.Carried.section.appendTo(nil)))
	case f.Tagged:
		return tagSections, string(f.appendTo(nil))
	case f.Kind == Absent:
		return tagAbsent, string(f.Body)
	}
	return tagValue, string(f.Body)
}

// Shorten cuts the TTL of one version of a value to grace. The reply is Done if it did.
func Shorten(id, version string, grace time.Duration) Call {
	return Call{Script: lua.Shorten, Key: id, Args: []string{version, formatMillis(grace)}}
}
