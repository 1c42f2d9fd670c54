package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Offsets in the stored format. They are written out again here, so that the
// checks do not share a mistake with the code.
const (
	atIdentity, atToken, atStamp, atVersion, atTTL, atBody = 2, 10, 21, 50, 66, 77

	// AtDeadline is where a value has the deadline of its refresh grant.
	AtDeadline = 37

	tokenSize, markSize, grantSize, millisSize = 11, 24, 35, 13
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

// Entry is the Redis string of one key or tag.
type Entry struct {
	Kind     string // empty, lease, value, absent, tag or mark
	Text     string
	Identity string
	Grant    string // or a tag's version
	Waited   bool
	InVain   bool      // of an empty entry or a lease: the load before stored nothing
	Deadline time.Time // of a value's refresh grant; zero once it is spent
	Stamp    string    // a value's version, as the scripts know it
	Fresh    time.Time // until when a value is
	Sections []Section // of a value or an absence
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
	case text[1] == 'T':
		e.Kind = "tag"
	default:
		e.parseAnswer(text)
	}
	e.Identity, e.Grant = text[atIdentity:atToken], text[atIdentity:AtDeadline]
	return e
}

func (e *Entry) parseAnswer(text string) {
	number := func(from, to int) int64 { return must(strconv.ParseInt(text[from:to], 10, 64)) }
	e.Kind = map[byte]string{'V': "value", 'A': "absent"}[text[1]]
	e.Stamp = text[atVersion:atTTL]
	e.Fresh = time.UnixMilli(number(atVersion, atVersion+millisSize) + number(atTTL, atBody))
	if ms := number(AtDeadline, atVersion); ms != 0 {
		e.Deadline = time.UnixMilli(ms)
	}
	if text[0] == '2' {
		e.Sections = parseSections(text[atBody:])
	} else {
		e.Sections = []Section{{Absent: e.Kind == "absent", Body: text[atBody:]}}
	}
}

// Entry reads the entry at a Redis key.
func (n *Network) Entry(id string) Entry { return ParseEntry(strings.Join(n.Do("get", id).Texts, "")) }

// TTL is how long a Redis key has left. It is -1 ms if the key has no TTL, and -2 ms if it is missing.
func (n *Network) TTL(id string) time.Duration {
	return time.Duration(must(strconv.Atoi(n.Do("pttl", id).Texts[0]))) * time.Millisecond
}
