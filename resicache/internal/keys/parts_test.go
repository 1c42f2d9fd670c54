package keys

import (
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

type (
	// Public and private have a field of one name, which a key that embeds both must keep apart.
	Public  struct{ ID, hidden int }
	private struct {
		ID   int
		text string
	}
	number int16

	// everyField has each way to declare a field, and each kind of plain one.
	everyField struct {
		Public
		private
		number
		masked
		ID      int
		Id      int //nolint:revive // it differs from its neighbour by case alone
		_lead   uint8
		Ignored int `json:"-" cbor:"-"`
		Renamed int `resicache:"other"`
		inner   struct{ private }
		Grid    [2][2]uint32
		Raw     [40]byte
		Words   [3]string
		Wide    uintptr
		Flag    bool
		Ratio   float64
		Own     byPointer
	}
)

// eachLeaf visits the numbers, strings and bools of an addressable value.
func eachLeaf(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			eachLeaf(field, visit)
		}
	case reflect.Array:
		for i := range v.Len() {
			eachLeaf(v.Index(i), visit)
		}
	default:
		visit(unrestricted(v).Elem())
	}
}

// spellings are strings that some normalisation would take for the same.
var spellings = []string{"a", "A", " a", "a ", "a\x00", "\xff", "\xfe", "\ufffd", "\u00e9", "e\u0301", "{a}", "a:", "7", "07"}

func TestEachFieldOfAKeyCountsHoweverItIsDeclared(t *testing.T) {
	key := everyField{masked: "", number: 0, _lead: 0, inner: struct{ private }{private{text: ""}}, hidden: 0}
	keys := []everyField{key}
	eachLeaf(reflect.ValueOf(&key).Elem(), func(leaf reflect.Value) {
		samples := []any{1, 127}
		switch leaf.Kind() {
		case reflect.Bool:
			samples = []any{true}
		case reflect.String:
			samples = nil
			for _, text := range spellings {
				samples = append(samples, text)
			}
		}
		for _, sample := range samples {
			leaf.Set(reflect.ValueOf(sample).Convert(leaf.Type()))
			keys = append(keys, key)
		}
		leaf.SetZero()
	})
	distinctIDs(t, keys...)
}

func TestATextGetsOneIDWhereverItComesFrom(t *testing.T) {
	plain, _ := NewEncoder[string]("p:", nil)
	custom, _ := NewEncoder("p:", func(key string) string { return key[1:] })
	marshaled, _ := NewEncoder[byPointer]("p:", nil)
	distinctIDs(t, spellings...)
	texts := []string{""}
	for _, size := range []int{wire.MaxLiteralBytes, wire.MaxLiteralBytes + 1, MaxBytes, MaxBytes + 1} {
		texts = append(texts, strings.Repeat("x", size))
	}
	for _, text := range append(texts, spellings...) {
		want, wantErr := plain.ID(text)
		for source, id := range map[string]func() (string, error){
			"a function":               func() (string, error) { return custom.ID("-" + text) },
			"a function, and any type": func() (string, error) { return custom.IDOfAny(masked("-" + text)) },
			"a marshaler":              func() (string, error) { return marshaled.ID(byPointer{text}) },
		} {
			got, err := id()
			expect.Same(t, "the id from "+source, []any{got, err}, []any{want, wantErr})
		}
		expect.Same(t, "the sizes", []int{plain.TextSize(text), custom.TextSize("-" + text)}, []int{len(text), len(text)})
	}
}

func TestAKeyFunctionOverrulesTheTypeButNotWhatEqualityMisses(t *testing.T) {
	integer, _ := NewEncoder("p:", func(int) string { return "own" })
	id, _ := integer.ID(7)
	expect.Same(t, "an integer's id, and whether it is exact", []any{id, integer.Exact}, []any{"p:own", false})

	custom, _ := NewEncoder("", func(key *byPointer) string { return key.text })
	marshaled, _ := NewEncoder[*byPointer]("", nil)
	expect.Same(t, "a pointer is self-contained", []bool{custom.SelfContained, marshaled.SelfContained}, []bool{false, false})
}

type (
	byEqual   struct{ a, b int }
	byEquals  struct{ a, b int }
	byCompare struct{ digits *int }
	numeral   string
)

func (*byEqual) Equal(*byEqual) bool     { return true }
func (byEquals) Equals(byEquals) bool    { return true }
func (byCompare) Compare(*byCompare) int { return 0 }

func (n numeral) Cmp(m numeral) int {
	return strings.Compare(strings.TrimSuffix(string(n), ".0"), strings.TrimSuffix(string(m), ".0"))
}

func TestAPartWithSeveralTextsIsFoundWhereverItIs(t *testing.T) {
	for _, part := range []any{time.Time{}, day{}, big.Float{}, amount{}, email(""), numeral(""), byEqual{1, 2}, byEquals{1, 2}, byCompare{new(1)}} {
		inner := reflect.TypeOf(part)
		wholes := []reflect.Type{inner, reflect.PointerTo(inner), reflect.ArrayOf(2, inner), reflect.SliceOf(inner)}
		for at := range 3 {
			fields := []reflect.StructField{{Name: "a"}, {Name: "B"}, {Name: "C"}}
			fields[0].PkgPath = "keys"
			for i := range fields {
				fields[i].Type = reflect.TypeFor[date]()
			}
			fields[at].Type = inner
			wholes = append(wholes, reflect.StructOf(fields), reflect.ArrayOf(1, reflect.StructOf(fields)))
		}
		for _, whole := range wholes {
			expect.Is(t, whole.String(), checkOneText(whole), errs.ErrInvalid)
		}
	}
}

func TestAnEmbeddedPartCountsAsAnyOther(t *testing.T) {
	type pointing struct{ to *int }
	type (
		first struct {
			date
			Tenant int
		}
		last struct {
			Tenant int
			byPointer
		}
		indirect struct {
			*byPointer
			Tenant int
		}
	)
	for _, key := range []any{first{date: date{}}, &first{}, last{byPointer: byPointer{}}, indirect{byPointer: nil}, struct{ last }{}} {
		if marshalsItself(reflect.TypeOf(key)) {
			t.Errorf("%T is spelled by the marshaler of one field", key)
		}
	}
	for _, key := range []any{struct{ pointing }{pointing{to: nil}}, struct{ degree }{}, struct{ *Public }{}} {
		if selfContained(reflect.TypeOf(key)) {
			t.Errorf("%T is self-contained", key)
		}
	}
}

// A marshaler may print the sign of any one of them.
func TestEveryFloatOfAKeyIsTriedAsMinusZero(t *testing.T) {
	var key struct {
		First  float32
		Grid   [2][2]float64
		Count  int
		Points [2]struct{ X, Y float32 }
		degree
		Last [1]string
	}
	whole := reflect.ValueOf(&key).Elem()
	found, negated := negateZeros(whole), 0
	eachLeaf(whole, func(leaf reflect.Value) {
		if leaf.CanFloat() && math.Signbit(leaf.Float()) {
			negated++
		}
	})
	expect.Same(t, "it has floats, and those that are -0", []any{found, negated}, []any{true, 10})
}
