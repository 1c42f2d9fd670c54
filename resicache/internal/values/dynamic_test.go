package values

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// document has an any in each sort of place.
type document struct {
	*Extra
	Value   any              `json:"value,omitempty"`
	Columns map[string]any   `cbor:"-1,keyasint"`
	Rows    []map[int][2]any `json:",omitempty"`
	Next    *document
	Pair    struct {
		_    struct{} `cbor:",toarray"`
		A, B any
	}
}

var aDocument = document{
	Extra: &Extra{"note"}, Value: []any{1.5, true, nil, json.Number("1.50"), json.RawMessage(" [ ] ")},
	Columns: map[string]any{"n": 7, "inner": map[string]any{"$int": "a key, not a label"}},
	Rows:    []map[int][2]any{{1: {moment, []string{"a"}}}}, Next: &document{Value: uint8(0)},
}

func TestAnyKeepsEachListedType(t *testing.T) {
	keeps(t, "document", aDocument)
	keeps[any](t, "nil", nil)
	keeps(t, "keys like labels", []any{map[string]any{"$int": 7.0}, map[string]any{"$ref": 1, "$[]any": nil}, map[string]any{"$ref": "#"}})
	meets[any](t, OneOf([]any{document{}}), aDocument, kept)
	for name, listed := range dynamicTypes() {
		if listed == rawType || listed == numberType { // JSON has no text for their zero values.
			meets(t, CBOR[any](), reflect.Zero(listed).Interface(), kept)
		} else {
			keeps(t, name, reflect.Zero(listed).Interface())
		}
	}
}

func TestAnyRefusesWhatWouldChange(t *testing.T) {
	refuses(t, "struct", []any{circle{}}, "encode an any holds a values.circle")
	refuses(t, "named", map[string]any{"a": level(1)}, "encode an any holds a values.level")
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	refuses(t, "cycle", cycle, "encode in a cycle")

	var deep any
	for range maxDepth {
		deep = []any{deep}
	}
	keeps(t, "at the limit", deep)
	refuses[any](t, "over the limit", []any{deep}, "encode levels deep")
}

func TestMalformedAny(t *testing.T) {
	for _, c := range []struct {
		codec    Codec[any]
		payloads []string
	}{
		{CBOR[any](), []string{
			"", "\x81", "\xf6\xf6", "\x41a", "\xa1\x01\x01", "\xd8\x1c\x82\x63int\x07", "\xd8\x1b\x81\x63int", "\xd8\x1b\x82\x63any\x07",
			"\xd8\x1b\x82\x63int\x60", "\x9a\x7f\xff\xff\xff", strings.Repeat("\x81", 1<<20) + "\x80",
		}},
		{JSON[any](), []string{"", "[", "1 1", "1e999", `{"$int":1.5}`, `{"$int":1,"a":2}`, strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20)}},
	} {
		b := bind(t, c.codec)
		for _, payload := range c.payloads {
			if v, err := b.Decode(payload); err == nil || strings.Contains(err.Error(), "panicked") {
				t.Errorf("%.20q: got %v, %v", payload, v, err)
			}
		}
	}
}

func TestAnyRoundTripAndClone(t *testing.T) {
	for _, c := range []Codec[document]{CBOR[document](), JSON[document]()} {
		b := bind(t, c)
		t.Run(c.Name(), rapid.MakeCheck(func(t *rapid.T) {
			var v document
			fill(t, reflect.ValueOf(&v).Elem(), 0, c.Name() == "cbor")
			data, err := b.Encode(v)
			if err != nil {
				t.Fatal(err)
			}
			back, err := b.Decode(string(data))
			if err != nil || dump(back) != dump(v) {
				t.Fatalf("decoded %s, %v\nwant    %s", dump(back), err, dump(v))
			}
			if clone := b.Clone(back); dump(clone) != dump(v) || shared(clone, back) {
				t.Fatalf("the clone differs or shares memory: %s", dump(clone))
			}
			copiesAndFits(t, b, v, len(data))
		}))
	}
}
