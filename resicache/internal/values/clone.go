package values

import (
	"maps"
	"math/big"
	"reflect"
	"slices"
	"unsafe"
)

func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() == 0 || flat(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(immutable, t.ConvertibleTo) ||
			!slices.ContainsFunc(fieldsOf(t), func(f reflect.StructField) bool { return !flat(f.Type) })
	}
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}

// detach turns the shallow copy at p into a deep one.
type detach func(p unsafe.Pointer)

// cloneFunc returns a deep copy of V, or nil. Only the libraries are known to
// decode trees: other code may build a cycle out of a recursive type.
func cloneFunc[V any](members map[string]reflect.Type, trees bool) func(V) V {
	t := reflect.TypeFor[V]()
	if flat(t) {
		return func(v V) V { return v }
	}
	c := cloner{trees: trees, done: map[reflect.Type]*detach{}}
	var root detach
	if members == nil {
		root = c.compile(t)
	} else {
		root = c.oneOf(t, members)
	}
	if c.failed {
		return nil
	}
	return func(v V) V {
		root(unsafe.Pointer(&v))
		return v
	}
}

type cloner struct {
	trees, failed bool
	done          map[reflect.Type]*detach
}

func (c *cloner) oneOf(t reflect.Type, members map[string]reflect.Type) detach {
	each := map[reflect.Type]detach{}
	for _, member := range members {
		each[member] = c.compile(member)
	}
	return func(p unsafe.Pointer) {
		if v := reflect.NewAt(t, p).Elem(); !v.IsNil() && each[v.Elem().Type()] != nil {
			member := addressable(v.Elem())
			each[member.Type()](member.Addr().UnsafePointer())
			v.Set(member)
		}
	}
}

// compile returns nil for a type that has nothing to detach.
func (c *cloner) compile(t reflect.Type) detach {
	if flat(t) {
		return nil
	}
	d := c.done[t]
	if d == nil {
		d = new(detach)
		c.done[t] = d
		*d = c.build(t)
	} else if *d == nil { // t is recursive.
		c.failed = c.failed || !c.trees
		return func(p unsafe.Pointer) { (*d)(p) }
	}
	return *d
}

func typed[T any](clone func(T) T) detach {
	return func(p unsafe.Pointer) { *(*T)(p) = clone(*(*T)(p)) }
}

// common types are copied without reflection, and so are types defined as them.
var common = map[reflect.Type]detach{
	bytesType:                            typed(slices.Clone[[]byte]),
	reflect.TypeFor[[]string]():          typed(slices.Clone[[]string]),
	reflect.TypeFor[[]int64]():           typed(slices.Clone[[]int64]),
	reflect.TypeFor[map[string]string](): typed(maps.Clone[map[string]string]),
	bigIntType:                           typed(func(x big.Int) big.Int { return *new(big.Int).Set(&x) }),
}

func (c *cloner) build(t reflect.Type) detach {
	for like, d := range common {
		if t.Kind() == like.Kind() && t.ConvertibleTo(like) {
			return d
		}
	}
	switch t.Kind() {
	case reflect.Struct:
		var offsets []uintptr
		var parts []detach
		for _, f := range fieldsOf(t) {
			if !f.IsExported() && !flat(f.Type) && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				c.failed = true // Only its owner knows what a copy must do.
			} else if d := c.compile(f.Type); d != nil {
				offsets, parts = append(offsets, f.Offset), append(parts, d)
			}
		}
		return func(p unsafe.Pointer) {
			for i, d := range parts {
				d(unsafe.Add(p, offsets[i]))
			}
		}
	case reflect.Array:
		elem, n, size := c.compile(t.Elem()), t.Len(), t.Elem().Size()
		return func(p unsafe.Pointer) { elem.each(p, n, size) }
	case reflect.Pointer:
		elem, to := c.compile(t.Elem()), t.Elem()
		return func(p unsafe.Pointer) {
			if at := (*unsafe.Pointer)(p); *at != nil {
				*at = addressable(reflect.NewAt(to, *at).Elem()).Addr().UnsafePointer()
				elem.each(*at, 1, 0)
			}
		}
	case reflect.Slice:
		elem, size := c.compile(t.Elem()), t.Elem().Size()
		return func(p unsafe.Pointer) {
			if v := reflect.NewAt(t, p).Elem(); v.Cap() > 0 {
				fresh := reflect.MakeSlice(t, v.Len(), v.Len())
				reflect.Copy(fresh, v)
				elem.each(fresh.UnsafePointer(), v.Len(), size)
				v.Set(fresh)
			}
		}
	case reflect.Map:
		elem := c.compile(t.Elem())
		c.failed = c.failed || !flat(t.Key())
		return func(p unsafe.Pointer) {
			if v := reflect.NewAt(t, p).Elem(); !v.IsNil() {
				fresh, key, value := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem())
				for it := v.MapRange(); it.Next(); {
					key.SetIterKey(it)
					value.Elem().SetIterValue(it)
					elem.each(value.UnsafePointer(), 1, 0)
					fresh.SetMapIndex(key, value.Elem())
				}
				v.Set(fresh)
			}
		}
	}
	c.failed = true
	return nil
}

// each detaches the n elements of an array.
func (d detach) each(p unsafe.Pointer, n int, size uintptr) {
	for i := 0; d != nil && i < n; i++ {
		d(unsafe.Add(p, uintptr(i)*size))
	}
}
