package values

import (
	"math/big"
	"reflect"
	"unsafe"
)

// graph copies a value that may be of any depth, and have shared parts and cycles.
// It finds all the memory that the value reaches, copies each piece once, and then
// points the references in the copies at the copies.
type graph struct {
	format  *format // nil under a codec that is not built in
	root    unsafe.Pointer
	spans   map[grid][]span
	visited map[element]int // the index past a visited run that starts at the element
	maps    map[reference]*mapCopy
	opaques map[opaquePart]reflect.Value
	pending []reflect.Value // addressable values that are yet to be searched
	types   map[reflect.Type]handling
}

type (
	element struct {
		grid  grid
		index int
	}
	reference struct {
		t       reflect.Type
		address unsafe.Pointer
	}
	mapCopy struct{ original, copy reflect.Value }
	// opaquePart identifies a value by its own memory, so that shallow copies of it are copied once.
	opaquePart struct {
		t      reflect.Type
		memory string
	}
)

// handling is how the values of a type are copied.
type handling int

const (
	byAssignment handling = iota + 1
	byParts
	byMessageFields
	byCodec
)

// copyGraph turns the addressable shallow copy v into a deep one.
func copyGraph(v reflect.Value, f *format) error {
	g := graph{
		format: f, root: v.Addr().UnsafePointer(), pending: []reflect.Value{v}, spans: map[grid][]span{}, visited: map[element]int{},
		maps: map[reference]*mapCopy{}, opaques: map[opaquePart]reflect.Value{}, types: map[reflect.Type]handling{},
	}
	for len(g.pending) > 0 {
		last := len(g.pending) - 1
		next := g.pending[last]
		g.pending = g.pending[:last]
		if err := g.eachReference(next, false); err != nil {
			return err
		}
	}
	g.copySpans()
	if err := g.relinkCopies(); err != nil {
		return err
	}
	return g.eachReference(v, true)
}

func (g *graph) handling(t reflect.Type) handling {
	if h := g.types[t]; h != 0 {
		return h
	}
	h := byParts
	switch {
	case flat(t) || t == locationType:
		h = byAssignment
	case isMessage(t):
		h = byMessageFields
	case t == bigIntType:
		h = byCodec
	case g.format != nil && g.format.plans[t] != nil && !isBytes(t) && t.Kind() != reflect.Pointer:
		if n := g.format.plans[t]; n.own != nil || n.adapter != nil {
			h = byCodec
		}
	}
	g.types[t] = h
	return h
}

// eachReference goes through the addressable value v without following its
// references. It notes where they lead or, if relink is set, points them at the copies.
func (g *graph) eachReference(v reflect.Value, relink bool) (err error) {
	switch h, kind := g.handling(v.Type()), v.Kind(); {
	case h == byAssignment:
	case h == byCodec:
		if relink {
			err = g.replaceOpaque(v)
		}
	case kind == reflect.Struct:
		err = g.eachField(v, h, relink)
	case kind == reflect.Array:
		for i := 0; err == nil && i < v.Len(); i++ {
			err = g.eachReference(v.Index(i), relink)
		}
	case v.IsZero():
	case kind == reflect.Interface:
		err = g.eachInInterface(v, relink)
	case kind == reflect.Map && relink:
		v.Set(g.maps[reference{v.Type(), v.UnsafePointer()}].copy)
	case kind == reflect.Map:
		err = g.noteMap(v)
	case kind != reflect.Pointer && kind != reflect.Slice:
		err = refuse("a %v cannot be copied", v.Type())
	case relink:
		g.relinkSpan(v)
	default:
		g.noteSpan(v)
	}
	return err
}

func (g *graph) eachField(v reflect.Value, h handling, relink bool) error {
	for i := range v.NumField() {
		f, value := v.Type().Field(i), expose(v.Field(i))
		switch {
		case h == byMessageFields && i == 0: // Protobuf's runtime sets the state up again.
			if relink {
				value.SetZero()
			}
		case f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct || h == byMessageFields && holdsMessageData(f):
			if err := g.eachReference(value, relink); err != nil {
				return err
			}
		case g.handling(f.Type) != byAssignment && !value.IsZero():
			return refuse("only %v's own code can copy its field %s", v.Type(), f.Name)
		}
	}
	return nil
}

func (g *graph) eachInInterface(v reflect.Value, relink bool) error {
	t := v.Elem().Type()
	if g.handling(t) == byAssignment {
		return nil
	}
	// These could hold interfaces in turn, whose sharing cannot be seen. Only OneOf stores them, as a whole value.
	if v.Addr().UnsafePointer() != g.root && (t.Kind() == reflect.Struct || t.Kind() == reflect.Array) {
		return refuse("a %v in an interface cannot be copied", t)
	}
	held := addressable(v.Elem())
	err := g.eachReference(held, relink)
	if relink {
		v.Set(held)
	}
	return err
}

func (g *graph) noteMap(v reflect.Value) error {
	t := v.Type()
	id := reference{t, v.UnsafePointer()}
	if g.maps[id] != nil {
		return nil
	}
	if g.handling(t.Key()) != byAssignment {
		return refuse("the keys of a %v cannot be copied", t)
	}
	g.maps[id] = &mapCopy{addressable(v), reflect.MakeMapWithSize(t, v.Len())}
	for it := v.MapRange(); g.handling(t.Elem()) != byAssignment && it.Next(); {
		g.pending = append(g.pending, addressable(it.Value()))
	}
	return nil
}

func (g *graph) noteSpan(v reflect.Value) {
	on, s := spanOf(v)
	if s.length == 0 {
		return
	}
	g.spans[on] = append(g.spans[on], s)
	if g.handling(on.elem) == byAssignment {
		return
	}
	elems := reflect.SliceAt(on.elem, s.start, s.length)
	first := on.index(s.start)
	end := first + s.length
	// Skipping visited runs keeps overlapping slices from costing the sum of their lengths.
	for i := first; i < end; {
		next, visited := g.visited[element{on, i}]
		g.visited[element{on, i}] = max(next, end)
		if !visited {
			g.pending = append(g.pending, elems.Index(i-first))
			next = i + 1
		}
		i = next
	}
}

// copySpans makes a shallow copy of each piece of memory.
func (g *graph) copySpans() {
	for on, spans := range g.spans {
		spans = on.merge(spans)
		for i := range spans {
			s := &spans[i]
			s.copy = reflect.MakeSlice(reflect.SliceOf(on.elem), s.length, s.length)
			reflect.Copy(s.copy, reflect.SliceAt(on.elem, s.start, s.length))
		}
		g.spans[on] = spans
	}
}

// relinkCopies also fills the copies of the maps.
func (g *graph) relinkCopies() error {
	for on, spans := range g.spans {
		if g.handling(on.elem) == byAssignment {
			continue
		}
		for _, s := range spans {
			for i := range s.length {
				if err := g.eachReference(s.copy.Index(i), true); err != nil {
					return err
				}
			}
		}
	}
	for _, m := range g.maps {
		for key, elem := range m.original.Seq2() {
			elem = addressable(elem)
			if err := g.eachReference(elem, true); err != nil {
				return err
			}
			m.copy.SetMapIndex(key, elem)
		}
	}
	return nil
}

func (g *graph) relinkSpan(v reflect.Value) {
	switch on, s := spanOf(v); {
	case s.length > 0 && v.Kind() == reflect.Pointer:
		v.Set(on.copyOf(s, g.spans[on]).Index(0).Addr())
	case s.length > 0:
		v.Set(on.copyOf(s, g.spans[on]))
	case v.Kind() == reflect.Slice: // Its spare capacity is memory to share.
		v.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
	}
}

// replaceOpaque copies a value whose fields only its own code understands.
func (g *graph) replaceOpaque(v reflect.Value) (err error) {
	if v.IsZero() {
		return nil
	}
	part := opaquePart{v.Type(), string(unsafe.Slice(pointerTo[byte](v), v.Type().Size()))}
	fresh, done := g.opaques[part]
	switch {
	case done:
	case v.Type() == bigIntType:
		fresh = reflect.ValueOf(new(big.Int).Set(pointerTo[big.Int](v))).Elem()
	default:
		fresh, err = g.format.roundTrip(v)
	}
	g.opaques[part] = fresh
	v.Set(fresh)
	return err
}
