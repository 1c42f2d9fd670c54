package values

import (
	"math/big"
	"reflect"
	"testing"
	"time"
)

// composed is a value that was built by reflection.
type composed struct {
	reflect.Value
	mutable bool // it holds a reference
}

// holders returns a value of each kind that can hold a part, with the part at each position.
func holders(part composed) (all []composed) {
	t := part.Type()
	all = append(all, composed{addressable(part.Value).Addr(), true})

	table := reflect.MakeMap(reflect.MapOf(reflect.TypeFor[int8](), t))
	for key := range int8(2) {
		table.SetMapIndex(reflect.ValueOf(key), part.Value)
	}
	slice, array := reflect.MakeSlice(reflect.SliceOf(t), 2, 2), reflect.New(reflect.ArrayOf(2, t)).Elem()
	for i := range 2 {
		slice.Index(i).Set(part.Value)
		array.Index(i).Set(part.Value)
	}
	all = append(all, composed{table, true}, composed{slice, true}, composed{array, part.mutable})

	for at := range 3 {
		plain := reflect.TypeFor[bool]()
		fields := []reflect.StructField{{Name: "A", Type: plain}, {Name: "B", Type: plain}, {Name: "C", Type: plain}}
		fields[at].Type = t
		record := reflect.New(reflect.StructOf(fields)).Elem()
		record.Field(at).Set(part.Value)
		all = append(all, composed{record, part.mutable})
	}
	return all
}

// compositions returns each kind of leaf by itself, in each holder, and in each holder of a holder.
func compositions() (all []composed) {
	for _, leaf := range []any{7, "text", time.Unix(7, 0).UTC()} {
		all = append(all, composed{reflect.ValueOf(leaf), false})
	}
	for _, leaf := range []any{[]byte{7}, []string{"text"}, []int64{7}, map[string]string{"k": "v"}, map[string]int{}, *big.NewInt(7)} {
		all = append(all, composed{reflect.ValueOf(leaf), true})
	}
	parts := all
	for range 2 {
		var wholes []composed
		for _, part := range parts {
			wholes = append(wholes, holders(part)...)
		}
		all = append(all, wholes...)
		parts = wholes
	}
	return all
}

func TestNoCopySharesAPartHoweverItIsHeld(t *testing.T) {
	for _, original := range compositions() {
		if flat(original.Type()) == original.mutable {
			t.Errorf("%v is flat: %t", original.Type(), original.mutable)
		}
		c := cloner{done: map[part]*detach{}}
		clone := c.compile(original.Type(), false).copy(original.Value)
		copied := addressable(original.Value)
		if err := copyGraph(copied, nil); err != nil || c.failed {
			t.Fatalf("%v cannot be cloned, or copied: %v", original.Type(), err)
		}
		want := dump(original.Interface())
		for how, got := range map[string]any{"cloned": clone.Interface(), "copied": copied.Interface()} {
			if dump(got) != want || shared(got, original.Interface()) {
				t.Errorf("%s was %s to %s, or shares memory", want, how, dump(got))
			}
		}
	}
}

func TestEachPartOfATypeCountsTowardsItsShape(t *testing.T) {
	for _, builtIn := range []bool{true, false} {
		owners := map[string]reflect.Type{}
		for _, value := range compositions() {
			shape := describe(value.Type(), nil, builtIn)
			if owner := owners[shape]; owner != nil && owner != value.Type() {
				t.Errorf("%v and %v have the shape %q", owner, value.Type(), shape)
			}
			owners[shape] = value.Type()
		}
	}
}
