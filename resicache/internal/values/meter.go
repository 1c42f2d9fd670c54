package values

import (
	"math/big"
	"reflect"
)

const (
	// maxDepth bounds the structs, pointers, slices, arrays and maps around any part of a value.
	maxDepth = 1000
	// maxBytes is the largest Options.MaxValueBytes. It applies to a codec that is called directly.
	maxBytes = 256 << 20
)

// ErrTooLarge means that a value was not encoded, since its payload would pass the limit.
const ErrTooLarge = refusal("the value is too large")

// meter counts the bytes that a value is sure to take. A part counts once for each
// path to it, as it does in the payload. Every part takes at least a byte, so the
// limit bounds this walk, and each later walk over a value that has passed.
type meter struct {
	*format
	left int
}

// measure refuses a value that is too large or too deep, or whose any holds an unlisted type.
func (f *format) measure(n *plan, v reflect.Value, limit int) error {
	m := meter{f, limit}
	return m.value(n, v, 0)
}

func (m *meter) count(size int) error {
	if size > m.left {
		return ErrTooLarge
	}
	m.left -= size
	return nil
}

func tooDeep(t reflect.Type, limit int) error {
	return refuse("%v is in a cycle, or more than %d levels deep", t, limit)
}

func (m *meter) value(n *plan, v reflect.Value, depth int) error {
	switch t, kind := v.Type(), v.Kind(); {
	case depth > maxDepth && !n.asIs:
		return tooDeep(t, maxDepth)
	case t == rawType && !v.IsNil():
		return m.count(max(1, v.Len()))
	case n.own != nil || n.adapter != nil:
		return m.opaque(n, v)
	case kind == reflect.String:
		return m.count(1 + v.Len())
	case t == bigIntType:
		return m.count(1 + pointerTo[big.Int](v).BitLen()/8)
	case scalar(t) || t == timeType:
		return m.count(1)
	case kind == reflect.Struct:
		return m.fields(n, v, depth)
	case kind != reflect.Array && v.IsNil():
		return m.count(1)
	case kind == reflect.Pointer:
		return m.value(n.elem, v.Elem(), depth+1)
	case kind == reflect.Interface:
		return m.held(v.Elem(), depth)
	case kind == reflect.Map:
		return m.pairs(n, v, depth)
	case v.Len() > m.left:
		return ErrTooLarge
	case scalar(t.Elem()) && t.Elem().Kind() != reflect.String && n.elem.own == nil:
		return m.count(1 + v.Len())
	}
	err := m.count(1)
	for i := 0; err == nil && i < v.Len(); i++ {
		err = m.value(n.elem, v.Index(i), depth+1)
	}
	return err
}

func (m *meter) fields(n *plan, v reflect.Value, depth int) error {
	for i := range n.fields {
		f := &n.fields[i]
		value, err := v.FieldByIndexErr(f.index)
		if err != nil || f.isLeftOut(value) { // The error is a nil embedded pointer.
			continue
		}
		if err := m.count(f.label); err != nil {
			return err
		}
		if err := m.value(f.plan, value, depth+1); err != nil {
			return err
		}
	}
	return m.count(1)
}

func (m *meter) pairs(n *plan, v reflect.Value, depth int) error {
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		if err := m.key(n.key, key, depth+1); err != nil {
			return err
		}
		if err := m.value(n.elem, elem, depth+1); err != nil {
			return err
		}
	}
	return m.count(1)
}

// key allows for JSON, which does not call MarshalJSON on a key.
func (m *meter) key(n *plan, v reflect.Value, depth int) error {
	switch {
	case n.own == nil || !m.json:
		return m.value(n, v, depth)
	case v.Kind() == reflect.String:
		return m.count(1 + v.Len())
	}
	return m.count(1)
}

func (m *meter) held(v reflect.Value, depth int) error {
	name, listed := dynamicNames()[v.Type()]
	if !listed {
		return refuse("an any holds a %v, whose type would be lost: give that part a concrete type", v.Type())
	}
	if !m.impliesType(v) {
		depth++ // The label is a level of the payload.
		if err := m.count(len(name)); err != nil {
			return err
		}
	}
	return m.value(m.plans[v.Type()], addressable(v), depth)
}

// opaque measures a part that is encoded by other code. Only running that code gives the size.
func (m *meter) opaque(n *plan, v reflect.Value) error {
	if body := reflect.Indirect(v); body.IsValid() && isMessage(body.Type()) {
		trial := *m
		if err := trial.message(body, 0); err != nil {
			return err
		}
	}
	data, err := m.write(n, v)
	if err != nil {
		return err
	}
	return m.count(max(1, len(data)))
}

// message measures a part of a protobuf message. proto.Size would follow every path to its end.
func (m *meter) message(v reflect.Value, depth int) (err error) {
	switch t := v.Type(); v.Kind() {
	case reflect.String:
		return m.count(v.Len())
	case reflect.Pointer, reflect.Interface:
		if depth > 3*maxMessageDepth { // A oneof adds an interface and a pointer to each level.
			return tooDeep(t, maxMessageDepth)
		}
		if v.IsNil() {
			return nil
		}
		if v.Elem().Kind() == reflect.Struct {
			err = m.count(1)
		}
		if err == nil {
			err = m.message(v.Elem(), depth+1)
		}
	case reflect.Struct:
		for i := 0; err == nil && i < t.NumField(); i++ {
			if holdsMessageData(t.Field(i)) {
				err = m.message(v.Field(i), depth)
			}
		}
	case reflect.Slice:
		err = m.count(v.Len())
		for i := 0; err == nil && !isBytes(t) && i < v.Len(); i++ {
			err = m.message(v.Index(i), depth)
		}
	case reflect.Map:
		err = m.count(v.Len())
		for it := v.MapRange(); err == nil && it.Next(); {
			if err = m.message(it.Key(), depth); err == nil {
				err = m.message(it.Value(), depth)
			}
		}
	}
	return err
}
