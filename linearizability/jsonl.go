package linearizability

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	maxLine = 1 << 20
	maxText = maxLine / 8 // JSON may spell a byte in six, and the line must still load
)

// Save writes h as JSON Lines: an object for each Op, then one for each Fault.
// A key and its value must be UTF-8, and at most 128 KiB together.
func (h History) Save(w io.Writer) error {
	if err := h.validate(); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	for i, op := range h.Ops {
		// JSON would replace bad bytes, and two values could become one.
		if !utf8.ValidString(op.Key) || !utf8.ValidString(op.Value) || len(op.Key)+len(op.Value) > maxText {
			return fmt.Errorf("%w: Ops[%d]: key and value must be UTF-8, and at most %d bytes", ErrInvalid, i, maxText)
		}
		if err := encoder.Encode(op); err != nil {
			return err
		}
	}
	for i, fault := range h.Faults {
		if len(fault.Name) > maxText {
			return fmt.Errorf("%w: Faults[%d]: name is longer than %d bytes", ErrInvalid, i, maxText)
		}
		if err := encoder.Encode(fault); err != nil {
			return err
		}
	}
	return out.Flush()
}

// Load reads what Save wrote. It accepts CRLF, a byte order mark and blank lines.
// Bad input gives an [ErrInvalid] that names the line. A line may be 1 MiB long.
func Load(r io.Reader) (History, error) {
	var h History
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		if err := h.add(line); err != nil && lines.Err() == nil { // a failed read also cuts a line short
			return History{}, fmt.Errorf("%w: line %d: %w", ErrInvalid, number, err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return History{}, fmt.Errorf("%w: line %d: longer than %d bytes", ErrInvalid, number, maxLine)
	} else if err != nil {
		return History{}, fmt.Errorf("linearizability: reading the history: %w", err)
	}
	return h, nil
}

func (h *History) add(line []byte) error {
	if !utf8.Valid(line) {
		return errors.New("not UTF-8")
	}
	var record struct {
		Op
		Fault
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields() // a misspelt "value" would read as absent
	if err := decoder.Decode(&record); err != nil {
		return err
	}
	switch {
	case decoder.InputOffset() != int64(len(line)):
		return errors.New("text after the object")
	case len(h.Ops) == MaxOps && record.Fault == Fault{}:
		return fmt.Errorf("more than %d operations", MaxOps)
	case record.Fault == Fault{}:
		h.Ops = append(h.Ops, record.Op)
		return record.Op.validate()
	case record.Op != Op{}:
		return errors.New("both an operation and a fault")
	case len(h.Faults) < MaxFaults:
		h.Faults = append(h.Faults, record.Fault)
	}
	return record.Fault.validate()
}
