package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	cacheName = "c"
	// Prefix starts the Redis key of every entry.
	Prefix = "rc:" + cacheName + ":"
)

// Offsets in the stored format. They are written out again here, so that the
// checks do not share a mistake with the code.
const (
	atIdentity, atToken, atStamp, atVersion, atTTL = 2, 10, 21, 50, 66

	// AtDeadline is where a value has the deadline of its refresh grant.
	AtDeadline = 37

	tokenSize, markSize = 11, 24
)

// Row is the cached value that stands for a version.
func Row(version int) string { return fmt.Sprintf("<v%d>", version) }

// VersionIn finds the Row at the end of a text, or returns -1.
func VersionIn(text string) int {
	digits := text[min(strings.LastIndex(text, "<v")+2, len(text)):]
	version, err := strconv.Atoi(strings.TrimSuffix(digits, ">"))
	if err != nil {
		return -1
	}
	return version
}

// Entry is the Redis string of one key.
type Entry struct {
	Kind     string // empty, lease, value, absent or mark
	Text     string
	Identity string
	Grant    string
	Waited   bool
	InVain   bool      // of an empty entry or a lease: the load before stored nothing
	Deadline time.Time // of a value's refresh grant; zero once it is spent
	Stamp    string    // a value's version, as the scripts know it
	Marks    []Mark
}

// Mark is one writer's record in an entry.
type Mark struct {
	Token      string
	AtDeadline int
}

// TokenOf returns the token in a grant.
func TokenOf(grant string) string { return grant[atToken-atIdentity : atStamp-atIdentity] }

// ParseEntry reads what the scripts wrote, and panics on anything else.
func ParseEntry(text string) Entry {
	e := Entry{Kind: "empty", Text: text}
	switch {
	case text == "":
		return e
	case text == "1N":
		e.InVain = true
		return e
	case text[0] == 'M':
		e.Kind = "mark"
		for at := 1; at < len(text); at += markSize {
			e.Marks = append(e.Marks, Mark{text[at : at+tokenSize], at + tokenSize})
		}
		return e
	case text[1] == 'L':
		flag := text[AtDeadline]
		e.Kind = "lease"
		e.Waited = flag == 'W' || flag == 'N'
		e.InVain = flag == 'n' || flag == 'N'
	default:
		e.Kind, e.Stamp = map[byte]string{'V': "value", 'A': "absent"}[text[1]], text[atVersion:atTTL]
		if ms := must(strconv.ParseInt(text[AtDeadline:atVersion], 10, 64)); ms != 0 {
			e.Deadline = time.UnixMilli(ms)
		}
	}
	e.Identity, e.Grant = text[atIdentity:atToken], text[atIdentity:AtDeadline]
	return e
}

// Entry reads the entry at a Redis key.
func (n *Network) Entry(id string) Entry { return ParseEntry(strings.Join(n.Do("get", id).Texts, "")) }

// TTL is how long a Redis key has left. It is -1 ms if the key has no TTL, and -2 ms if it is missing.
func (n *Network) TTL(id string) time.Duration {
	return time.Duration(must(strconv.Atoi(n.Do("pttl", id).Texts[0]))) * time.Millisecond
}
