package resicache

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// The stored format, version 1; see docs/format.md. The scripts write the header
// up to the body, and never look at the body.
const (
	tagLease, tagValue, tagAbsent, tagMark = "1L", "1V", "1A", "M"

	atIdentity    = 2
	atToken       = 10
	atStamp       = 21
	atDeadline    = 37 // in a lease, its last byte: whether anyone waits
	atVersion     = 50
	atTTL         = 66
	atFingerprint = 77 // the body starts here
	atChecksum    = 85
	atPayload     = 89

	tokenSize  = atStamp - atToken
	markRecord = tokenSize + 13
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// entry is a parsed Redis string. Its times are by Redis's clock, since 1970.
type entry struct {
	identity string
	grant    string        // of a lease
	deadline time.Duration // of a value's refresh grant
	version  string
	ttl      time.Duration
	expires  time.Duration
	absent   bool
	body     string
}

// parseEntry checks everything that can be checked without decoding.
func parseEntry(text string, fingerprints [2]uint64, maxPayload int, now time.Duration) (e entry, miss Miss) {
	switch tag := text[:min(2, len(text))]; {
	case text == "":
		return e, MissEmpty
	case tag[:1] == tagMark:
		return e, parseMark(text, now)
	case tag == tagLease && len(text) == atDeadline+1:
		return entry{identity: text[atIdentity:atToken], grant: text[atIdentity:atDeadline]}, MissLeased
	case tag != tagValue && tag != tagAbsent || len(text) < atFingerprint:
		return e, MissFormat
	default:
		e = entry{identity: text[atIdentity:atToken], version: text[atVersion:atTTL], absent: tag == tagAbsent, body: text[atFingerprint:]}
	}
	deadline, ok1 := millis(text[atDeadline:atVersion])
	filled, ok2 := millis(e.version[:13])
	ttl, ok3 := millis(text[atTTL:atFingerprint])
	e.deadline, e.ttl, e.expires = deadline, ttl, filled+ttl
	switch {
	case !ok1 || !ok2 || !ok3 || len(text) < atPayload:
		return e, MissCorrupt
	case !slices.Contains(fingerprints[:], binary.BigEndian.Uint64(bytesOf(e.body))):
		return e, MissType
	case len(text)-atPayload > maxPayload:
		return e, MissOversize
	case binary.BigEndian.Uint32(bytesOf(text[atChecksum:])) != checksum(e.absent, bytesOf(payloadOf(e.body))):
		return e, MissCorrupt
	}
	return e, NoMiss
}

// parseMark takes a mark with no live writer for no entry, so that acquire replaces it.
func parseMark(text string, now time.Duration) Miss {
	for records := text[1:]; len(records) >= markRecord; records = records[markRecord:] {
		if deadline, _ := millis(records[tokenSize:markRecord]); deadline > now && deadline < now+time.Hour {
			return MissMarked
		}
	}
	return MissEmpty
}

func newBody(fingerprint uint64, absent bool, payload []byte) string {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, atPayload-atFingerprint+len(payload)), fingerprint)
	body = append(binary.BigEndian.AppendUint32(body, checksum(absent, payload)), payload...)
	return unsafe.String(&body[0], len(body))
}

func payloadOf(body string) string { return body[atPayload-atFingerprint:] }

// checksum differs by kind, so that damage cannot turn a value into an absence.
func checksum(absent bool, payload []byte) uint32 {
	if absent {
		return ^crc32.Checksum(payload, castagnoli)
	}
	return crc32.Checksum(payload, castagnoli)
}

// bytesOf is for reading only.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func millis(digits string) (time.Duration, bool) {
	var n time.Duration
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + time.Duration(digit-'0')
	}
	return n * time.Millisecond, true
}

func formatMillis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func formatTTL(d time.Duration) string {
	digits := formatMillis(d)
	return strings.Repeat("0", atFingerprint-atTTL-len(digits)) + digits
}
