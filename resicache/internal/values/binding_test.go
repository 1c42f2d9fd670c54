package values

import (
	"errors"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestErrorsHideData(t *testing.T) {
	const secret = "s3cret"
	cause := errors.New(secret)
	failing := bind(t, custom[string]{"c",
		func(string) ([]byte, error) { return []byte(secret), cause },
		func([]byte) (string, error) { return secret, cause }})
	panicking := bind(t, custom[string]{"c",
		func(s string) ([]byte, error) { panic(s) },
		func(b []byte) (string, error) { panic(string(b)) }})
	errs := map[string]error{
		"custom encode": second(failing.Encode(secret)),
		"custom decode": second(failing.Decode(secret)),
		"encode panic":  second(panicking.Encode(secret)),
		"decode panic":  second(panicking.Decode(secret)),
		"map key":       second(bind(t, JSON[map[string]string]()).Encode(map[string]string{secret: "\xff" + secret})),
		"cbor time":     second(bind(t, CBOR[time.Time]()).Decode("\x66" + secret)),
		"json time":     second(bind(t, JSON[time.Time]()).Decode(`"` + secret + `"`)),
		"type id":       second(bind(t, figures()).Decode("\x82\x66" + secret + "\xf6")),
	}
	for name, err := range errs {
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if v, err := failing.Decode(""); v != "" || !errors.Is(err, cause) {
		t.Errorf("got %q, %v; want no value and an error that unwraps", v, err)
	}
}

func second[T any](_ T, err error) error { return err }

func TestMalformedPayloads(t *testing.T) {
	b := bind[shop](t, nil)
	good := encode(t, b, aShop)
	bad := []string{good + "\x00", "\xa1\x61?\x00", "\xa1\x62ID\x00", "\xa1\x62id\x60", "\xbf\xff", "\xa1\x66images\x9a\x7f\xff\xff\xff"}
	for n := range len(good) {
		bad = append(bad, good[:n])
	}
	for _, payload := range bad {
		if v, err := b.Decode(payload); err == nil || dump(v) != dump(shop{}) {
			t.Errorf("%q: got %v, %v", payload, v, err)
		}
	}
	for _, payload := range []string{"", "\x78", "\x62a", "\x61ab", "\x01", "\x7f\xff", "\x7c"} {
		if v, err := bind[string](t, nil).Decode(payload); err == nil {
			t.Errorf("%q: got the string %q", payload, v)
		}
	}
}

func TestPayloadIsNeverChanged(t *testing.T) {
	keepsInput := custom[[]byte]{"c", func(b []byte) ([]byte, error) { return b, nil }, func(b []byte) ([]byte, error) { return b, nil }}
	unchanged(t, keepsInput, []byte("abc"), func(b []byte) { clear(b) })
	unchanged(t, CBOR[[]byte](), []byte("abc"), func(b []byte) { clear(b) })
	unchanged(t, CBOR[[]greedy](), []greedy{{[]byte("abc")}}, func(g []greedy) { clear(g[0].B) })
	unchanged(t, OneOf([]any{greedy{}}), any(greedy{[]byte("abc")}), func(g any) { clear(g.(greedy).B) })
}

func unchanged[V any](t *testing.T, c Codec[V], v V, scribble func(V)) {
	b := bind(t, c)
	payload := encode(t, b, v)
	before := strings.Clone(payload)
	back, err := b.Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	if scribble(back); payload != before {
		t.Errorf("%T: the payload went from %q to %q", v, before, payload)
	}
}

func TestCodecNeedsAName(t *testing.T) {
	if _, err := Bind(custom[int]{}); err == nil {
		t.Error("accepted")
	}
}

func TestOneOf(t *testing.T) {
	for _, v := range []figure{nil, circle{1}, &circle{2}, (*circle)(nil), &polygon{[][2]int{}}, &polygon{[][2]int{{1, 2}}}} {
		meets(t, figures(), v, kept)
		b := bind(t, figures())
		if clone := b.Clone(v); dump(clone) != dump(v) || shared(clone, v) {
			t.Errorf("%s was cloned to %s, or shares memory", dump(v), dump(clone))
		}
	}
	meets[any](t, OneOf([]any{1, int64(1), "", []string{}}), int64(7), kept)
	meets[figure](t, OneOf([]figure{circle{}}), &circle{}, "encode *values.circle is not listed")
	meets(t, OneOf([]figure{}), nil, "bind needs an interface type and a sample")
	meets(t, OneOf([]circle{{}}), circle{}, "bind needs an interface type")
	meets(t, OneOf([]figure{nil}), nil, "bind nil sample")
	meets(t, OneOf([]any{struct{ n int }{}}), nil, "bind .n is unexported")
	outer := circle{}
	type circle struct{}
	meets(t, OneOf([]any{outer, circle{}}), nil, "bind two types named")
}

// tripwire counts the values that are decoded.
type tripwire struct{}

var tripped int

func (tripwire) MarshalBinary() ([]byte, error) { return nil, nil }
func (*tripwire) UnmarshalBinary([]byte) error  { tripped++; return nil }

func TestOneOfMakesNoUnlistedValue(t *testing.T) {
	payload := encode(t, bind(t, OneOf([]any{tripwire{}, 0})), any(tripwire{}))
	before := tripped
	v, err := bind(t, OneOf([]any{0})).Decode(payload)
	if v != nil || err == nil || !strings.Contains(err.Error(), "not listed") || tripped != before {
		t.Errorf("got %v, %v, and %d values made", v, err, tripped-before)
	}
	for _, payload := range []string{"\xf6", "\x80", "\x82\x60\x01", "\x82\x64:int\x60"} {
		if v, err := bind(t, OneOf([]any{0})).Decode(payload); err == nil {
			t.Errorf("%q: got %v", payload, v)
		}
	}
}

func TestFlatAndClone(t *testing.T) {
	type row struct {
		N  [2]float64
		S  string
		At time.Time
		IP netip.Prefix
	}
	type hidden struct{ _ []int }
	copies(t, CBOR[row](), true, true)
	copies(t, CBOR[*row](), false, true)
	copies(t, CBOR[[1][]int](), false, true)
	copies(t, CBOR[big.Int](), false, true)
	copies(t, CBOR[everything](), false, true)
	copies(t, CBOR[[]decimal](), false, false)
	copies(t, OneOf([]any{0, decimal{}}), false, false)
	copies(t, custom[struct{ n int }]{name: "c"}, true, true)
	copies(t, custom[shop]{name: "c"}, false, true)
	copies(t, custom[hidden]{name: "c"}, false, false)
	copies(t, custom[tree]{name: "c"}, false, false) // It may decode a cycle.
	copies(t, custom[any]{name: "c"}, false, false)
	copies(t, custom[map[*int]int]{name: "c"}, false, false)
	copies(t, custom[chan int]{name: "c"}, false, false)
}

func copies[V any](t *testing.T, c Codec[V], flat, clones bool) {
	t.Helper()
	if b := bind(t, c); b.Flat != flat || (b.Clone != nil) != clones {
		t.Errorf("%T: flat %t, clones %t", b, b.Flat, b.Clone != nil)
	}
}
