package values

import (
	"database/sql"
	"encoding/json"
	"log/slog"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// A fate is kept, or the start of the error and a part of its text.
const kept = ""

// try checks the fate of v under CBOR and under JSON.
func try[V any](t *testing.T, name string, v V, underCBOR, underJSON string) {
	t.Run(name+"/cbor", func(t *testing.T) { meets(t, CBOR[V](), v, underCBOR) })
	t.Run(name+"/json", func(t *testing.T) { meets(t, JSON[V](), v, underJSON) })
}

func keeps[V any](t *testing.T, name string, v V) { try(t, name, v, kept, kept) }

func refuses[V any](t *testing.T, name string, v V, fate string) { try(t, name, v, fate, fate) }

func meets[V any](t *testing.T, c Codec[V], v V, fate string) {
	stage, text, _ := strings.Cut(fate, " ")
	expect := func(at string, err error) bool {
		if stage != at && err != nil || stage == at && (err == nil || !strings.Contains(err.Error(), text)) {
			t.Fatalf("%s: got %v, want fate %q", at, err, fate)
		}
		return err != nil
	}
	b, err := Bind(c)
	if expect("bind", err) {
		if _, err := c.Marshal(v); err == nil {
			t.Error("the codec, used on its own, accepts the type")
		}
		return
	}
	data, err := b.Encode(v)
	if expect("encode", err) {
		return
	}
	back, err := b.Decode(string(data))
	expect("decode", err)
	if got, want := dump(back), dump(v); got != want {
		t.Errorf("got  %.300s\nwant %.300s", got, want)
	}
}

func TestNumbersAndStrings(t *testing.T) {
	keeps(t, "extremes", []int64{math.MinInt64, math.MaxInt64, 1<<53 + 1})
	keeps(t, "unsigned", uint64(math.MaxUint64))
	keeps(t, "big", *new(big.Int).Lsh(big.NewInt(-7), 200))
	keeps(t, "big zero", new(big.Int).Sub(big.NewInt(7), big.NewInt(7)))
	keeps(t, "-0", everything{Float: negativeZero, Single: float32(negativeZero)})
	try(t, "NaN", []float64{math.NaN(), math.Inf(1), math.Inf(-1)}, kept, "encode UnsupportedValueError")
	try(t, "any bytes", "\xff\x00", kept, "encode string would not come back")
	try(t, "any bytes in a field", shop{Images: []string{"\xc0"}}, kept, "encode shop.Images[] would not")
	try(t, "any bytes in a key", map[string]int{"\xff": 1}, kept, "encode [key] would not")
	for _, n := range []int{0, 23, 24, 255, 256, 65535, 65536} {
		keeps(t, "each length of head", strings.Repeat("s", n))
	}
}

func TestTimes(t *testing.T) {
	keeps(t, "nanoseconds and offset", moment)
	keeps(t, "monotonic", time.Now())
	keeps(t, "zero", time.Time{})
	keeps(t, "pointer to zero", []*time.Time{{}, nil})
	keeps(t, "wrapped", struct{ time.Time }{moment})
	keeps(t, "duration", time.Duration(math.MaxInt64))
	refuses(t, "offset with seconds", moment.In(time.FixedZone("LMT", 561)), "encode would not come back")
	refuses(t, "year 10000", moment.AddDate(8000, 0, 0), "encode ")
	try(t, "lossy marshaler", day{moment}, kept, "encode day.Time would not")
	keeps(t, "lossy marshaler with nothing to lose", day{moment.UTC().Truncate(24 * time.Hour)})
}

func TestNilAgainstEmpty(t *testing.T) {
	keeps(t, "bytes", [][]byte{nil, {}})
	keeps(t, "nil bytes", []byte(nil))
	keeps(t, "empty bytes", []byte{})
	keeps(t, "maps", []map[string]int{nil, {}})
	keeps(t, "nil pointer", (*shop)(nil))
	keeps(t, "all nil", everything{})
	keeps(t, "all empty", everything{
		Tags: []int{}, Extra: &Extra{}, Bytes: []byte{}, Words: []string{}, Labels: map[string]string{},
		Groups: map[int][]*audit{1: nil, 2: {}, 3: {nil, {}}}, Count: new(0), Quoted: new(uint64(0)), Big: new(big.Int),
	})
	keeps(t, "recursive", tree{Children: []tree{{Children: []tree{}, Next: &tree{Named: map[string]tree{}}}}})
	keeps(t, "pointer to empty", &[]int{})
	refuses(t, "pointer to nil", new([]int), "encode would not come back")
}

func TestLongValues(t *testing.T) {
	const beyondLibraryDefault = 1<<17 + 1
	big := map[int]bool{}
	for i := range beyondLibraryDefault {
		big[i] = true
	}
	m, s := bind(t, CBOR[map[int]bool]()), bind(t, CBOR[[]bool]())
	if back, err := m.Decode(encode(t, m, big)); len(back) != len(big) {
		t.Errorf("%d pairs, %v", len(back), err)
	}
	if back, err := s.Decode(encode(t, s, make([]bool, len(big)))); len(back) != len(big) {
		t.Errorf("%d elements, %v", len(back), err)
	}
}

func TestTypesWithMarshalers(t *testing.T) {
	keeps(t, "netip", []netip.Addr{{}, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("fe80::1%eth0")})
	keeps(t, "netip key", map[netip.Addr]int{netip.MustParseAddr("192.0.2.1"): 1})
	keeps(t, "prefix", netip.MustParsePrefix("192.0.2.0/24"))
	keeps(t, "uuid", map[uuid]uuid{{1}: {2}})
	keeps(t, "sql", []sql.Null[int32]{{}, {Valid: true}, {V: 3}})
	keeps(t, "decimal", []decimal{{big.NewInt(150), -2}, {big.NewInt(0), 0}})
	keeps(t, "zero decimal", struct{ Price decimal }{})
	keeps(t, "rational", big.NewRat(1, 3))
	keeps(t, "enum", []slog.Level{slog.LevelWarn, 3})
	keeps(t, "net.IP", net.ParseIP("192.0.2.1"))
	keeps(t, "raw", struct{ A, B json.RawMessage }{A: json.RawMessage(`{"a":"<b>"}`)})
	keeps(t, "raw with spaces", json.RawMessage(" { }\n"))
	keeps(t, "raw with spaces, nested", map[string][]json.RawMessage{"b": {[]byte(" 1"), []byte("[1, 2] "), []byte(" null ")}, "a": {[]byte(`"\u00e9"`)}})
	try(t, "raw that is not JSON", []json.RawMessage{[]byte("1,2")}, kept, "encode not JSON")
	try(t, "raw nil", json.RawMessage(nil), kept, "encode would not come back")
	keeps(t, "number", struct {
		Empty, Exact json.Number
		Quoted       json.Number `json:",string"`
	}{"", "1.50", "7"})
	keeps(t, "url", &url.URL{Scheme: "https", Host: "example.com", User: url.User("u")})
	try(t, "half a pair", level(2), kept, "bind has MarshalText but no UnmarshalText")
	refuses(t, "precision lost", big.NewFloat(0.1), "encode would not come back")
}

func TestStructs(t *testing.T) {
	type (
		A       struct{ Name string }
		B       struct{ Name string }
		stamped struct {
			time.Time
			Name string
		}
		Self struct{ *Self }
		loop *loop
	)
	keeps(t, "typical", aShop)
	keeps(t, "case", everything{ID: 1, Id: 2})
	keeps(t, "holds nothing", struct {
		_    [0]func()
		lock struct{}
		N    int
	}{N: 1})
	keeps(t, "shadow renamed", struct {
		A
		Name string `json:"outer"`
	}{A{"in"}, "out"})
	keeps(t, "keyasint", struct {
		N []int `cbor:"1,keyasint,omitempty"`
	}{[]int{}})
	keeps(t, "toarray", struct {
		_    struct{} `cbor:",toarray"`
		N, M []int    `json:",omitempty"`
	}{N: []int{}})
	try(t, "hidden from JSON only", struct {
		Hash string `json:"-" cbor:"hash"`
	}{"h"}, kept, `bind .Hash is tagged "-"`)
	try(t, "struct key", map[A]int{{"a"}: 1}, kept, "bind has keys of type")
	try(t, "float key", map[float64]int{1.5: 1}, kept, "bind has keys of type")

	refuses(t, "dash", struct {
		Hash string `json:"-"`
	}{}, `bind .Hash is tagged "-"`)
	refuses(t, "unexported", []struct{ In struct{ n int } }{}, "bind [].In.n is unexported")
	refuses(t, "mutex", &struct{ sync.Mutex }{}, "bind is unexported")
	refuses(t, "unexported embedded pointer", struct{ *audit }{}, "bind .audit is unexported")
	refuses(t, "inherited marshaler", stamped{}, "bind stamped.Time is embedded")
	refuses(t, "shadow", struct {
		A
		Name string
	}{}, `bind are both stored as "Name"`)
	refuses(t, "ambiguous", struct {
		A
		B
	}{}, `bind .B.Name are both stored`)
	refuses(t, "tag collides", struct {
		X int `json:"Y"`
		Y int
	}{}, `bind are both stored as "Y"`)
	refuses(t, "embeds itself", Self{}, "bind Self.Self embeds itself")
	refuses(t, "interface with methods", struct{ M map[string]error }{}, "bind .M[] is an interface")
	refuses[error](t, "interface", nil, "bind codec.OneOf")
	refuses(t, "chan", struct{ C chan int }{}, "bind .C is a chan")
	refuses(t, "func", struct{ F func() }{}, "bind .F is a func")
	refuses(t, "complex", 1i, "bind is a complex128")
	refuses(t, "pointer key", map[*int]int{}, "bind has keys of type *int")
	refuses(t, "two pointers", new(*int), "bind pointer to a pointer")
	refuses(t, "pointer to itself", loop(nil), "bind pointer to a pointer")
}

func TestDepth(t *testing.T) {
	type nest []nest
	deep := func(levels int) (n nest) {
		for range levels {
			n = nest{n}
		}
		return n
	}
	keeps(t, "at the limit", deep(maxDepth))
	refuses(t, "over the limit", deep(maxDepth+1), "encode levels deep")

	pointers, slices, maps := &tree{}, make([]tree, 2), map[string]tree{}
	pointers.Next, slices[0].Children, slices[1].Children, maps["a"] = pointers, slices, slices, tree{Named: maps}
	refuses(t, "cycle of pointers", pointers, "encode in a cycle")
	refuses(t, "cycle of slices", slices, "encode in a cycle")
	refuses(t, "cycle of maps", maps, "encode in a cycle")

	if _, err := bind(t, CBOR[nest]()).Decode(strings.Repeat("\x81", 1<<20) + "\x80"); err == nil {
		t.Error("CBOR decoded a million levels")
	}
	if _, err := bind(t, JSON[nest]()).Decode(strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20)); err == nil {
		t.Error("JSON decoded a million levels")
	}
}

// ring stores itself as nothing, and comes back as a cycle with two ways round.
type ring struct{ left, right *ring }

func (*ring) MarshalText() ([]byte, error) { return nil, nil }
func (r *ring) UnmarshalText([]byte) error { r.left, r.right = r, r; return nil }
func (*ring) Equal(*ring) bool             { return true }

// boxed hides parts that no codec could store, and brings back fixed ones.
type boxed struct {
	v any
	f func()
}

func (boxed) MarshalText() ([]byte, error)  { return nil, nil }
func (b *boxed) UnmarshalText([]byte) error { b.v = 1; return nil }

// folded comes back in lower case, which its Equal allows.
type folded string

func (f folded) MarshalText() ([]byte, error)  { return []byte(strings.ToLower(string(f))), nil }
func (f *folded) UnmarshalText(b []byte) error { *f = folded(b); return nil }
func (f folded) Equal(g folded) bool           { return strings.EqualFold(string(f), string(g)) }

// entity has an Equal that is about identity, and must not excuse damage.
type entity struct {
	ID   int
	Name string
}

func (e entity) Equal(o entity) bool { return e.ID == o.ID }

func TestWhatCountsAsEqual(t *testing.T) {
	r := &ring{}
	r.left, r.right = r, r
	refuses(t, "hidden cycle", r, "encode would not come back")
	keeps(t, "hidden interface", boxed{v: 1})
	refuses(t, "hidden interface of another value", boxed{v: 2}, "encode boxed.v would not")
	refuses(t, "hidden interface of another type", boxed{v: "1"}, "encode boxed.v would not")
	refuses(t, "hidden func", boxed{v: 1, f: func() {}}, "encode boxed.f would not")
	try(t, "Equal without an unmarshaler", entity{1, "\xff"}, kept, "encode entity.Name would not")
	b := bind(t, CBOR[folded]())
	if back, err := b.Decode(encode(t, b, "ABC")); back != "abc" {
		t.Errorf("got %q, %v", back, err)
	}
}

func TestMapKeysThatEqualNoCopy(t *testing.T) {
	try(t, "NaN", map[float64]int{math.NaN(): 1}, "encode [key] would not", "bind has keys of type")
	refuses(t, "monotonic", map[time.Time]int{time.Now(): 1}, "encode [key] would not")
}
