package wire

import (
	"strings"
	"time"
)

// The stored format; see docs/format.md. The scripts write the header,
// and never look at the body that follows it.
//
//	lease    1L  identity token stamp  flag
//	value    1V  identity token stamp  deadline  version  TTL  body
//	absence  1A  likewise
//	sections 2V  likewise, with sections for a body; see section.go
//	mark     M   token deadline, for each writer
//
// The identity, the token and the stamp make up the grant.
const (
	tagLease    = "1L"
	tagValue    = "1V"
	tagAbsent   = "1A"
	tagSections = "2V"
	tagInVain   = "1N" // the whole entry: the last load stored nothing
	tagMark     = "M"

	atIdentity = 2
	atToken    = 10
	atStamp    = 21
	atDeadline = 37 // in a lease, the last byte: whether anyone waits
	atVersion  = 50
	atTTL      = 66
	atBody     = 77

	timeSize   = 13
	tokenSize  = atStamp - atToken
	grantSize  = atDeadline - atIdentity
	markRecord = tokenSize + timeSize
)

// Kind is what an entry turned out to be.
type Kind uint8

// The kinds. From Foreign on, the entry is unusable, and a load replaces it.
const (
	Empty     Kind = iota
	Value          // a cached value
	Absent         // a cached "not found"
	Leased         // someone is loading
	Marked         // someone is writing
	Foreign        // an unknown format version, or no entry of ours
	OtherType      // of another shape: another codec or layout of the type, or with tags where we have none, or the reverse
	Oversize
	Corrupt
)

// Grant is the right to fill an entry once: the primary's identity, the holder's
// token and Redis's time. Any write removes it from the entry.
type Grant string

// Token returns the holder's token.
func (g Grant) Token() string { return string(g[atToken-atIdentity : atStamp-atIdentity]) }

// Entry is a parsed Redis string. Its times are by Redis's clock, since 1970.
type Entry struct {
	Kind     Kind
	Identity string // of the primary that it was written under
	Grant    Grant  // of a lease

	Version     string // tells a value from any other of its key
	TTL         time.Duration
	Expires     time.Duration
	RefreshFrom time.Duration // until then someone is refreshing the value, or backing off
	Body        Body
	Tags        TagList

	other Section // of another shape, if the entry has one that is worth keeping
}

// HasOtherShape reports whether a load that replaces the entry should carry a section of it over.
func (e *Entry) HasOtherShape() bool { return e.other.Body != "" }

// Reader is what a cache accepts as its own values.
type Reader struct {
	Fingerprints [2]uint64
	MaxPayload   int
	Tagged       bool
}

// Parse checks everything that can be checked without decoding the payload.
// The caller must still compare the entry's identity with that of the primary that gave it.
func (r Reader) Parse(text string, now time.Duration) Entry {
	tag := text[:min(atIdentity, len(text))]
	switch {
	case text == "" || text == tagInVain:
		return Entry{Kind: Empty}
	case strings.HasPrefix(text, tagMark):
		return Entry{Kind: markKind(text, now)}
	case tag == tagLease && len(text) == atDeadline+1:
		return Entry{Kind: Leased, Identity: text[atIdentity:atToken], Grant: Grant(text[atIdentity:atDeadline])}
	case (tag == tagValue || tag == tagAbsent || tag == tagSections) && len(text) >= atBody:
		return r.parseAnswer(text)
	}
	return Entry{Kind: Foreign}
}

func (r Reader) parseAnswer(text string) Entry {
	refreshFrom, deadlineOK := parseMillis(text[atDeadline:atVersion])
	filled, versionOK := parseMillis(text[atVersion : atVersion+timeSize])
	ttl, ttlOK := parseMillis(text[atTTL:atBody])
	e := Entry{
		Kind:        Corrupt,
		Identity:    text[atIdentity:atToken],
		Version:     text[atVersion:atTTL],
		TTL:         ttl,
		Expires:     filled + ttl,
		RefreshFrom: refreshFrom,
	}
	var room [maxSections]Section
	sections, sectionsOK := sectionsOf(text, &room)
	if !deadlineOK || !versionOK || !ttlOK || !sectionsOK {
		return e
	}
	e.Kind = OtherType
	for _, s := range sections {
		kind := r.check(s)
		switch {
		case kind != OtherType:
			e.Kind = kind
			e.Body = s.Body
			e.Tags = s.Tags
		case len(s.Body.Payload()) <= r.MaxPayload:
			e.other = s
		}
	}
	return e
}

// markKind takes a mark with no live writer for no entry, so that acquire replaces it.
func markKind(text string, now time.Duration) Kind {
	for records := text[len(tagMark):]; len(records) >= markRecord; records = records[markRecord:] {
		deadline, _ := parseMillis(records[tokenSize:markRecord])
		if now < deadline && deadline < now+MaxMarkLifetime {
			return Marked
		}
	}
	return Empty
}
