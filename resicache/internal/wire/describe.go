package wire

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// Description is what Parse leaves out of an Entry, because only an inspection needs it.
type Description struct {
	Began   time.Duration   // when the value was filled or the lease granted; 0 for anything else
	Writers []time.Duration // the deadlines of a mark's live writers
	Shapes  []Shape
}

// Shape is a section, whoever can read it.
type Shape struct {
	Section
	Fingerprint uint64
	PayloadSize int
	Damaged     bool // its checksum is wrong
	Readable    bool // it is of the reader's shape
}

// Describe takes the text of an entry and what Parse made of it.
func (r Reader) Describe(text string, e *Entry, now time.Duration) Description {
	switch {
	case e.Kind == Marked:
		return Description{Writers: Writers(text, now)}
	case e.Kind == Leased:
		return Description{Began: TagVersion(e.Grant).Born()} // they have one layout
	case e.Version == "":
		return Description{}
	}
	d := Description{Began: e.Expires - e.TTL}
	sections, _ := sectionsOf(text, new([maxSections]Section))
	for _, s := range sections {
		d.Shapes = append(d.Shapes, r.shapeOf(s))
	}
	return d
}

func (r Reader) shapeOf(s Section) Shape {
	if len(s.Body) < atPayload {
		return Shape{Section: s, Damaged: true}
	}
	fingerprint := binary.BigEndian.Uint64([]byte(s.Body[:atChecksum]))
	itsOwn := Reader{Fingerprints: [2]uint64{fingerprint}, MaxPayload: math.MaxInt, Tagged: s.Tagged}
	return Shape{
		Section:     s,
		Fingerprint: fingerprint,
		PayloadSize: len(s.Body.Payload()),
		Damaged:     itsOwn.check(s) == Corrupt,
		Readable:    r.check(s) != OtherType,
	}
}

// Writers returns the deadlines of the live writers in the mark of an entry or a tag.
func Writers(mark string, now time.Duration) (deadlines []time.Duration) {
	for records := strings.TrimPrefix(mark, tagMark); len(records) >= markRecord; records = records[markRecord:] {
		record := records[:markRecord]
		if markKind(tagMark+record, now) == Marked {
			deadline, _ := parseMillis(record[tokenSize:])
			deadlines = append(deadlines, deadline)
		}
	}
	return deadlines
}
