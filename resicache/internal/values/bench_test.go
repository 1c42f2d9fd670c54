package values

import (
	"strings"
	"testing"
)

func BenchmarkValues(b *testing.B) {
	type order struct {
		Shop   *shop
		Lines  []audit
		Labels map[string]string
		Counts map[string]int
	}
	measure(b, "shop", CBOR[shop](), aShop)
	measure(b, "shop-json", JSON[shop](), aShop)
	measure(b, "nested", CBOR[order](), order{
		&aShop, []audit{{"ann", []int{1, 2}}, {"bo", []int{3}}},
		map[string]string{"tier": "gold", "region": "north"}, map[string]int{"views": 3, "likes": 4},
	})
	column := map[string]any{"name": "tea", "price": 2.5, "stock": 7, "tags": []any{"green", "loose"}, "origin": map[string]any{"organic": true}}
	measure(b, "any", CBOR[map[string]any](), column)
	measure(b, "any-json", JSON[map[string]any](), column)
	for _, size := range []struct {
		name string
		n    int
	}{{"16KiB", 16 << 10}, {"1MiB", 1 << 20}} {
		measure(b, "string-"+size.name, CBOR[string](), strings.Repeat("s", size.n))
		measure(b, "bytes-"+size.name, CBOR[[]byte](), make([]byte, size.n))
		measure(b, "field-"+size.name, CBOR[shop](), shop{Name: strings.Repeat("s", size.n)})
	}
}

func measure[V any](b *testing.B, name string, c Codec[V], v V) {
	binding := bind(b, c)
	payload := encode(b, binding, v)
	run := func(op string, f func() error) {
		b.Run(name+"/"+op, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(payload)), "payload-B")
		})
	}
	run("encode", func() error { return second(binding.Encode(v)) })
	run("decode", func() error { return second(binding.Decode(payload)) })
	run("clone", func() error { binding.Clone(v); return nil })
}
