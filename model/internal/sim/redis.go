// Package sim runs real stores inside a testing/synctest bubble, on a network
// whose every request, reply and message is in the test's hands. It knows the
// wire protocol and the stored format, and nothing of the cache's internals.
package sim

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/resicache/resicache-go/internal/resp"
)

// Redis runs one command at a time. It outlives bubbles.
type Redis interface {
	// Do returns the reply as RESP, and hands publish what the command
	// published. publish returns the number of listeners.
	Do(publish func(channel, message string) int, args ...string) []byte
}

// Reply is a decoded reply: one text for a scalar, none for a null, and one for
// each element of an array.
type Reply struct {
	Failed bool
	Texts  []string
	Raw    []byte
}

// decoder keeps the reader's buffers between replies.
type decoder struct {
	source bytes.Reader
	reader *resp.Reader
}

func (d *decoder) reset(raw []byte) *resp.Reader {
	if d.source.Reset(raw); d.reader == nil {
		d.reader = resp.NewReader(&d.source)
	}
	return d.reader
}

func (d *decoder) frame(raw []byte) resp.Frame { return must(d.reset(raw).Read()) }

func (d *decoder) reply(raw []byte) Reply {
	frame := d.frame(raw)
	return Reply{Failed: frame.Type == '-', Texts: texts(frame), Raw: raw}
}

func texts(frame resp.Frame) []string {
	all := make([]string, len(frame.Elems))
	for i, element := range frame.Elems {
		all[i] = string(element)
	}
	return all
}

// Bulk returns a string as RESP.
func Bulk(text string) []byte { return []byte("$" + strconv.Itoa(len(text)) + "\r\n" + text + "\r\n") }

// Failure returns an error as RESP.
func Failure(text string) []byte { return []byte("-" + text + "\r\n") }

// must is for errors that only a broken harness can have.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("sim: %w", err))
	}
	return value
}
