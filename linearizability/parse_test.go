package linearizability

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const goodLine = `{"client":1,"kind":"read","key":"k","outcome":"ok","call":1,"return":2}`

func saved(t testing.TB, h History) string {
	t.Helper()
	var b strings.Builder
	if err := h.Save(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestSaveAndLoad(t *testing.T) {
	h := workload{ops: 500, clients: 8, keys: 3, aside: true, writes: 0.4, clears: 0.05, deletes: 0.2, unknown: 0.3}.run(1)
	h.Ops = append(h.Ops,
		Op{Client: -5, Kind: Write, Key: "é\r\n\"<", Value: "\u2028", Outcome: Unknown, Call: maxStamp},
		Op{Kind: Write, Value: strings.Repeat("\x00", maxText), Outcome: Unknown, Call: 1})
	h.Faults = []Fault{{"kill", 3, 9}}
	h.Unit = time.Microsecond
	text := saved(t, h)
	for name, variant := range map[string]string{
		"as saved":         text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":              "\uFEFF" + text,
		"blank lines":      "\n" + strings.ReplaceAll(text, "\n", "\n \t\n"),
		"no final newline": strings.TrimSpace(text),
	} {
		if got, err := Load(strings.NewReader(variant)); err != nil || !reflect.DeepEqual(got, h) {
			t.Errorf("%s: a different history, or %v", name, err)
		}
	}
}

func TestOrdinarySpellingsGiveTheSameHistory(t *testing.T) {
	const lines = `{"client":1,"kind":"update","key":"7","value":"12","outcome":"ok","call":1,"commit":2,"return":30}
{"client":2,"kind":"read","key":"7","outcome":"ok","call":40,"return":50}`
	want, err := Load(strings.NewReader(lines))
	if err != nil || len(want.Ops) != 2 {
		t.Fatal(want, err)
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(lines) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	for name, text := range map[string]string{
		"UTF-16":           utf16,
		"CR":               edit("\n", "\r"),
		"files joined":     edit("\n", "\uFEFF"),
		"array":            "[" + edit("\n", ",") + "]",
		"indented":         edit(",", ",\n  "),
		"trailing commas":  edit("\n", ",\n") + ",",
		"comments":         "// exported\n# today\n" + lines,
		"code fence":       "```jsonl\n" + lines + "\n```",
		"letter case":      edit(`"kind":"read"`, `"Kind":" READ "`, `"ok"`, `"OK"`),
		"numbers":          edit(`"7"`, `7`, `"12"`, `12.0`, `:30`, `:3e1`, `:40`, `:40.0`),
		"numbers as text":  edit(`:30`, `:"30"`, `"client":2`, `"client":"2"`),
		"nulls":            edit(`"call":40`, `"value":null,"commit":null,"fault":null,"call":40`),
		"zero for nothing": edit(`"call":40`, `"value":"","commit":0,"call":40`),
		"other fields":     edit(`"call":1`, `"trace":{"id":[1]},"call":1`),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := Load(r); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
}

func TestTheManualsExampleLoads(t *testing.T) {
	manual, err := os.ReadFile("../docs/histories.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	if h, err := Load(strings.NewReader(example)); err != nil || len(h.Ops) != 2 || len(h.Faults) != 1 || h.Unit != time.Millisecond {
		t.Errorf("got %+v, %v", h, err)
	}
}

func TestStampsKeepTheirOrderAndTheirDistance(t *testing.T) {
	for _, c := range []struct {
		call, end  string
		unit, want time.Duration
	}{
		{"0", "14", time.Millisecond, 14 * time.Millisecond},
		{"-1.5", "0", time.Second, 1500 * time.Millisecond},
		{"1799436600.1234567", "1799436600.1234568", time.Second, 100},
		{"1799436600123.25", "1799436600124", time.Millisecond, 750 * time.Microsecond},
		{"1799436600123456789", "1799436600123456790", time.Nanosecond, 1},
		{"9000000000000000000", "9000000000000000001", time.Nanosecond, 1},
		{`"2027-01-08T19:30:00.990Z"`, `"2027-01-08 20:30:01.004+01:00"`, 0, 14 * time.Millisecond},
	} {
		file, err := Parse(strings.NewReader(`{"kind":"read","outcome":"ok","call":`+c.call+`,"return":`+c.end+`}`), c.unit)
		if err != nil || time.Duration(file.Ops[0].Return-file.Ops[0].Call)*file.Unit != c.want {
			t.Errorf("%s to %s: got %+v, %v, want %v", c.call, c.end, file, err, c.want)
		}
	}
}

func TestParseKeepsLinesNamesAndStructuredValues(t *testing.T) {
	file, err := Parse(strings.NewReader("\r\n"+`{"client":"web-1","kind":"write","value":{"b": 9007199254740993, "a": "\u0041"},"outcome":"ok","call":1,"return":2}
		{"client":"web-2","kind":"read","key":null,"value":false,"outcome":"ok","call":3,"return":4,"host":"a"}`), 0)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(file.Lines, file.Clients[file.Ops[0].Client], file.Clients[file.Ops[1].Client], file.Ignored, file.Ops[0].Value, file.Ops[1].Value)
	if want := `[2 3] web-1 web-2 [host] {"a":"A","b":9007199254740993} false` + "\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLoadNamesTheBadLine(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(goodLine, from, to, 1) }
	write := edit(`"read"`, `"write","value":1`)
	for _, c := range []struct{ line, cause string }{
		{goodLine[:30], "not JSON"},
		{"client,kind", `want a JSON object, one for each operation, but found "client,kind"`},
		{"null", "want a JSON object"},
		{"{}", `no "kind"`},
		{"[" + goodLine, "ends inside this array"},
		{goodLine + "]", "want a JSON object"},
		{edit(`"key"`, `"kee"`), `no "key", but an unknown field "kee"`},
		{edit(`"k"`, `"k","result":"a"`), `no "value", but an unknown field "result"`},
		{edit(`"read"`, `"update","value":1,"committed_at":1`), `no "commit"`},
		{edit(`"key":"k",`, ``), "no key, though line 1 has one"},
		{edit(`"k"`, `"k","key":"l"`), "duplicate"},
		{edit(`"k"`, `"k","Key":"l"`), "twice"},
		{edit(`"k"`, "\"\xff\""), "UTF-8"},
		{edit(`"read"`, `"get"`), `kind must be read, write, update, invalidate or clear, not "get"`},
		{edit(`"read"`, `"clear"`), "no key"},
		{edit(`"ok"`, `null`), "outcome must be"},
		{edit(`"call":1`, `"call":NaN`), `field "call"`},
		{edit(`"call":1`, `"call":"1,5"`), `call: "1,5" is neither`},
		{edit(`"call":1`, `"call":"2027-01-08T19:30:00"`), "with its zone"},
		{edit(`"call":1`, `"call":"2027-01-08T19:30:00Z"`), "use one kind"},
		{edit(`"call":1`, `"call":null`), "call is missing"},
		{edit(`"call":1`, `"call":3`), "before call"},
		{edit(`,"return":2`, ``), "return is missing"},
		{edit(`"return":2`, `"return":9223372036854775807`), "too wide"},
		{edit(`"return":2`, `"return":1e30`), "too large"},
		{edit(`"read"`, `"update","commit":5`), "commit is outside"},
		{edit(`"read"`, `"read","commit":1`), "only a write"},
		{edit(`"read"`, `"read","fault":"kill"`), "both"},
		{write + write, "line 3 writes the same value"},
		{`{"fault":"kill","start":2,"end":1}`, "a fault needs"},
		{`{"unit":"days"}`, "none of ns"},
		{`{"unit":"s"} {"unit":"ms"}`, "an earlier line gave 1s"},
		{edit(`"k"`, `"`+strings.Repeat("x", maxRecord)+`"`), "longer than"},
	} {
		_, err := Load(strings.NewReader(goodLine + "\r\n\n" + c.line + "\n" + goodLine))
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.80s: got %v, want line 3 and %q", c.line, err, c.cause)
		}
	}
	if _, err := Load(strings.NewReader(goodLine[:30])); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "line 1: the file ends") {
		t.Errorf("a file that was cut short: %v", err)
	}
}

func TestInputAndOutputErrorsComeThrough(t *testing.T) {
	if _, err := Load(io.MultiReader(strings.NewReader(goodLine[:30]), iotest.ErrReader(io.ErrClosedPipe))); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Load: %v", err)
	}
	r, w := io.Pipe()
	r.Close()
	if err := play("read").Save(w); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Save: %v", err)
	}
}

func TestSaveRefusesWhatWouldNotLoadBack(t *testing.T) {
	for _, h := range []History{play("write:\xff"), play("write:" + strings.Repeat("x", maxText)), {Dropped: 1}} {
		if err := h.Save(io.Discard); !errors.Is(err, ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

// Whatever loads must survive saving, checking and drawing.
func FuzzLoad(f *testing.F) {
	f.Add([]byte("\uFEFF" + goodLine + "\r\n\n" + `{"fault":"kill","start":1,"end":2}`))
	f.Add([]byte("// note\n" + `[{"unit":"ms"}, {"client":"a","Kind":"write","value":{"a":1},"outcome":"ok","call":-0.5,"return":"1e3","x":0}]`))
	f.Add([]byte(`{"kind":"clear","outcome":"ok","call":"2027-01-08T19:30:00Z","return":"2027-01-08 19:30:00.5+00:00"}`))
	for _, s := range stories {
		f.Add([]byte(saved(f, play(s.script))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := Load(bytes.NewReader(data[:min(len(data), maxText/4)]))
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		if again, err := Load(strings.NewReader(saved(t, h))); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("%+v came back as %+v, %v", h, again, err)
		}
		for _, promise := range promises {
			result, _ := Check(h, promise, Options{Timeout: time.Second})
			for _, v := range result.Violations {
				if err := v.WriteHTML(io.Discard); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
