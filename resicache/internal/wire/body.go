package wire

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"unsafe"
)

// Body is an answer as it is stored: the fingerprint of its type, a checksum and the codec's payload.
type Body string

const (
	atChecksum = 8
	atPayload  = 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewBody returns the body of a Value or an Absent.
func NewBody(kind Kind, fingerprint uint64, payload []byte) Body {
	body := make([]byte, 0, atPayload+len(payload))
	body = binary.BigEndian.AppendUint64(body, fingerprint)
	body = binary.BigEndian.AppendUint32(body, checksum(kind, payload))
	body = append(body, payload...)
	return Body(unsafe.String(&body[0], len(body)))
}

// Payload returns what the codec wrote.
func (b Body) Payload() string { return string(b[atPayload:]) }

// EntrySize returns the size of an entry with this body.
func (b Body) EntrySize() int { return atBody + len(b) }

// check returns the kind that a section claims, or else what is wrong with it.
func (r Reader) check(s Section) Kind {
	data := unsafe.Slice(unsafe.StringData(string(s.Body)), len(s.Body)) // for reading only
	switch {
	case len(data) < atPayload:
		return Corrupt
	case s.Tagged != r.Tagged || !slices.Contains(r.Fingerprints[:], binary.BigEndian.Uint64(data)):
		return OtherType
	case len(data)-atPayload > r.MaxPayload:
		return Oversize
	case binary.BigEndian.Uint32(data[atChecksum:]) != checksum(s.Kind, data[atPayload:]):
		return Corrupt
	}
	return s.Kind
}

// checksum differs by kind, so that damage cannot turn a value into an absence.
func checksum(kind Kind, payload []byte) uint32 {
	if kind == Absent {
		return ^crc32.Checksum(payload, castagnoli)
	}
	return crc32.Checksum(payload, castagnoli)
}
