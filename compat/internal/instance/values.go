package instance

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"time"
)

// Rows that give a special value. Any other name gives a full one, with that name in it.
const (
	Zero    = "(zero)"    // the type's zero value
	Empty   = "(empty)"   // slices and maps that are empty but not nil, and pointers to zeros
	Pointer = "(pointer)" // in the OneOf cache, a *Shop
	Text    = "(text)"    // in the OneOf cache, a string
)

// Shop has a field for each kind of thing that the codecs promise to keep.
type Shop struct {
	Name    string           `json:"name"`
	Least   int64            `json:"least"`
	Most    uint64           `json:"most"`
	Rating  float64          `json:"rating"`
	Open    bool             `json:"open"`
	Founded time.Time        `json:"founded,omitzero"`
	Audited *time.Time       `json:"audited"`
	Hours   time.Duration    `json:"hours"`
	Seats   *int             `json:"seats,omitempty"`
	Tags    []string         `json:"tags,omitempty"`
	Logo    []byte           `json:"logo"`
	ID      [4]byte          `json:"id"`
	Stock   map[string][]int `json:"stock,omitempty"`
	Floors  map[int]string   `json:"floors"`
	Revenue *big.Int         `json:"revenue"`
	Extra   json.RawMessage  `json:"extra,omitempty"`
	Host    netip.Addr       `json:"host"`
	Price   Money            `json:"price"`
	Parent  *Shop            `json:"parent"`
}

func newShop(row string) Shop {
	switch row {
	case Zero:
		return Shop{}
	case Empty:
		return Shop{
			Audited: new(time.Time), Seats: new(0), Tags: []string{}, Logo: []byte{},
			Stock: map[string][]int{}, Floors: map[int]string{}, Revenue: new(big.Int), Parent: &Shop{},
		}
	}
	return Shop{
		Name: row + " <茶>", Least: math.MinInt64, Most: math.MaxUint64, Rating: 0.1, Open: true,
		Founded: time.Date(1999, 12, 31, 23, 59, 59, 123456789, time.FixedZone("", 5*3600+45*60)),
		Audited: new(time.Date(2024, 2, 29, 0, 0, 0, 1, time.UTC)),
		Hours:   90 * time.Minute,
		Seats:   new(12),
		Tags:    []string{"tea", ""},
		Logo:    []byte{0, 0xff},
		ID:      [4]byte{1, 2, 3, 4},
		Stock:   map[string][]int{"nil": nil, "empty": {}, "full": {1, -1}},
		Floors:  map[int]string{-1: "cellar", 0: "bar"},
		Revenue: new(big.Int).Lsh(big.NewInt(-3), 100),
		Extra:   json.RawMessage(`{"b":1,"a":[null]}`),
		Host:    netip.MustParseAddr("2001:db8::1"),
		Price:   Money{cents: 1250},
		Parent:  &Shop{Name: "parent"},
	}
}

func newAny(row string) any {
	switch row {
	case Zero:
		return nil
	case Pointer:
		return new(newShop(row))
	case Text:
		return row
	default:
		return newShop(row)
	}
}

func newBytes(row string) []byte {
	switch row {
	case Zero:
		return nil
	case Empty:
		return []byte{}
	default:
		return []byte(row)
	}
}

func newString(row string) string { return row }

// Money can be stored only through its marshalers.
type Money struct{ cents int64 }

// MarshalText implements [encoding.TextMarshaler].
func (m Money) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d cents", m.cents), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Money) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d cents", &m.cents)
	return err
}

// zipped is an application's own codec: compressed encoding/json, which keeps only a full Shop intact.
type zipped struct{}

func (zipped) Name() string { return "zipped-json" }

func (zipped) Marshal(shop Shop) ([]byte, error) {
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, flate.BestSpeed)
	if err != nil {
		return nil, err
	}
	err = errors.Join(json.NewEncoder(w).Encode(shop), w.Close())
	return out.Bytes(), err
}

func (zipped) Unmarshal(data []byte) (shop Shop, err error) {
	err = json.NewDecoder(flate.NewReader(bytes.NewReader(data))).Decode(&shop)
	return shop, err
}
