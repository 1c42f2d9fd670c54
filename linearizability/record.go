package linearizability

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A record is one object of a file: an operation, a fault or the unit. A field that it lacks is nil.
type record struct {
	Client  jsontext.Value `json:"client"`
	Kind    jsontext.Value `json:"kind"`
	Key     jsontext.Value `json:"key"`
	Value   jsontext.Value `json:"value"`
	Outcome jsontext.Value `json:"outcome"`
	Call    jsontext.Value `json:"call"`
	Commit  jsontext.Value `json:"commit"`
	Return  jsontext.Value `json:"return"`

	Fault jsontext.Value `json:"fault"`
	Start jsontext.Value `json:"start"`
	End   jsontext.Value `json:"end"`

	Unit jsontext.Value `json:"unit"`

	Others map[string]jsontext.Value `json:",embed"`
}

func parseRecord(object []byte) (r record, err error) {
	err = json.Unmarshal(object, &r, json.MatchCaseInsensitiveNames(true))
	if errors.Is(err, jsontext.ErrDuplicateName) {
		err = errors.New("a field is given twice, in two spellings")
	}
	return r, err
}

// textOf gives a string's content, nothing for null, and for other JSON a text that does not depend on its layout.
func textOf(value jsontext.Value) string {
	switch value.Kind() {
	case jsontext.KindInvalid, jsontext.KindNull:
		return ""
	case jsontext.KindString:
		text, _ := jsontext.AppendUnquote(nil, value) // it was validated
		return string(text)
	case jsontext.KindNumber:
		if !strings.ContainsAny(string(value), ".eE") {
			return string(value)
		}
		if exact, ok := parseDecimal(string(value)); ok {
			places, _ := exact.FloatPrec()
			return exact.FloatString(places)
		}
	}
	value = value.Clone()
	_ = value.Format(jsontext.ReorderRawObjects(true)) // likewise
	return string(value)
}

func keyword(value jsontext.Value) string { return strings.ToLower(strings.TrimSpace(textOf(value))) }

// op gives the operation without its client and its stamps.
func (r record) op() (Op, error) {
	op := Op{Kind: Kind(keyword(r.Kind)), Key: textOf(r.Key), Value: textOf(r.Value), Outcome: Outcome(keyword(r.Outcome))}
	if err := op.validateKeywords(); err != nil {
		return op, err
	}
	if len(op.Key)+len(op.Value) > maxText {
		return op, fmt.Errorf("key and value are longer than %d bytes", maxText)
	}
	// A field that may be left out would be, silently, if its name were misspelt.
	for _, name := range slices.Sorted(maps.Keys(r.Others)) {
		var meant string
		switch lower := strings.ToLower(name); {
		case r.Key == nil && op.Kind != Clear:
			meant = "key"
		case r.Value == nil && (op.writes() || op.Kind == Read && op.Outcome == OK):
			meant = "value"
		case r.Commit == nil && op.mayCommit() && strings.Contains(lower, "commit"):
			meant = "commit"
		case r.Return == nil && strings.Contains(lower, "return"):
			meant = "return"
		default:
			continue
		}
		return op, fmt.Errorf("there is no %q, but an unknown field %.40q; rename that, or add %q: null", meant, name, meant)
	}
	return op, nil
}

// stamps gives an operation's call, commit and return, or a fault's start and end as the first and last.
func (r record) stamps() (stamps [3]rawStamp, err error) {
	names, values := []string{"call", "commit", "return"}, []jsontext.Value{r.Call, r.Commit, r.Return}
	if r.Kind == nil {
		names, values = []string{"start", "", "end"}, []jsontext.Value{r.Start, nil, r.End}
	}
	for i, value := range values {
		if stamps[i], err = parseStamp(value); err != nil {
			return stamps, fmt.Errorf("%s: %w", names[i], err)
		}
		if i > 0 && stamps[0].positive() && stamps[i] == (rawStamp{form: number}) {
			stamps[i] = rawStamp{} // as in an Op, 0 is none
		}
	}
	if stamps[0].form == missing {
		return stamps, fmt.Errorf("%s is missing", names[0])
	}
	if r.Kind == nil {
		stamps[2] = cmp.Or(stamps[2], stamps[0])
	}
	return stamps, nil
}
