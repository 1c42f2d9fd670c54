package linearizability

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

const maxText = maxRecord / 8 // JSON may spell a byte in six, and the line must still load

// Save writes h as JSON Lines: an object for its Unit if it has one, for each Op, and for each Fault.
// A key and its value must be UTF-8, and at most 128 KiB together.
func (h History) Save(w io.Writer) error {
	if err := h.validate(); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	if h.Unit > 0 {
		if err := encoder.Encode(map[string]string{"unit": h.Unit.String()}); err != nil {
			return err
		}
	}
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
