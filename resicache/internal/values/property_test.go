package values

import (
	"flag"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 picks a new one.

// fill draws a value. If wild, it includes those that JSON cannot hold.
func fill(t *rapid.T, v reflect.Value, depth int, wild bool) {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		if rapid.Bool().Draw(t, "set") {
			zone := time.FixedZone("", 60*rapid.IntRange(-12*60, 14*60).Draw(t, "offset"))
			*p = time.Unix(rapid.Int64Range(-1e10, 1e11).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).In(zone)
		}
		return
	case *big.Int:
		p.Lsh(big.NewInt(rapid.Int64().Draw(t, "big")), rapid.UintRange(0, 100).Draw(t, "shift"))
		return
	case *any:
		types := dynamicTypes()
		names := []string{"map[string]any", "[]any", "float64", "string", "bool", "int", "uint64", "[]map[string]any", "*int8", "time.Time", "[]uint8", "*big.Int"}
		if name := rapid.SampledFrom(append(names, "nil")).Draw(t, "type"); name != "nil" {
			held := reflect.New(types[name]).Elem()
			fill(t, held, depth+1, wild)
			*p = held.Interface()
		}
		return
	case *netip.Addr:
		*p, _ = netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), 3, 4).Draw(t, "ip"))
		return
	case *string:
		if *p = rapid.String().Draw(t, "text"); wild {
			*p += string(rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "bytes"))
		}
		return
	case *float64:
		odd := []float64{0, negativeZero, rapid.Float64().Draw(t, "float")}
		if wild {
			odd = append(odd, math.NaN(), math.Inf(-1))
		}
		*p = rapid.SampledFrom(odd).Draw(t, "odd")
		return
	}
	n := rapid.IntRange(-1, max(0, 3-depth/2)).Draw(t, "length") // -1 is nil
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem(), depth+1, wild)
		}
	case kind == reflect.Pointer && n >= 0 && depth < 8:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), depth+1, wild)
	case kind == reflect.Slice && n >= 0:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(t, v.Index(i), depth+1, wild)
		}
	case kind == reflect.Map && n >= 0:
		v.Set(reflect.MakeMap(v.Type()))
		for range n {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, depth+1, wild)
			fill(t, elem, depth+1, wild)
			v.SetMapIndex(key, elem)
		}
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		v.SetFloat(float64(rapid.Float32().Draw(t, "single")))
	case kind == reflect.Bool:
		v.SetBool(n > 0)
	}
}

// shared reports whether any mutable memory is reachable from both values.
func shared(a, b any) bool {
	inA, inB := map[unsafe.Pointer]bool{}, map[unsafe.Pointer]bool{}
	reach(reflect.ValueOf(a), inA)
	reach(reflect.ValueOf(b), inB)
	for p := range inA {
		if inB[p] {
			return true
		}
	}
	return false
}

func reach(v reflect.Value, found map[unsafe.Pointer]bool) {
	if !v.IsValid() || v.Type() == timeType || v.Type() == reflect.TypeFor[netip.Addr]() {
		return
	}
	kind := v.Kind()
	if (kind == reflect.Pointer || kind == reflect.Map) && !v.IsNil() || kind == reflect.Slice && v.Cap() > 0 {
		found[v.UnsafePointer()] = true
	}
	switch kind {
	case reflect.Pointer, reflect.Interface:
		reach(v.Elem(), found)
	case reflect.Struct:
		for _, field := range v.Fields() {
			reach(field, found)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, elem := range v.Seq2() {
			reach(elem, found)
		}
	}
}

func TestRoundTripAndClone(t *testing.T) {
	for name, c := range map[string]struct {
		codec     Codec[everything]
		wild, may bool
	}{
		"cbor keeps all":                 {CBOR[everything](), true, false},
		"json keeps tame values":         {JSON[everything](), false, false},
		"json keeps or refuses the rest": {JSON[everything](), true, true},
	} {
		b := bind(t, c.codec)
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			var v everything
			fill(t, reflect.ValueOf(&v).Elem(), 0, c.wild)
			want := dump(v)
			data, err := b.Encode(v)
			if err != nil && c.may {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			back, err := b.Decode(string(data))
			if err != nil || dump(back) != want {
				t.Fatalf("decoded %s, %v\nwant    %s", dump(back), err, want)
			}
			if clone := b.Clone(back); dump(clone) != want || dump(back) != want || shared(clone, back) {
				t.Fatalf("the clone differs or shares memory: %s", dump(clone))
			}
			copiesAndFits(t, b, v, len(data))
		}))
	}
}

// copiesAndFits checks Copy, and that a value is not refused under a limit that its payload meets.
func copiesAndFits[V any](t *rapid.T, b *Binding[V], v V, size int) {
	if copied, err := b.Copy(v); err != nil || dump(copied) != dump(v) || shared(copied, v) {
		t.Fatalf("the copy differs or shares memory: %s, %v", dump(copied), err)
	}
	b.MaxBytes = size
	defer func() { b.MaxBytes = maxBytes }()
	if _, err := b.Encode(v); err != nil {
		t.Fatalf("with a limit of %d: %v", size, err)
	}
}

// Encode's last check is diff, so it must see each difference that dump sees.
func TestDiffAgreesWithDump(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a, b everything
		fill(t, reflect.ValueOf(&a).Elem(), 0, true)
		b = a
		va, vb := reflect.ValueOf(&a).Elem(), reflect.ValueOf(&b).Elem()
		i := rapid.IntRange(1, vb.NumField()-1).Draw(t, "field")
		vb.Field(i).SetZero()
		fill(t, vb.Field(i), 1, true)
		d := diff(va, vb)
		if (d != nil) != (dump(a) != dump(b)) || d != nil && !strings.HasPrefix(d.path, "."+vb.Type().Field(i).Name) {
			t.Fatalf("diff says %v of\n%s\n%s", d, dump(a), dump(b))
		}
	})
}

func FuzzDecode(f *testing.F) {
	asCBOR, asJSON, asFigure, asString := bind(f, CBOR[everything]()), bind(f, JSON[everything]()), bind(f, figures()), bind(f, CBOR[string]())
	seed := everything{Extra: &Extra{}, Big: big.NewInt(1), At: moment, Tree: tree{Next: &tree{}}, Groups: map[int][]*audit{1: {{}}}}
	f.Add(encode(f, asCBOR, seed))
	f.Add(encode(f, asJSON, seed))
	f.Add(encode[figure](f, asFigure, &polygon{[][2]int{{1, 2}}}))
	f.Add(encode(f, asString, strings.Repeat("s", 30)))
	anyCBOR, anyJSON := bind(f, CBOR[document]()), bind(f, JSON[document]())
	f.Add(encode(f, anyCBOR, aDocument))
	f.Add(encode(f, anyJSON, aDocument))
	f.Fuzz(func(t *testing.T, payload string) {
		survives(t, anyCBOR, payload)
		survives(t, anyJSON, payload)
		survives(t, asCBOR, payload)
		survives(t, asJSON, payload)
		survives(t, asFigure, payload)
		var want string
		wantErr := cborDecoder.Unmarshal([]byte(payload), &want)
		if got, err := asString.Decode(payload); (err == nil) != (wantErr == nil) || err == nil && got != want {
			t.Errorf("got %q, %v; the library gives %q, %v", got, err, want, wantErr)
		}
	})
}

func survives[V any](t *testing.T, b *Binding[V], payload string) {
	before := strings.Clone(payload)
	v, err := b.Decode(payload)
	if payload != before || err != nil && strings.Contains(err.Error(), "panicked") {
		t.Fatalf("the payload changed, or %v", err)
	}
	if clone := b.Clone(v); dump(clone) != dump(v) || shared(clone, v) {
		t.Fatalf("the clone of %s differs or shares memory", dump(v))
	}
	if data, err := b.Encode(v); err == nil {
		if back, err := b.Decode(string(data)); err != nil || dump(back) != dump(v) {
			t.Fatalf("%s came back as %s, %v", dump(v), dump(back), err)
		}
	}
}
