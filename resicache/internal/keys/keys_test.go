package keys

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"
	"uuid"
)

type (
	// masked's own text hides which key it is.
	masked string
	// inherited has only the marshaler of one field.
	inherited struct {
		time.Time
		Tenant int
	}
	byPointer   struct{ text string }
	unencodable struct{ text string }
)

func (masked) MarshalText() ([]byte, error)        { return []byte("***"), nil }
func (b *byPointer) MarshalText() ([]byte, error)  { return []byte(b.text), nil }
func (u unencodable) MarshalText() ([]byte, error) { return nil, errors.New("cannot encode " + u.text) }

// idOf gives a key's id, or else the error.
func idOf[K comparable](key K) string {
	encoder, err := NewEncoder[K]("p:", nil)
	id := ""
	if err == nil {
		id, err = encoder.ID(key)
	}
	if err != nil {
		return err.Error()
	}
	return id
}

func TestKeyKinds(t *testing.T) {
	const needsKey = "resicache: invalid Options.Key: it is required"
	for _, c := range [][2]string{
		{idOf(int64(math.MinInt64)), "p:-9223372036854775808"},
		{idOf(uint64(math.MaxUint64)), "p:18446744073709551615"},
		{idOf(int8(-128)), "p:-128"},
		{idOf(masked("a")), "p:a"},
		{idOf(netip.IPv6Loopback()), "p:::1"},
		{idOf(byPointer{"a"}), "p:a"},
		{idOf(&byPointer{"a"}), "p:a"},

		{idOf[*byPointer](nil), "resicache: invalid key: it is nil"},
		{idOf(unencodable{"s3cret"}), "resicache: invalid key: its MarshalText failed with a *errors.errorString"},
		{idOf(byPointer{strings.Repeat("x", MaxBytes+1)}), "resicache: too large: a key of 1048577 bytes is over the limit of 1048576"},
		{idOf(1.5), needsKey},
		{idOf[any]("a"), needsKey},
		{idOf(new("a")), needsKey},
		{idOf(inherited{}), needsKey},
		{idOf(struct{ P *int }{}), needsKey},
		{idOf(struct{ Any any }{}), needsKey},
		{idOf([2]*int{}), needsKey},
		{idOf(&struct{ A int }{}), needsKey},
	} {
		if got, want := c[0], c[1]; got != want && (want != needsKey || !strings.HasPrefix(got, want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// These ids are shared with other releases, so they must never change.
func TestFieldsOfAKeyHaveAPinnedText(t *testing.T) {
	type page struct {
		Size  [2]uint16
		Draft bool
	}
	type nested struct {
		Tenant string
		Page   page
		ID     int64
	}
	type renamed struct {
		Org string `resicache:"Tenant"`
		_   int
		id  masked
	}
	type session struct {
		uuid.UUID
		from netip.Addr
	}
	type point struct {
		X float32
		Y float64
	}
	type twice struct {
		A int
		B int `resicache:"A"`
	}
	type skipped struct {
		A int `resicache:"-"`
	}
	wantText(t, idOf(nested{"acme", page{Size: [2]uint16{3, 4}}, -7}), `p:ID=-7,Page=(Draft=false,Size=[3,4]),Tenant="acme"`)
	wantText(t, idOf(renamed{Org: `a"\`, id: "\n\xffя"}), `p:Tenant="a\"\\",id="`+"\n\xffя"+`"`)
	wantText(t, idOf(session{uuid.Max(), netip.IPv6Loopback()}), `p:UUID=0xffffffffffffffffffffffffffffffff,from="::1"`)
	wantText(t, idOf(point{0.1, 1e21}), "p:X=0.1,Y=1e+21")
	wantText(t, idOf(point{Y: math.Copysign(0, -1)}), "p:X=0,Y=0")
	wantText(t, idOf([2]string{"a", ""}), `p:["a",""]`)
	wantText(t, idOf([2]byte{1, 0xab}), "p:0x01ab")

	wantText(t, idOf(point{Y: math.NaN()}), "resicache: invalid key: it holds a NaN, which equals no key")
	wantText(t, idOf([1]string{strings.Repeat("x", MaxBytes)}), "resicache: too large: a key is over the limit of 1048576 bytes")
	wantText(t, idOf(twice{}), `resicache: invalid Options.Key: it is required for keys.twice: field B: its name in a key, "A", must be an identifier that no other field has`)
	wantText(t, idOf(skipped{}), `resicache: invalid Options.Key: it is required for keys.skipped: field A: its name in a key, "-", must be an identifier that no other field has`)
}

func TestDifferentFieldsNeverShareAText(t *testing.T) {
	type key struct {
		A, B string
		C    [2]string
	}
	encoder, err := NewEncoder[key]("", nil)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", "", "", `"`, `\`, ",", `",B="`, `","`}
	text := func() string { return pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))] }
	owners := map[string]key{}
	for range 20_000 {
		k := key{text(), text(), [2]string{text(), text()}}
		id, err := encoder.ID(k)
		if owner, taken := owners[id]; err != nil || taken && owner != k {
			t.Fatalf("%q and %q have the id %q; error %v", owner, k, id, err)
		}
		owners[id] = k
	}
}

type (
	day    time.Time
	amount struct{ units, scale int }
	price  struct{ amount amount }
	email  string
	degree struct{ angle float64 }

	date   struct{ year, day int }
	cents  struct{ count int }
	sku    string
	scored struct {
		name  string
		score float64
	}
)

func (d day) MarshalText() ([]byte, error)    { return time.Time(d).MarshalText() }
func (a amount) MarshalText() ([]byte, error) { return fmt.Append(nil, a.units, a.scale), nil }
func (d degree) MarshalText() ([]byte, error) { return fmt.Append(nil, d.angle), nil }
func (d date) MarshalText() ([]byte, error)   { return fmt.Append(nil, d.year, d.day), nil }
func (c cents) MarshalText() ([]byte, error)  { return fmt.Append(nil, c.count), nil }
func (s scored) MarshalText() ([]byte, error) { return []byte(s.name), nil }

func (a amount) Cmp(b amount) int  { return cmp.Compare(a.units*b.scale, b.units*a.scale) }
func (e email) Equal(f email) bool { return strings.EqualFold(string(e), string(f)) }
func (c cents) Cmp(d cents) int    { return cmp.Compare(c.count, d.count) }
func (s sku) Equal(u sku) bool     { return s == u }
func (d date) Compare(e date) int  { return cmp.Or(d.year-e.year, d.day-e.day) }

func TestKeyTypesWithSeveralTextsAreToldTheirKeyFunction(t *testing.T) {
	const utc = ".UTC().Format(time.RFC3339Nano)"
	for _, c := range [][2]string{
		{idOf(time.Time{}), "k" + utc},
		{idOf(&time.Time{}), "k" + utc},
		{idOf(day{}), "time.Time(k)" + utc},
		{idOf(struct{ time.Time }{}), "k.Time" + utc},
		{idOf(inherited{}), `fmt.Sprintf("%#v", []any{k.Time` + utc + ", k.Tenant})"},
		{idOf(new(big.Float)), "new(big.Float).Add(k, new(big.Float)).Text('p', 0)"},
		{idOf(degree{}), `fmt.Sprintf("%#v", []any{k.angle+0})`},
		{idOf(amount{}), "canonicalText(k)"},
		{idOf(price{amount: amount{}}), "canonicalText(k.amount)"},
		{idOf(email("")), "canonicalText(k)"},
	} {
		_, advice, _ := strings.Cut(c[0], ") string { return ")
		wantText(t, advice, c[1]+" }")
	}
}

func TestKeyTypesWithOneTextKeepTheirIDs(t *testing.T) {
	wantText(t, idOf(uuid.Max()), "p:ffffffff-ffff-ffff-ffff-ffffffffffff")
	wantText(t, idOf(struct{ uuid.UUID }{}), "p:00000000-0000-0000-0000-000000000000")
	wantText(t, idOf(netip.MustParsePrefix("10.0.0.0/8")), "p:10.0.0.0/8")
	wantText(t, idOf(netip.MustParseAddrPort("10.0.0.1:80")), "p:10.0.0.1:80")
	wantText(t, idOf(big.NewInt(-7)), "p:-7")
	wantText(t, idOf(big.NewRat(2, 4)), "p:1/2")
	wantText(t, idOf(time.Second), "p:1000000000")
	wantText(t, idOf(date{2026, 40}), "p:2026 40")
	wantText(t, idOf(cents{7}), "p:7")
	wantText(t, idOf(sku("a")), "p:a")
	wantText(t, idOf(scored{"a", 1}), "p:a")
}

func wantConverted[K comparable](t *testing.T, value any, want K) {
	t.Helper()
	if got, ok := convertKey[K](value); !ok || got != want {
		t.Errorf("%#v gave %#v and %v, want %#v", value, got, ok, want)
	}
}

func wantNotConverted[K comparable](t *testing.T, value any) {
	t.Helper()
	if got, ok := convertKey[K](value); ok {
		t.Errorf("%#v was converted to %#v", value, got)
	}
}

func TestKeysAreConvertedOnlyWithoutLoss(t *testing.T) {
	wantConverted(t, 7, uint8(7))
	wantConverted(t, 1e3, int64(1000))
	wantConverted(t, 0.1, float32(0.1))
	wantConverted(t, "a", masked("a"))
	wantConverted(t, [16]byte{}, uuid.Nil())
	wantConverted[any](t, nil, nil)

	wantNotConverted[uint8](t, 263)
	wantNotConverted[uint64](t, -1)
	wantNotConverted[int64](t, uint64(math.MaxUint64))
	wantNotConverted[int64](t, 7.5)
	wantNotConverted[int64](t, math.NaN())
	wantNotConverted[float32](t, 1<<24+1)
	wantNotConverted[string](t, 55)
	wantNotConverted[int](t, "7")
	wantNotConverted[int](t, nil)
}
