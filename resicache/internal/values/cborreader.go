package values

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/fxamacker/cbor/v2"
)

// The major types of RFC 8949, and the items that the reader looks for.
const (
	majorNegative = 1
	majorText     = 3
	majorArray    = 4
	majorMap      = 5
	majorTag      = 6

	cborFalse = 0xf4
	cborTrue  = 0xf5
	cborNull  = 0xf6
	labelTag  = 27 // an object as [type name, value]
)

const errWrongItem = refusal("the payload does not fit the type")

func cborLabelled(name string, form any) any {
	return cbor.Tag{Number: labelTag, Content: [2]any{name, form}}
}

// cborReader follows a plan down to each any and each adapter, for which the library
// has no hook, and leaves all other parts to the library. Its data is well-formed,
// so the depth is bounded and no length points past the end.
type cborReader struct {
	*planner
	data []byte
}

func (r *cborReader) major() byte { return r.data[0] >> 5 }

// head consumes the head of an item of the given major type, and returns its argument.
func (r *cborReader) head(major byte) (uint64, error) {
	if r.major() != major {
		return 0, errWrongItem
	}
	const firstLong = 24 // From here the argument follows, in 1, 2, 4 or 8 bytes.
	argument := uint64(r.data[0] & 0x1f)
	r.data = r.data[1:]
	if argument < firstLong {
		return argument, nil
	}
	width := 1 << (argument - firstLong)
	argument = 0
	for _, b := range r.data[:width] {
		argument = argument<<8 | uint64(b)
	}
	r.data = r.data[width:]
	return argument, nil
}

func (r *cborReader) text() (string, error) {
	length, err := r.head(majorText)
	text := string(r.data[:length])
	r.data = r.data[length:]
	return text, err
}

func (r *cborReader) library(into any) (err error) {
	r.data, err = cborDecoder.UnmarshalFirst(r.data, into)
	return err
}

// read decodes the next item into v, which is addressable and zero.
func (r *cborReader) read(n *plan, v reflect.Value) error {
	switch kind := v.Kind(); {
	case n.asIs || n.own != nil:
		return r.library(v.Addr().Interface())
	case r.data[0] == cborNull:
		r.data = r.data[1:]
		return nil
	case n.adapter != nil:
		return n.adapter.load(v, func(stored reflect.Value) error { return r.read(n.elem, stored) })
	case kind == reflect.Interface:
		return r.readAny(pointerTo[any](v))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return r.read(n.elem, v.Elem())
	case kind == reflect.Struct:
		return r.readStruct(n, v)
	case kind == reflect.Map:
		return r.readMap(n, v)
	}
	return r.readList(n, v)
}

func (r *cborReader) readList(n *plan, v reflect.Value) error {
	length, err := r.head(majorArray)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), int(length), int(length)))
	}
	if v.Len() != int(length) {
		return errWrongItem
	}
	for i := 0; err == nil && i < v.Len(); i++ {
		err = r.read(n.elem, v.Index(i))
	}
	return err
}

func (r *cborReader) readMap(n *plan, v reflect.Value) error {
	length, err := r.head(majorMap)
	if err != nil {
		return err
	}
	t := v.Type()
	v.Set(reflect.MakeMapWithSize(t, int(length)))
	key, elem := reflect.New(t.Key()), reflect.New(t.Elem()).Elem()
	for range length {
		key.Elem().SetZero()
		elem.SetZero()
		if err := r.library(key.Interface()); err != nil {
			return err
		}
		if err := r.read(n.elem, elem); err != nil {
			return err
		}
		v.SetMapIndex(key.Elem(), elem)
	}
	return nil
}

func (r *cborReader) readStruct(n *plan, v reflect.Value) error {
	if r.major() == majorArray { // the toarray option
		length, err := r.head(majorArray)
		if int(length) != len(n.fields) {
			return errWrongItem
		}
		for i := 0; err == nil && i < len(n.fields); i++ {
			err = r.readField(&n.fields[i], v)
		}
		return err
	}
	length, err := r.head(majorMap)
	if err != nil {
		return err
	}
	for range length {
		name, err := r.fieldName()
		i := slices.IndexFunc(n.fields, func(f field) bool { return f.name == name })
		if err != nil || i < 0 {
			return errWrongItem
		}
		if err := r.readField(&n.fields[i], v); err != nil {
			return err
		}
	}
	return nil
}

func (r *cborReader) fieldName() (string, error) {
	if r.major() > majorNegative {
		return r.text()
	}
	var number int64 // the keyasint option
	err := r.library(&number)
	return strconv.FormatInt(number, 10), err
}

// readField makes the embedded pointers on the way to the field.
func (r *cborReader) readField(f *field, v reflect.Value) error {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return r.read(f.plan, v)
}

func (r *cborReader) readAny(into *any) (err error) {
	switch first := r.data[0]; {
	case first == cborNull:
		r.data = r.data[1:]
	case first == cborFalse || first == cborTrue:
		*into = first == cborTrue
		r.data = r.data[1:]
	case r.major() == majorText:
		*into, err = r.text()
	case r.major() == majorArray:
		*into, err = r.readArray()
	case r.major() == majorMap:
		*into, err = r.readObject()
	case r.major() == majorTag:
		*into, err = r.readLabelled()
	default:
		var number float64
		err = r.library(&number)
		*into = number
	}
	return err
}

func (r *cborReader) readArray() ([]any, error) {
	length, err := r.head(majorArray)
	array := make([]any, length)
	for i := 0; err == nil && i < len(array); i++ {
		err = r.readAny(&array[i])
	}
	return array, err
}

func (r *cborReader) readObject() (map[string]any, error) {
	length, err := r.head(majorMap)
	object := make(map[string]any, length)
	for range length {
		name, err := r.text()
		if err != nil {
			return nil, err
		}
		var member any
		if err := r.readAny(&member); err != nil {
			return nil, err
		}
		object[name] = member
	}
	return object, err
}

func (r *cborReader) readLabelled() (any, error) {
	if tag, err := r.head(majorTag); err != nil || tag != labelTag {
		return nil, errWrongItem
	}
	if length, err := r.head(majorArray); err != nil || length != 2 {
		return nil, errWrongItem
	}
	name, err := r.text()
	t := dynamicTypes()[name]
	if err != nil || t == nil {
		return nil, errWrongItem
	}
	held := reflect.New(t).Elem()
	err = r.read(r.plans[t], held)
	return held.Interface(), err
}
