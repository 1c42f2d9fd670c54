package values

import (
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	moment       = time.Date(2026, 3, 4, 5, 6, 7, 123456789, time.FixedZone("", 5*3600+45*60))
	negativeZero = math.Copysign(0, -1)
)

// shop is a typical cached row.
type shop struct {
	ID        int64     `json:"id"`
	Name      string    `json:"name"`
	TypeID    int64     `json:"type_id"`
	Images    []string  `json:"images,omitempty"`
	Area      string    `json:"area,omitempty"`
	Address   string    `json:"address"`
	X         float64   `json:"x"`
	Y         float64   `json:"y"`
	AvgPrice  int64     `json:"avg_price"`
	Sold      int       `json:"sold"`
	Open      bool      `json:"open"`
	UpdatedAt time.Time `json:"updated_at"`
}

var aShop = shop{
	ID: 1234567, Name: "The Copper Kettle Tea House", TypeID: 3, Area: "Old Harbour",
	Images:  []string{"/images/shops/1234567/front.jpg", "/images/shops/1234567/inside.jpg"},
	Address: "29 Ropewalk Lane, second floor", X: 120.149192, Y: 30.316078, AvgPrice: 80, Sold: 4215, Open: true,
	UpdatedAt: moment.UTC(),
}

type uuid [16]byte

func (u uuid) MarshalText() ([]byte, error)   { return hex.AppendEncode(nil, u[:]), nil }
func (u uuid) MarshalBinary() ([]byte, error) { return u[:], nil }
func (u *uuid) UnmarshalText(b []byte) error {
	if len(b) != 32 {
		return errors.New("bad length")
	}
	_, err := hex.Decode(u[:], b)
	return err
}
func (u *uuid) UnmarshalBinary(b []byte) error { copy(u[:], b); return nil }

// decimal has hidden state, text marshalers and no Equal.
type decimal struct {
	digits *big.Int
	exp    int
}

func (d decimal) MarshalText() ([]byte, error) {
	return []byte(d.digits.String() + "e" + strconv.Itoa(d.exp)), nil
}

func (d *decimal) UnmarshalText(b []byte) (err error) {
	digits, exp, _ := strings.Cut(string(b), "e")
	d.digits, _ = new(big.Int).SetString(digits, 10)
	d.exp, err = strconv.Atoi(exp)
	return err
}

// day forgets the time of day under JSON.
type day struct{ time.Time }

func (d day) MarshalJSON() ([]byte, error) { return json.Marshal(d.Format(time.DateOnly)) }
func (d *day) UnmarshalJSON(b []byte) (err error) {
	d.Time, err = time.Parse(`"`+time.DateOnly+`"`, string(b))
	return err
}

// level can be written as text but not read back.
type level int

func (l level) MarshalText() ([]byte, error) { return []byte("level"), nil }

// greedy keeps its input and scribbles on it.
type greedy struct{ B []byte }

func (g greedy) MarshalBinary() ([]byte, error) { return append([]byte{'!'}, g.B...), nil }
func (g *greedy) UnmarshalBinary(b []byte) error {
	b[0], g.B = 0, b[1:]
	return nil
}

type tree struct {
	Name     string          `json:"name,omitempty"`
	Children []tree          `json:"children,omitempty"`
	Next     *tree           `json:"next,omitempty"`
	Named    map[string]tree `json:"named,omitempty"`
}

type audit struct {
	By   string `json:"by,omitempty"`
	Tags []int  `json:"tags,omitempty"`
}

type Extra struct {
	Note string `json:"note,omitempty"`
}

// everything holds a part of each sort that both codecs keep and Clone can copy.
type everything struct {
	audit
	*Extra
	ID      int64    `json:"id,string"`
	Id      uint64   //nolint:revive // It collides with ID by case.
	Small   int8     `json:",omitempty"`
	Float   float64  `json:",omitempty"`
	Single  float32  `json:",omitzero"`
	Text    string   `json:",omitempty"`
	Bytes   []byte   `json:",omitempty"`
	Words   []string `json:",omitempty"`
	Grid    [2][]int16
	Labels  map[string]string `json:",omitempty"`
	Groups  map[int][]*audit  `json:",omitempty"`
	Count   *int              `json:",omitempty"`
	Quoted  *uint64           `json:",string"`
	At      time.Time         `json:",omitzero"`
	Deleted *time.Time
	Big     *big.Int
	Addr    netip.Addr
	UUID    uuid
	ByUUID  map[uuid]bool
	Null    sql.NullString
	When    sql.NullTime
	Tree    tree
}

func bind[V any](tb testing.TB, c Codec[V]) *Binding[V] {
	tb.Helper()
	b, err := Bind(c)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func encode[V any](tb testing.TB, b *Binding[V], v V) string {
	tb.Helper()
	data, err := b.Encode(v)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// dump prints all that a caller can see of a value. It shares no code with diff, which it checks.
func dump(v any) string {
	var out strings.Builder
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		if !v.IsValid() {
			out.WriteString("nil ")
			return
		}
		if v.CanInterface() {
			switch x := v.Interface().(type) {
			case time.Time:
				out.WriteString(x.Format("2006-01-02T15:04:05.999999999-07:00:00 "))
				return
			case big.Int:
				out.WriteString(x.String() + " ")
				return
			}
		}
		out.WriteString(v.Type().String() + "(")
		switch kind := v.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Interface:
			walk(v.Elem())
		case kind == reflect.Struct:
			for _, field := range v.Fields() {
				walk(field)
			}
		case (kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
			out.WriteString("nil")
		case kind == reflect.Slice || kind == reflect.Array:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case kind == reflect.Map:
			keys := v.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			for _, key := range keys {
				walk(key)
				walk(v.MapIndex(key))
			}
		default:
			fmt.Fprintf(&out, "%#v", v)
		}
		out.WriteString(")")
	}
	walk(reflect.ValueOf(v))
	return out.String()
}

// custom is a user's codec.
type custom[V any] struct {
	name      string
	marshal   func(V) ([]byte, error)
	unmarshal func([]byte) (V, error)
}

func (c custom[V]) Name() string                  { return c.name }
func (c custom[V]) Marshal(v V) ([]byte, error)   { return c.marshal(v) }
func (c custom[V]) Unmarshal(b []byte) (V, error) { return c.unmarshal(b) }

type figure interface{ sides() int }

type (
	circle  struct{ Radius float64 }
	polygon struct {
		Points [][2]int `json:"points,omitempty"`
	}
)

func (circle) sides() int     { return 0 }
func (p *polygon) sides() int { return len(p.Points) }

func figures() Codec[figure] { return OneOf([]figure{circle{}, &circle{}, &polygon{}}) }
