package wire

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// ReadLease is how long a heartbeat lists a member for, as in lib/roster.lua.
const ReadLease = time.Second

var errRosterReply = errors.New("resicache: the roster's reply is malformed")

// Position is a place in the series of announcements. A roster that is lost
// starts a new series, under a new incarnation.
type Position struct {
	Incarnation string
	Sequence    uint64
}

// Next returns the position of the following announcement.
func (p Position) Next() Position { return Position{p.Incarnation, p.Sequence + 1} }

// Reached reports whether p is at or past a position of the same series.
func (p Position) Reached(other Position) bool {
	return p.Incarnation == other.Incarnation && p.Sequence >= other.Sequence
}

// Roster makes one store's calls to the roster: the list of members, which are the stores with a local tier.
type Roster struct{ key, store string }

// NewRoster takes the prefix of a namespace's own keys, and the store's token.
func NewRoster(home, store string) Roster { return Roster{key: home + "roster", store: store} }

// Heartbeat reads the roster and, for a member, lists it for one more lease.
// known is the incarnation in which the store last saw members, if any.
func (r Roster) Heartbeat(known string, member bool) Call {
	listed := ""
	if member {
		listed = r.store
	}
	return Call{Script: lua.Heartbeat, Key: r.key, Args: []string{known, listed}}
}

// HeartbeatReply is the state of the roster.
type HeartbeatReply struct {
	At        Position      // of the last announcement
	Busy      bool          // some store may be serving copies
	ListedFor time.Duration // how long the caller has been listed with no break
}

// ParseHeartbeat reads the reply to Heartbeat.
func ParseHeartbeat(reply string) (HeartbeatReply, error) {
	fields := strings.Fields(reply)
	if len(fields) != 4 {
		return HeartbeatReply{}, errRosterReply
	}
	at, atOK := parsePosition(fields[0], fields[1])
	busy, busyOK := parseSpan(fields[2])
	listed, listedOK := parseSpan(fields[3])
	if !atOK || !busyOK || !listedOK {
		return HeartbeatReply{}, errRosterReply
	}
	return HeartbeatReply{At: at, Busy: busy != 0, ListedFor: listed}, nil
}

// Announce tells the members what has changed. known is as for Heartbeat.
func (r Roster) Announce(known string, changed Changed) Call {
	args := []string{known, r.store, string(changed)}
	return Call{Script: lua.Announce, Key: r.key, Args: args, Weight: len(changed)}
}

// AnnounceReply says what a writer must wait for.
type AnnounceReply struct {
	At        Position      // of the announcement
	Unsettled time.Duration // how long the members of a lost roster may still serve copies
	Members   []Listing
}

// Listing is a member, and what is left of its lease.
type Listing struct {
	Member string
	Left   time.Duration
}

// ParseAnnounce reads the reply to Announce.
func ParseAnnounce(reply string) (AnnounceReply, error) {
	fields := strings.Fields(reply)
	if len(fields) < 3 || len(fields)%2 == 0 {
		return AnnounceReply{}, errRosterReply
	}
	at, atOK := parsePosition(fields[0], fields[1])
	unsettled, unsettledOK := parseSpan(fields[2])
	if !atOK || !unsettledOK {
		return AnnounceReply{}, errRosterReply
	}
	parsed := AnnounceReply{At: at, Unsettled: unsettled}
	for rest := fields[3:]; len(rest) > 0; rest = rest[2:] {
		left, ok := parseSpan(rest[1])
		if !ok {
			return AnnounceReply{}, errRosterReply
		}
		parsed.Members = append(parsed.Members, Listing{Member: rest[0], Left: left})
	}
	return parsed, nil
}

// Acknowledge tells an announcement's writer that this member has applied it, and all before it.
func (r Roster) Acknowledge(a Announcement) Call {
	return Call{Script: lua.Acknowledge, Key: r.key, Args: []string{a.Writer, formatHeader(a.At, r.store)}}
}

// Leave takes the store off the roster, and sends Left on its AcksChannel. The
// reply is Done if the store is subscribed, so that the message will come.
func (r Roster) Leave() Call {
	return Call{Script: lua.Leave, Key: r.key, Args: []string{r.store}}
}

func parsePosition(incarnation, sequence string) (Position, bool) {
	number, err := strconv.ParseUint(sequence, 10, 64)
	return Position{incarnation, number}, err == nil
}

// parseSpan reads milliseconds. They can be negative, after Redis's clock was set back.
func parseSpan(field string) (time.Duration, bool) {
	millis, err := strconv.ParseInt(field, 10, 64)
	return time.Duration(millis) * time.Millisecond, err == nil
}
