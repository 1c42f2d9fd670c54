package wire

import (
	"iter"
	"strings"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// MaxTagBytes limits a tag's name, whose length is stored in one byte.
const MaxTagBytes = 255

// A tag is an entry of its own. It holds a version or, during a write, a mark.
const (
	tagVersion = "1T"
	stampSize  = atDeadline - atStamp
)

// TagVersion has the layout of a grant: the primary's identity, a token and the stamp of its birth.
type TagVersion string

// Identity returns that of the primary on which the version was born.
func (v TagVersion) Identity() string { return string(v[:atToken-atIdentity]) }

// Born returns Redis's time at the birth, since 1970.
func (v TagVersion) Born() time.Duration {
	born, _ := parseMicros(string(v[grantSize-stampSize:]))
	return born
}

func parseVersion(text string) (TagVersion, bool) {
	if len(text) != grantSize {
		return "", false
	}
	_, ok := parseMicros(text[grantSize-stampSize:])
	return TagVersion(text), ok
}

// LookupTag reads a tag.
func LookupTag(id string) Call { return Call{Key: id, Small: true} }

// ParseTag reads the reply to LookupTag. It has no version if it is missing, marked or damaged.
func ParseTag(text string, now time.Duration) (version TagVersion, marked bool) {
	if strings.HasPrefix(text, tagMark) {
		return "", markKind(text, now) == Marked
	}
	rest, isTag := strings.CutPrefix(text, tagVersion)
	version, ok := parseVersion(rest)
	if !isTag || !ok {
		return "", false
	}
	return version, false
}

// PinTag asks for a tag's version, makes the tag if need be, and keeps it for at least life.
func PinTag(id, token string, life time.Duration) Call {
	return Call{Script: lua.TagPin, Key: id, Args: []string{token, formatMillis(life)}}
}

// ParsePin reads the reply to PinTag. A marked tag has no version.
func ParsePin(reply string) (version TagVersion, age time.Duration) {
	if len(reply) < stampSize {
		return "", 0
	}
	now, nowOK := parseMicros(reply[:stampSize])
	version, versionOK := parseVersion(reply[stampSize:])
	if !nowOK || !versionOK {
		return "", 0
	}
	return version, now - version.Born()
}

// TagList is the tags that a value depends on, each with the version that it was loaded under.
// For each it has one byte for the length of the name, the name and the version.
type TagList string

// With returns the list with one more tag.
func (l TagList) With(name string, version TagVersion) TagList {
	return l + TagList(string([]byte{byte(len(name))})+name+string(version))
}

// cut returns the first tag and the rest. It reports false if there is no whole tag.
func (l TagList) cut() (name string, version TagVersion, rest TagList, ok bool) {
	if l == "" {
		return "", "", "", false
	}
	nameEnd := 1 + int(l[0])
	end := nameEnd + grantSize
	if len(l) < end {
		return "", "", l, false
	}
	return string(l[1:nameEnd]), TagVersion(l[nameEnd:end]), l[end:], true
}

// All yields each name and version.
func (l TagList) All() iter.Seq2[string, TagVersion] {
	return func(yield func(string, TagVersion) bool) {
		name, version, rest, ok := l.cut()
		for ok && yield(name, version) {
			name, version, rest, ok = rest.cut()
		}
	}
}

// Has reports whether a tag is listed.
func (l TagList) Has(name string) bool {
	for listed := range l.All() {
		if listed == name {
			return true
		}
	}
	return false
}

func (l TagList) wellFormed() bool {
	for ok := true; ok; {
		_, _, l, ok = l.cut()
	}
	return l == ""
}
