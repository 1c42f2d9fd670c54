package wire

import (
	"encoding/binary"
	"strings"
	"time"
)

// Format 2 is for an entry that lists tags, or has the answers of two shapes.
// It has the header of a value, and then one or two sections:
//
//	letter (1)  size of the tags (2)  size of the body (4)  tags  body
const (
	atTagsSize    = 1
	atBodySize    = 3
	sectionHeader = 7
	maxSections   = 2

	sectionLetters = "VAva" // a value and an absence; in lower case, of a cache that has tags
)

// Section is the answer of one shape: of one value type and codec, with tags or without.
type Section struct {
	Kind   Kind // Value or Absent
	Tagged bool
	Tags   TagList
	Body   Body
}

func (s Section) appendTo(text []byte) []byte {
	letter := 0
	if s.Kind == Absent {
		letter++
	}
	if s.Tagged {
		letter += 2
	}
	text = append(text, sectionLetters[letter])
	text = binary.BigEndian.AppendUint16(text, uint16(len(s.Tags)))
	text = binary.BigEndian.AppendUint32(text, uint32(len(s.Body)))
	text = append(text, s.Tags...)
	return append(text, s.Body...)
}

// cutSection reports false if the text does not start with a whole section.
func cutSection(text string) (s Section, rest string, ok bool) {
	if len(text) < sectionHeader {
		return s, "", false
	}
	header := []byte(text[:sectionHeader])
	letter := strings.IndexByte(sectionLetters, header[0])
	tagsEnd := sectionHeader + int64(binary.BigEndian.Uint16(header[atTagsSize:]))
	end := tagsEnd + int64(binary.BigEndian.Uint32(header[atBodySize:]))
	if letter < 0 || end > int64(len(text)) {
		return s, "", false
	}
	s = Section{Kind: Value, Tagged: letter >= 2, Tags: TagList(text[sectionHeader:tagsEnd]), Body: Body(text[tagsEnd:end])}
	if letter%2 == 1 {
		s.Kind = Absent
	}
	return s, text[end:], s.Tags.wellFormed() && (s.Tagged || s.Tags == "")
}

// sectionsOf splits an entry that has a whole header. One of format 1 has one section.
func sectionsOf(text string, room *[maxSections]Section) (sections []Section, ok bool) {
	sections = room[:0]
	rest := text[atBody:]
	switch text[:atIdentity] {
	case tagValue:
		return append(sections, Section{Kind: Value, Body: Body(rest)}), true
	case tagAbsent:
		return append(sections, Section{Kind: Absent, Body: Body(rest)}), true
	}
	for rest != "" && len(sections) < maxSections {
		var s Section
		s, rest, ok = cutSection(rest)
		if !ok {
			return nil, false
		}
		sections = append(sections, s)
	}
	return sections, ok && rest == ""
}

// Carried is another shape's section, on its way from a replaced entry into the next. The zero value is none.
type Carried struct {
	section Section
	expires time.Duration
}

// Left returns how long it has to live at Redis's time now.
func (c Carried) Left(now time.Duration) time.Duration { return c.expires - now }

// Carry takes the other shape's section from the entry that an acquire has replaced, if the reply has one.
// One from an earlier lookup would not do: a write may have removed it since.
func (r Reader) Carry(acquireReply string, now time.Duration) Carried {
	if !hasReplaced(acquireReply) {
		return Carried{}
	}
	e := r.Parse(acquireReply[1+grantSize:], now)
	if !e.HasOtherShape() || e.Expires <= now {
		return Carried{}
	}
	return Carried{section: e.other, expires: e.Expires}
}
