package linearizability

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// maxRecord is the longest object, and the longest comment.
const maxRecord = 1 << 20

// A splitter finds the JSON objects of a file, however they are laid out: one to a line, indented, or in an array.
type splitter struct {
	line      int // of the latest object, or of the error
	next      int // the line of the first byte that is not consumed
	afterCR   bool
	arrayLine int // where the open array began, or 0
	decoder   jsontext.Decoder
}

// A syntaxError is the file's fault, unlike an error in reading it.
type syntaxError struct{ error }

// split is a bufio.SplitFunc.
func (s *splitter) split(data []byte, atEOF bool) (advance int, object []byte, err error) {
	for object == nil && advance < len(data) {
		s.line = s.next
		rest := data[advance:]
		var n int
		if rest[0] == '{' {
			n, err = s.object(rest, atEOF)
			object = rest[:n]
		} else {
			n, err = s.filler(rest, atEOF)
		}
		if err != nil {
			return 0, nil, syntaxError{err}
		}
		if n == 0 {
			return advance, nil, nil
		}
		s.countLines(rest[:n])
		advance += n
	}
	return advance, object, nil
}

// object returns the length of the object that data starts with, or 0 if more is to come.
func (s *splitter) object(data []byte, atEOF bool) (int, error) {
	s.decoder.Reset(bytes.NewBuffer(data))
	value, err := s.decoder.ReadValue()
	syntactic, _ := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) && !atEOF:
		return 0, nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return 0, errors.New("the file ends inside this object")
	case syntactic != nil && syntactic.JSONPointer != "":
		return 0, fmt.Errorf("not JSON, at or after the field %.40q: %w", syntactic.JSONPointer.LastToken(), syntactic.Err)
	case syntactic != nil:
		return 0, fmt.Errorf("not JSON: %w", syntactic.Err)
	}
	return len(value), err
}

// filler returns the length of what may stand between objects, or 0 if more is to come.
func (s *splitter) filler(data []byte, atEOF bool) (int, error) {
	switch first, size := utf8.DecodeRune(data); {
	case bytes.ContainsRune([]byte(" \t\r\n,\uFEFF"), first):
		return size, nil
	case first == '[' && s.arrayLine == 0:
		s.arrayLine = s.line
		return size, nil
	case first == ']' && s.arrayLine != 0:
		s.arrayLine = 0
		return size, nil
	}
	end := bytes.IndexAny(data, "\r\n")
	if end < 0 && !atEOF && len(data) < maxRecord {
		return 0, nil
	}
	if end < 0 {
		end = len(data)
	}
	for _, comment := range []string{"//", "#", "```"} {
		if bytes.HasPrefix(data, []byte(comment)) && end < maxRecord {
			return end, nil
		}
	}
	return 0, fmt.Errorf("want a JSON object, one for each operation, but found %.40q", data[:end])
}

func (s *splitter) countLines(consumed []byte) {
	for _, b := range consumed {
		if b == '\r' || b == '\n' && !s.afterCR {
			s.next++
		}
		s.afterCR = b == '\r'
	}
}

// eachObject calls add with each object of r and its line.
func eachObject(r io.Reader, add func(object []byte, line int) error) error {
	s := splitter{next: 1}
	objects := bufio.NewScanner(r)
	objects.Buffer(make([]byte, 64<<10), maxRecord)
	objects.Split(s.split)
	for objects.Scan() {
		if err := add(objects.Bytes(), s.line); err != nil {
			return lineError(s.line, err)
		}
	}
	err := objects.Err()
	syntax, isSyntax := errors.AsType[syntaxError](err)
	switch {
	case isSyntax:
		return lineError(s.line, syntax.error)
	case errors.Is(err, bufio.ErrTooLong):
		return lineError(s.line, fmt.Errorf("an object is longer than %d bytes", maxRecord))
	case err != nil:
		return fmt.Errorf("linearizability: reading the history: %w", err)
	case s.arrayLine != 0:
		return lineError(s.arrayLine, errors.New("the file ends inside this array"))
	}
	return nil
}

func lineError(line int, err error) error {
	return fmt.Errorf("%w: line %d: %w", ErrInvalid, line, err)
}
