package keys

import (
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// distinctIDs fails if two of the keys, which all differ, share an id.
func distinctIDs[K comparable](t *testing.T, keys ...K) {
	t.Helper()
	encoder, err := NewEncoder[K]("p:", nil)
	if err != nil {
		t.Fatal(err)
	}
	owners := map[string]int{}
	for i, key := range keys {
		id, err := encoder.ID(key)
		if owner, taken := owners[id]; err != nil || taken {
			t.Fatalf("keys %d and %d of type %T have one id; error %v", owner, i, key, err)
		}
		owners[id] = i
	}
}

func TestEachByteOfALongKeyCounts(t *testing.T) {
	var keys []string
	for _, size := range []int{wire.MaxLiteralBytes, wire.MaxLiteralBytes + 1, 2 * wire.MaxLiteralBytes} {
		text := strings.Repeat("x", size)
		keys = append(keys, text)
		for at := range size {
			keys = append(keys, text[:at]+"y"+text[at+1:])
		}
	}
	longest := strings.Repeat("x", MaxBytes)
	distinctIDs(t, append(keys, longest, longest[1:]+"y", digest(longest))...)
}

func TestEachPartOfAKeyCounts(t *testing.T) {
	type key struct {
		Signed   [3]int64
		_        int
		unsigned uint64
		Bytes    [3]byte
		Inner    [2]struct{ On, Off bool }
		Single   float32
		Double   float64
		From     netip.Addr
		Net      netip.Prefix
	}
	keys := []key{
		{},
		{Signed: [3]int64{1, 11}}, {Signed: [3]int64{11, 1}}, {Signed: [3]int64{2: 1}}, {Signed: [3]int64{2: -1}}, {Signed: [3]int64{2: 1 << 32}},
		{unsigned: 1 << 63}, {unsigned: 1<<63 + 1},
		{Bytes: [3]byte{0x01, 0x10}}, {Bytes: [3]byte{0x11}}, {Bytes: [3]byte{2: 1}},
		{Single: 1}, {Single: math.Nextafter32(1, 2)}, {Double: 1}, {Double: -1}, {Double: math.Nextafter(1, 2)}, {Double: math.SmallestNonzeroFloat64},
		{Net: netip.MustParsePrefix("192.0.2.0/24")}, {Net: netip.MustParsePrefix("192.0.2.0/25")}, {Net: netip.MustParsePrefix("192.0.2.1/24")},
	}
	for _, address := range []string{"192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "2001:db8::1%zone"} {
		keys = append(keys, key{From: netip.MustParseAddr(address)})
	}
	for i := range 2 {
		var on, off key
		on.Inner[i].On, off.Inner[i].Off = true, true
		keys = append(keys, on, off)
	}
	distinctIDs(t, keys...)
}

// A local tier and a batch go by == for a key that is self-contained, so one part that == misjudges must rule that out.
func TestAKeyIsSelfContainedOnlyIfEachOfItsPartsIs(t *testing.T) {
	plain := reflect.TypeFor[int]()
	for _, c := range []struct {
		part any
		want bool
	}{
		{"", true}, {uint8(0), true}, {false, true}, {netip.AddrPort{}, true}, {struct{ _ *int }{}, true},
		{new(0), false}, {0.5, false}, {struct{ held any }{}, false}, {[2]float32{}, false},
	} {
		part := reflect.TypeOf(c.part)
		wholes := []reflect.Type{part, reflect.ArrayOf(2, part)}
		for at := range 3 {
			fields := []reflect.StructField{{Name: "A", Type: plain}, {Name: "B", Type: plain}, {Name: "C", Type: plain}}
			fields[at].Type = part
			wholes = append(wholes, reflect.StructOf(fields))
		}
		for _, whole := range wholes {
			if selfContained(whole) != c.want {
				t.Errorf("%v is self-contained: %v", whole, !c.want)
			}
		}
	}
}

func TestOnlyAKeyThatIsSpelledOutIsExact(t *testing.T) {
	plain, _ := NewEncoder[string]("", nil)
	custom, _ := NewEncoder("", strings.ToLower)
	marshaled, _ := NewEncoder[byPointer]("", nil)
	floats, _ := NewEncoder[[1]float64]("", nil)
	if !plain.Exact || custom.Exact || marshaled.Exact || floats.Exact {
		t.Errorf("exact: a string %v, under a function %v, a marshaler %v, floats %v", plain.Exact, custom.Exact, marshaled.Exact, floats.Exact)
	}
}
