package values

import (
	"maps"
	"math/big"
	"reflect"
	"slices"
	"unsafe"
)

// detach turns an addressable shallow copy into a deep one. It is nil for a flat type.
type detach func(reflect.Value)

// cloner compiles a detach for each part of a type.
type cloner struct {
	members map[string]reflect.Type
	done    map[part]*detach
	failed  bool
}

// part is a type, and whether the library decodes it: other code may build cycles.
type part struct {
	reflect.Type
	tree bool
}

func cloneFunc[V any](members map[string]reflect.Type, builtIn bool) func(V) V {
	c := cloner{members: members, done: map[part]*detach{}}
	switch root := c.compile(reflect.TypeFor[V](), builtIn); {
	case c.failed:
		return nil
	case root == nil:
		return func(v V) V { return v }
	default:
		return func(v V) V {
			root(reflect.ValueOf(&v).Elem())
			return v
		}
	}
}

func (c *cloner) compile(t reflect.Type, tree bool) detach {
	p := part{t, tree && !unmarshalsItself(t)}
	d := c.done[p]
	switch {
	case flat(t):
		return nil
	case d == nil:
		d = new(detach)
		c.done[p] = d
		*d = c.build(t, p.tree)
	case *d == nil: // t is recursive.
		c.failed = c.failed || !p.tree
		return func(v reflect.Value) { (*d)(v) }
	}
	return *d
}

func typed[T any](clone func(T) T) detach {
	return func(v reflect.Value) {
		p := (*T)(unsafe.Pointer(v.UnsafeAddr()))
		*p = clone(*p)
	}
}

// common types are copied without reflection.
var common = map[reflect.Type]detach{
	reflect.TypeFor[[]byte]():            typed(slices.Clone[[]byte]),
	reflect.TypeFor[[]string]():          typed(slices.Clone[[]string]),
	reflect.TypeFor[[]int]():             typed(slices.Clone[[]int]),
	reflect.TypeFor[[]int64]():           typed(slices.Clone[[]int64]),
	reflect.TypeFor[map[string]string](): typed(maps.Clone[map[string]string]),
	reflect.TypeFor[map[string]int]():    typed(maps.Clone[map[string]int]),
	locationType:                         func(reflect.Value) {}, // It never changes.
	bigIntType:                           typed(func(x big.Int) big.Int { return *new(big.Int).Set(&x) }),
}

func (c *cloner) build(t reflect.Type, tree bool) detach {
	switch kind := t.Kind(); {
	case common[t] != nil:
		return common[t]
	case kind == reflect.Struct:
		var parts []detach
		for f := range t.Fields() {
			// Only its owner knows how to copy what an unexported field points to.
			if f.IsExported() || flat(f.Type) || f.Anonymous && f.Type.Kind() == reflect.Struct {
				parts = append(parts, c.compile(f.Type, tree))
			}
		}
		c.failed = c.failed || len(parts) < t.NumField()
		return func(v reflect.Value) {
			for i, d := range parts {
				if d != nil {
					d(v.Field(i))
				}
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		elem := c.compile(t.Elem(), tree)
		return func(v reflect.Value) {
			if kind == reflect.Slice && v.Cap() > 0 {
				fresh := reflect.MakeSlice(t, v.Len(), v.Len())
				reflect.Copy(fresh, v)
				v.Set(fresh)
			}
			for i := 0; elem != nil && i < v.Len(); i++ {
				elem(v.Index(i))
			}
		}
	case kind == reflect.Pointer:
		elem := c.compile(t.Elem(), tree)
		return func(v reflect.Value) {
			if !v.IsNil() {
				v.Set(elem.copy(v.Elem()).Addr())
			}
		}
	case kind == reflect.Map && flat(t.Key()):
		elem := c.compile(t.Elem(), tree)
		return func(v reflect.Value) {
			if !v.IsNil() {
				fresh, key, value := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
				for it := v.MapRange(); it.Next(); {
					key.SetIterKey(it)
					if value.SetIterValue(it); elem != nil {
						elem(value)
					}
					fresh.SetMapIndex(key, value)
				}
				v.Set(fresh)
			}
		}
	case kind == reflect.Interface && tree:
		return c.buildInterface(t)
	}
	c.failed = true
	return nil
}

// buildInterface serves an any, or the whole of a OneOf: Bind allows no other interface.
func (c *cloner) buildInterface(t reflect.Type) detach {
	each := map[reflect.Type]detach{}
	for _, member := range c.members {
		each[member] = c.compile(member, true)
	}
	if isAny(t) {
		for _, dynamic := range dynamicTypes() {
			each[dynamic] = c.compile(dynamic, true)
		}
	}
	return func(v reflect.Value) {
		if v.IsNil() {
			return
		}
		if d := each[v.Elem().Type()]; d != nil {
			v.Set(d.copy(v.Elem()))
		}
	}
}

func (d detach) copy(v reflect.Value) reflect.Value {
	if v = addressable(v); d != nil {
		d(v)
	}
	return v
}
