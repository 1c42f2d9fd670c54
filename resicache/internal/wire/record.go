package wire

import (
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// NoIdentity stands for the identity of a primary that has none.
const NoIdentity = "00000000"

const recordKeySuffix = "}:primary"

// RecordKey names a primary's record. The hash tag decides which primary of a Cluster has the key.
func RecordKey(namespace string, tag int) string {
	return namespace + ":{" + strconv.Itoa(tag) + recordKeySuffix
}

// IsRecordKey reports whether a key has the form that RecordKey gives it.
func IsRecordKey(namespace, key string) bool {
	return strings.HasPrefix(key, namespace+":{") && strings.HasSuffix(key, recordKeySuffix)
}

// Record is what a primary's stores have agreed on about it. identify.lua writes it.
type Record struct {
	Text     string // as stored
	Identity string
	Token    string // of its witness

	// On Redis's clock, since 1970.
	Since      time.Duration // the server has been this primary since then, or longer
	YoungUntil time.Duration
}

// parseRecord leaves all but the text empty if it is no record.
func parseRecord(text string) Record {
	const (
		atToken      = 8
		atSince      = 19
		atYoungUntil = 32
		size         = 45
	)
	if len(text) != size {
		return Record{Text: text}
	}
	since, hasSince := parseMillis(text[atSince:atYoungUntil])
	youngUntil, hasYoungUntil := parseMillis(text[atYoungUntil:])
	if !hasSince || !hasYoungUntil {
		return Record{Text: text}
	}
	return Record{
		Text:       text,
		Identity:   text[:atToken],
		Token:      text[atToken:atSince],
		Since:      since,
		YoungUntil: youngUntil,
	}
}

// Identify is a call that reads a primary's record, and may first replace it.
type Identify struct {
	Key string
	// NewToken, if set, names a witness that was just loaded. The record is replaced if it is still Expected.
	NewToken string
	Expected Record
	// Known is the record that the caller has gone by so far, if any.
	Known Record
	// SwitchTime is how long a primary that was promoted stays young.
	SwitchTime time.Duration
}

// Command returns the Redis command. It carries the script's text, since the server may be new.
func (c Identify) Command() []any {
	args := []any{"eval", lua.Identify.Source, 1, c.Key}
	args = SharedArgs{}.appendTo(args)
	return append(args, c.NewToken, c.Expected.Text, c.Known.Text, c.SwitchTime.Milliseconds())
}

// Identified is the reply to Identify.
type Identified struct {
	Clock  time.Duration // Redis's, since 1970
	Named  string        // the identity that INFO gave the script, or NoIdentity
	Record Record
}

// ParseIdentified reports false if the reply is malformed.
func ParseIdentified(reply string) (Identified, bool) {
	const (
		atNamed  = 16
		atRecord = 24
	)
	if len(reply) < atRecord {
		return Identified{}, false
	}
	clock, ok := parseMicros(reply[:atNamed])
	if !ok {
		return Identified{}, false
	}
	return Identified{
		Clock:  clock,
		Named:  reply[atNamed:atRecord],
		Record: parseRecord(reply[atRecord:]),
	}, true
}
