// Package resp reads RESP2 and RESP3, the Redis wire protocols, a frame at a time.
//
// It keeps each frame's exact bytes, so a proxy can forward what it inspects.
// Inline commands and streamed types, which neither Redis nor its Go clients send, are refused.
package resp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Limits on one frame. Memory grows with the bytes that arrive, never with a length that is only claimed.
const (
	MaxBytes = 64 << 20
	MaxElems = 1 << 20 // in one aggregate
	MaxDepth = 32
	MaxLine  = 32 << 10 // a header, status or error
)

// keptBytes is the largest buffer that outlives its frame.
const keptBytes = 1 << 20

// The frame types that callers tell apart.
const (
	Array = '*'
	Push  = '>'
)

// ErrProtocol is wrapped by every error about malformed or oversized input.
var ErrProtocol = errors.New("protocol error")

// A Frame is one command, reply or push. Its slices are valid until the Reader's next call.
type Frame struct {
	Type byte   // the type byte, after any attributes
	Raw  []byte // the bytes as they arrived
	// Elems holds the payload of each element of an aggregate, or the one payload of a scalar.
	// A null or a nested aggregate is nil.
	Elems [][]byte
}

// A Reader splits a stream into frames. It is unusable after an error.
type Reader struct {
	in    *bufio.Reader
	raw   []byte
	spans []span
	elems [][]byte
}

// A span locates a payload in raw, which may move while the frame grows. The zero span is no payload.
type span struct{ from, to int }

// NewReader returns a Reader that buffers r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, MaxLine)}
}

// Read returns the next frame. The error is io.EOF only between frames.
func (r *Reader) Read() (Frame, error) { return r.read(false) }

// ReadCommand is Read for the client's side: the frame must be a non-empty array of bulk strings.
func (r *Reader) ReadCommand() (Frame, error) { return r.read(true) }

func (r *Reader) read(command bool) (Frame, error) {
	if cap(r.raw) > keptBytes {
		r.raw, r.spans, r.elems = nil, nil, nil
	}
	r.raw, r.spans, r.elems = r.raw[:0], r.spans[:0], r.elems[:0]
	typ, payload, err := r.value(0, command)
	if errors.Is(err, io.EOF) && len(r.raw) > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return Frame{}, err
	}
	if payload != (span{}) {
		r.spans = append(r.spans, payload)
	}
	for _, s := range r.spans {
		var elem []byte
		if s != (span{}) {
			elem = r.raw[s.from:s.to:s.to]
		}
		r.elems = append(r.elems, elem)
	}
	return Frame{Type: typ, Raw: r.raw, Elems: r.elems}, nil
}

func (r *Reader) value(depth int, command bool) (byte, span, error) {
	if depth > MaxDepth {
		return 0, span{}, malformed("nested deeper than %d", MaxDepth)
	}
	for {
		typ, line, err := r.line()
		if err != nil {
			return 0, span{}, err
		}
		if command && (depth == 0 && typ != Array || depth > 0 && typ != '$') {
			return 0, span{}, malformed("a command must be an array of bulk strings")
		}
		switch typ {
		case '+', '-', ':', ',', '#', '(':
			return typ, line, nil
		case '_':
			return typ, span{}, nil
		case '$', '!', '=':
			payload, err := r.bulk(line, command)
			return typ, payload, err
		case Array, Push, '~', '%':
			return typ, span{}, r.aggregate(typ, line, depth, command)
		case '|': // attributes precede the value that they describe
			if err := r.aggregate(typ, line, depth, command); err != nil {
				return 0, span{}, err
			}
		default:
			return 0, span{}, malformed("unknown type %q", typ)
		}
	}
}

func (r *Reader) aggregate(typ byte, header span, depth int, command bool) error {
	n, err := r.length(header, MaxElems)
	if err != nil {
		return err
	}
	if command && n < 1 {
		return malformed("empty command")
	}
	if typ == '%' || typ == '|' {
		n *= 2
	}
	for range n {
		_, payload, err := r.value(depth+1, command)
		if err != nil {
			return err
		}
		if depth == 0 && typ != '|' {
			r.spans = append(r.spans, payload)
		}
	}
	return nil
}

func (r *Reader) bulk(header span, command bool) (span, error) {
	n, err := r.length(header, MaxBytes-len(r.raw)-2)
	if err == nil && n < 0 && command {
		err = malformed("null argument")
	}
	if err != nil || n < 0 {
		return span{}, err
	}
	payload := span{len(r.raw), len(r.raw) + n}
	for end := payload.to + 2; len(r.raw) < end; {
		have, step := len(r.raw), min(end-len(r.raw), MaxLine)
		r.raw = slices.Grow(r.raw, step)[:have+step]
		if _, err := io.ReadFull(r.in, r.raw[have:]); err != nil {
			return span{}, err
		}
	}
	if !bytes.HasSuffix(r.raw[payload.to:], crlf) {
		return span{}, malformed("bulk string does not end in CRLF")
	}
	return payload, nil
}

var crlf = []byte("\r\n")

// line appends a line to raw, and returns its type byte and the rest.
func (r *Reader) line() (byte, span, error) {
	line, err := r.in.ReadSlice('\n')
	from := len(r.raw)
	r.raw = append(r.raw, line...)
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return 0, span{}, malformed("line longer than %d bytes", MaxLine)
	case err != nil:
		return 0, span{}, err
	case len(r.raw) > MaxBytes:
		return 0, span{}, malformed("frame larger than %d bytes", MaxBytes)
	case len(line) < 3 || !bytes.HasSuffix(line, crlf):
		return 0, span{}, malformed("line is empty or does not end in CRLF")
	}
	return line[0], span{from + 1, len(r.raw) - 2}, nil
}

// length parses a header; -1 is RESP2's null.
func (r *Reader) length(header span, limit int) (int, error) {
	n, err := strconv.Atoi(string(r.raw[header.from:header.to]))
	if err != nil || n < -1 {
		return 0, malformed("bad length")
	}
	if n > limit {
		return 0, malformed("length %d is over the limit of %d", n, limit)
	}
	return n, nil
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// AppendCommand appends args to dst as an array of bulk strings.
func AppendCommand[S ~string | ~[]byte](dst []byte, args ...S) []byte {
	dst = fmt.Appendf(dst, "*%d\r\n", len(args))
	for _, arg := range args {
		dst = fmt.Appendf(dst, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return dst
}
