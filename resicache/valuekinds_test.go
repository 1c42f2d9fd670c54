package resicache_test

import (
	"database/sql"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"math"
	"net/netip"
	"net/url"
	"reflect"
	"testing"
	"time"
	_ "time/tzdata"
	"uuid"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

// hitsUnderBothCodecs stores the value with default options and then as JSON, and checks each hit.
func hitsUnderBothCodecs[V any](t *testing.T, name string, value V, same func(a, b V) bool) {
	for codecName, c := range map[string]codec.Codec[V]{"default": nil, "json": codec.JSON[V]()} {
		t.Run(name+"/"+codecName, func(t *testing.T) {
			inBubble(t, func(w *world) {
				cache := newCache(w.store(storeOptions{}), resicache.Options[string, V]{Codec: c})
				_, o, err := cache.Fetch(w.ctx, "k", giving[string](value))
				ok(w, err)
				ok(w, o.Err)
				got, o, err := cache.Fetch(w.ctx, "k", giving[string](value))
				ok(w, err)
				equal(w, o.Status, resicache.Hit)
				check(w, same(got, value), "got %#v, want %#v", got, value)
			})
		})
	}
}

func comesBackEqual[V any](t *testing.T, name string, value V) {
	hitsUnderBothCodecs(t, name, value, func(a, b V) bool { return reflect.DeepEqual(a, b) })
}

func TestJSONColumnsComeBackEqual(t *testing.T) {
	var column map[string]any
	ok(t, json.Unmarshal([]byte(`{"n":1,"price":2.5,"tags":["a",null,{"deep":[]}],"on":true,"none":{},"$int":7}`), &column))
	comesBackEqual(t, "decoded", column)
	comesBackEqual(t, "numbers", []any{7, int64(math.MaxInt64), uint8(7), uint64(math.MaxUint64), float32(0.1), 7.0, json.Number("1.50")})
	comesBackEqual(t, "from a driver", map[string]any{
		"at": time.Unix(1e9, 1).UTC(), "blob": []byte{0xff}, "id": uuid.UUID{1}, "ip": netip.MustParsePrefix("192.0.2.0/24"),
		"list": []string{"a"}, "rows": []map[string]any{{"n": 1}}, "no list": []any(nil), "null": nil,
	})
	type row struct {
		Settings map[string]any `json:"settings,omitempty"`
		Extra    sql.Null[any]
	}
	comesBackEqual(t, "nested", []*row{{column, sql.Null[any]{V: int64(1), Valid: true}}, {}})
}

func TestURLsComeBackEqual(t *testing.T) {
	expect.Long(t)
	for name, text := range map[string]string{
		"escaped":        "https://example.com/a%20b?q=a%20b#c%20d",
		"partly escaped": "https://example.com/a%20b/café|x#a b",
		"escaped slash":  "https://example.com/a%20b%2Fc",
		"user":           "https://ann:p%40ss@example.com/a%20b c?",
	} {
		u, err := url.Parse(text)
		ok(t, err)
		comesBackEqual(t, name, u)
	}
	comesBackEqual(t, "needless RawPath", &url.URL{Scheme: "https", Host: "example.com", Path: "/a b", RawPath: "/a%20b"})
	comesBackEqual(t, "no slash", struct{ Link url.URL }{url.URL{Scheme: "https", Host: "example.com", Path: "a b"}})
}

// jsonColumn is like the JSON types of database libraries.
type jsonColumn []byte

func (c jsonColumn) MarshalJSON() ([]byte, error) { return c, nil }
func (c *jsonColumn) UnmarshalJSON(text []byte) error {
	*c = append(jsonColumn{}, text...)
	return nil
}

func TestRawJSONKeepsItsSpaces(t *testing.T) {
	comesBackEqual(t, "alone", json.RawMessage(`{"a": 1, "b": [1, 2]}`))
	comesBackEqual(t, "around", json.RawMessage(" {\n\t\"a\": \"<b>\"\n}\n"))
	comesBackEqual(t, "fields", struct{ A, B, Unset json.RawMessage }{A: []byte("[1, 2]\n"), B: []byte(" 3")})
	comesBackEqual(t, "column", []jsonColumn{[]byte(`{"a": 1}`)})
}

type (
	date time.Time
	// optional has only the marshalers of encoding/json, and streamed only those of its second version.
	optional struct{ value *int }
	streamed struct{ value int }
)

func (o optional) MarshalJSON() ([]byte, error)            { return json.Marshal(o.value) }
func (o *optional) UnmarshalJSON(text []byte) error        { return json.Unmarshal(text, &o.value) }
func (s streamed) MarshalJSONTo(e *jsontext.Encoder) error { return jsonv2.MarshalEncode(e, s.value) }
func (s *streamed) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return jsonv2.UnmarshalDecode(d, &s.value)
}

func TestOrdinaryTypesComeBackEqual(t *testing.T) {
	expect.Long(t)
	comesBackEqual(t, "defined as a time", []*date{new(date(time.Unix(1e9, 1).UTC())), {}, nil})
	comesBackEqual(t, "JSON marshalers", []optional{{new(7)}, {}})
	comesBackEqual(t, "JSON v2 marshalers", []streamed{{7}, {}})
	comesBackEqual(t, "unset number", struct{ N json.Number }{})
	comesBackEqual(t, "user", []*url.Userinfo{url.User("ann"), url.UserPassword("ann", "")})

	paris, err := time.LoadLocation("Europe/Paris")
	ok(t, err)
	comesBackEqual(t, "plain zones", []*time.Location{nil, time.UTC, time.FixedZone("east", 3600)})
	hitsUnderBothCodecs(t, "named zone", paris, func(a, b *time.Location) bool {
		summer := time.Date(2030, 7, 1, 0, 0, 0, 0, time.UTC)
		return a.String() == b.String() && summer.In(a).String() == summer.In(b).String()
	})
}
