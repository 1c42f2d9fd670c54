package blackbox

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A field names a part of a JSON answer: names and indexes joined by dots, as in "data.items.0.id". "." is the whole answer.
type field string

func (f field) find(body []byte) (jsontext.Value, error) {
	var value jsontext.Value
	if json.Unmarshal(body, &value) != nil {
		return nil, errors.New("the answer is not JSON")
	}
	for step := range strings.FieldsFuncSeq(string(f), func(r rune) bool { return r == '.' }) {
		var members map[string]jsontext.Value
		if json.Unmarshal(value, &members) != nil {
			members = map[string]jsontext.Value{}
			for i, element := range elementsOf(value) {
				members[strconv.Itoa(i)] = element
			}
		}
		if value = members[step]; value == nil {
			return nil, fmt.Errorf("the answer has no field %q", f)
		}
	}
	return value, nil
}

// elementsOf returns nil for anything but an array.
func elementsOf(value jsontext.Value) (elements []jsontext.Value) {
	_ = json.Unmarshal(value, &elements)
	return elements
}

// text returns a string, or a number as it was written.
func (f field) text(body []byte) (string, error) {
	value, err := f.find(body)
	if err != nil {
		return "", err
	}
	return f.textOf(value)
}

func (f field) textOf(value jsontext.Value) (text string, err error) {
	switch value.Kind() {
	case jsontext.KindNumber:
		return string(value), nil
	case jsontext.KindString:
		err = json.Unmarshal(value, &text)
		return text, err
	}
	return "", fmt.Errorf("the field %q is neither a string nor a number", f)
}

// count returns a whole number, or the length of an array.
func (f field) count(body []byte) (int, error) {
	value, err := f.find(body)
	if err != nil {
		return 0, err
	}
	if value.Kind() == jsontext.KindBeginArray {
		return len(elementsOf(value)), nil
	}
	text, _ := f.textOf(value) // with no text, the error below says more
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("the field %q is neither a whole number nor an array", f)
	}
	return n, nil
}
