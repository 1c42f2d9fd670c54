package linearizability

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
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
		Op{Kind: Write, Key: "é\r\n\"<", Value: "\u2028", Outcome: Unknown, Call: maxStamp},
		Op{Kind: Write, Value: strings.Repeat("\x00", maxText), Outcome: Unknown, Call: 1})
	h.Faults = []Fault{{"kill", 3, 9}}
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

func TestLoadNamesTheBadLine(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(goodLine, from, to, 1) }
	for _, c := range []struct{ line, cause string }{
		{goodLine[:30], "EOF"},
		{"client,kind", "invalid character"},
		{"null", "kind must be"},
		{"[]", "array"},
		{goodLine + goodLine, "text after"},
		{edit(`"key"`, `"kee"`), "kee"},
		{edit(`"k"`, "\"\xff\""), "UTF-8"},
		{edit(`"read"`, `"get"`), "kind must be"},
		{edit(`"read"`, `"clear"`), "no key"},
		{edit(`"ok"`, `"fine"`), "outcome must be"},
		{edit(`"call":1`, `"call":"1"`), "call"},
		{edit(`"call":1`, `"call":0`), "call must be"},
		{edit(`"call":1`, `"call":3`), "before call"},
		{edit(`,"return":2`, ``), "return is missing"},
		{edit(`"return":2`, `"return":9223372036854775807`), "stamps must be"},
		{edit(`"read"`, `"update","commit":5`), "commit is outside"},
		{edit(`"read"`, `"read","commit":1`), "only a write"},
		{edit(`"read"`, `"read","fault":"kill"`), "both"},
		{`{"fault":"kill","start":2,"end":1}`, "a fault needs"},
		{strings.Repeat("x", maxLine+1), "longer than"},
	} {
		_, err := Load(strings.NewReader(goodLine + "\n\n" + c.line + "\n" + goodLine))
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.80s: got %v, want line 3 and %q", c.line, err, c.cause)
		}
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
