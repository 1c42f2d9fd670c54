package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var frames = []struct{ raw, want string }{
	{"+OK\r\n", `+ "OK"`},
	{"-ERR no\r\n", `- "ERR no"`},
	{":-3\r\n", `: "-3"`},
	{",1.5\r\n", `, "1.5"`},
	{"#t\r\n", `# "t"`},
	{"(12\r\n", `( "12"`},
	{"_\r\n", `_`},
	{"$-1\r\n", `$`},
	{"$0\r\n\r\n", `$ ""`},
	{"$4\r\na\r\nb\r\n", `$ "a\r\nb"`},
	{"!2\r\nNO\r\n", `! "NO"`},
	{"=5\r\ntxt:a\r\n", `= "txt:a"`},
	{"*-1\r\n", `*`},
	{"*0\r\n", `*`},
	{"*4\r\n$1\r\na\r\n$-1\r\n*1\r\n:1\r\n$0\r\n\r\n", `* "a" nil nil ""`},
	{"%1\r\n+k\r\n:1\r\n", `% "k" "1"`},
	{"~1\r\n+a\r\n", `~ "a"`},
	{">2\r\n+message\r\n_\r\n", `> "message" nil`},
	{"|1\r\n+ttl\r\n:3\r\n*1\r\n|1\r\n+a\r\n+b\r\n:7\r\n", `* "7"`},
}

func show(f Frame) string {
	text := string(f.Type)
	for _, elem := range f.Elems {
		if elem == nil {
			text += " nil"
		} else {
			text += fmt.Sprintf(" %q", elem)
		}
	}
	return text
}

func TestEveryType(t *testing.T) {
	var stream strings.Builder
	for _, f := range frames {
		stream.WriteString(f.raw)
	}
	r := NewReader(iotest.OneByteReader(strings.NewReader(stream.String())))
	for _, f := range frames {
		if got, err := r.Read(); err != nil || string(got.Raw) != f.raw || show(got) != f.want {
			t.Fatalf("%q: got %s, %v; want %s", f.raw, show(got), err, f.want)
		}
		for cut := 1; cut < len(f.raw); cut++ {
			if _, err := NewReader(strings.NewReader(f.raw[:cut])).Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q: got %v", f.raw[:cut], err)
			}
		}
	}
	if _, err := r.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
}

func TestMalformedAndOversized(t *testing.T) {
	for _, raw := range []string{
		"\r\n", "+OK\n", "?\r\n", "$x\r\n", "$?\r\n", "$-2\r\n", "*\r\n", "$1\r\nabc", "*99999999999999999999\r\n",
		fmt.Sprintf("$%d\r\n", MaxBytes), fmt.Sprintf("*%d\r\n", MaxElems+1),
		strings.Repeat("*1\r\n", MaxDepth+1), strings.Repeat("|1\r\n", MaxDepth+1), "+" + strings.Repeat("x", MaxLine),
		"*9999\r\n" + strings.Repeat("+"+strings.Repeat("x", MaxLine-3)+"\r\n", MaxBytes/MaxLine),
	} {
		if _, err := NewReader(strings.NewReader(raw)).Read(); !errors.Is(err, ErrProtocol) {
			t.Errorf("%.40q: got %v", raw, err)
		}
	}
	for _, raw := range []string{"PING\r\n", "$1\r\na\r\n", "*0\r\n", "*-1\r\n", "*1\r\n:1\r\n", "*1\r\n$-1\r\n", "*1\r\n*0\r\n"} {
		if _, err := NewReader(strings.NewReader(raw)).ReadCommand(); !errors.Is(err, ErrProtocol) {
			t.Errorf("command %q: got %v", raw, err)
		}
	}
}

func TestAClaimedLengthCostsNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := NewReader(strings.NewReader("*1000000\r\n$60000000\r\nx")).Read()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || used > 1<<20 {
		t.Errorf("used %d bytes, and got %v", used, err)
	}
}

func TestALargeFrameIsNotKept(t *testing.T) {
	large := strings.Repeat("x", 2*keptBytes)
	r := NewReader(bytes.NewReader(AppendCommand(AppendCommand(nil, "SET", "k", large), "PING")))
	if f, err := r.ReadCommand(); err != nil || string(f.Elems[2]) != large {
		t.Fatal("the large frame changed", err)
	}
	if f, err := r.ReadCommand(); err != nil || cap(f.Raw) > keptBytes {
		t.Errorf("kept %d bytes, %v", cap(f.Raw), err)
	}
}

// Frames must tile the input however it is split, and any bytes must survive as a command.
func FuzzReader(f *testing.F) {
	for _, frame := range frames {
		f.Add([]byte(frame.raw + "*1\r\n$4\r\nPING\r\n"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, bytewise := NewReader(bytes.NewReader(data)), NewReader(iotest.OneByteReader(bytes.NewReader(data)))
		for rest := data; ; {
			a, errA := whole.Read()
			b, errB := bytewise.Read()
			if !reflect.DeepEqual(a, b) || fmt.Sprint(errA) != fmt.Sprint(errB) || !bytes.HasPrefix(rest, a.Raw) {
				t.Fatalf("at %q: %q, %v or %q, %v", rest, a.Raw, errA, b.Raw, errB)
			}
			if errors.Is(errA, io.EOF) != (len(rest) == 0) {
				t.Fatalf("%v with %q left", errA, rest)
			}
			if rest = rest[len(a.Raw):]; errA != nil {
				break
			}
		}
		if got, err := NewReader(bytes.NewReader(data)).ReadCommand(); err == nil && len(got.Elems) == 0 {
			t.Fatal("a command without a name")
		}
		got, err := NewReader(bytes.NewReader(AppendCommand(nil, []byte("ECHO"), data))).ReadCommand()
		if err != nil || len(got.Elems) != 2 || !bytes.Equal(got.Elems[1], data) {
			t.Fatalf("came back as %q, %v", got.Elems, err)
		}
	})
}
