package values

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// maxMessageDepth is protobuf's own limit on nested messages.
const maxMessageDepth = 10000

// isMessage says that t is a struct that protoc-gen-go wrote.
func isMessage(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return false
	}
	state := t.Field(0).Type
	return state.Name() == "MessageState" && state.PkgPath() == "google.golang.org/protobuf/internal/impl"
}

// holdsMessageData tells a message's data from the bookkeeping of protobuf's runtime.
func holdsMessageData(f reflect.StructField) bool {
	if f.IsExported() {
		return !strings.HasPrefix(f.Name, "XXX_")
	}
	return f.Name == "unknownFields" || strings.HasPrefix(f.Name, "xxx_hidden_")
}

func protobufFix(t reflect.Type) string {
	return fmt.Sprintf("Codec: protobuf.Codec[*%v](), from resicache/codec/protobuf", t)
}

// message holds the functions of a message type's protoiface.Methods, which are what
// proto.Marshal, Unmarshal and Equal call. Reaching them by reflection uses the
// protobuf runtime that the message has linked, and links none for other programs.
type message struct {
	protoReflect                      reflect.Value
	marshaler, unmarshaler, equalizer reflect.Value
}

var messages sync.Map // *message by pointer type

// messageOf returns nil unless the pointer type t is a message that its protoiface.Methods can keep alone.
func messageOf(t reflect.Type) *message {
	known, ok := messages.Load(t)
	if !ok {
		known, _ = messages.LoadOrStore(t, newMessage(t))
	}
	return known.(*message)
}

func newMessage(t reflect.Type) *message {
	if !isMessage(t.Elem()) {
		return nil
	}
	protoReflect, ok := t.MethodByName("ProtoReflect")
	if !ok { // a type defined as a message, which lacks its methods
		return nil
	}
	view := call(protoReflect.Func, reflect.New(t.Elem()))
	table := call(view.MethodByName("ProtoMethods"))
	if table.IsNil() || extensible(call(view.MethodByName("Descriptor")), map[string]bool{}) {
		return nil
	}
	table = table.Elem()
	m := &message{protoReflect.Func, table.FieldByName("Marshal"), table.FieldByName("Unmarshal"), table.FieldByName("Equal")}
	if m.marshaler.IsNil() || m.unmarshaler.IsNil() || m.equalizer.IsNil() {
		return nil
	}
	return m
}

// extensible says that a message, or one within it, may have extensions.
// Decoding those needs protobuf's registry, which only an import can reach.
func extensible(descriptor reflect.Value, seen map[string]bool) bool {
	if descriptor.IsNil() {
		return false
	}
	name := call(descriptor.MethodByName("FullName")).String()
	if seen[name] {
		return false
	}
	seen[name] = true
	ranges, fields := call(descriptor.MethodByName("ExtensionRanges")), call(descriptor.MethodByName("Fields"))
	if call(ranges.MethodByName("Len")).Int() > 0 {
		return true
	}
	for i := range int(call(fields.MethodByName("Len")).Int()) {
		field := call(fields.MethodByName("Get"), reflect.ValueOf(i))
		if extensible(call(field.MethodByName("Message")), seen) {
			return true
		}
	}
	return false
}

func call(f reflect.Value, args ...reflect.Value) reflect.Value { return f.Call(args)[0] }

// inputOf returns the zero value of f's argument.
func inputOf(f reflect.Value) reflect.Value { return reflect.New(f.Type().In(0)).Elem() }

// marshal returns nil only for a nil message.
func (m *message) marshal(v reflect.Value) ([]byte, error) {
	if v.IsNil() {
		return nil, nil
	}
	in := inputOf(m.marshaler)
	in.FieldByName("Message").Set(call(m.protoReflect, v))
	in.FieldByName("Buf").SetBytes([]byte{})
	out := m.marshaler.Call([]reflect.Value{in})
	err, _ := out[1].Interface().(error)
	return out[0].FieldByName("Buf").Bytes(), err
}

func (m *message) unmarshal(v reflect.Value, data []byte) error {
	v.Set(reflect.New(v.Type().Elem()))
	in := inputOf(m.unmarshaler)
	in.FieldByName("Message").Set(call(m.protoReflect, v))
	in.FieldByName("Buf").SetBytes(data)
	in.FieldByName("Depth").SetInt(maxMessageDepth)
	err, _ := m.unmarshaler.Call([]reflect.Value{in})[1].Interface().(error)
	return err
}

func (m *message) equal(a, b reflect.Value) bool {
	in := inputOf(m.equalizer)
	in.FieldByName("MessageA").Set(call(m.protoReflect, a))
	in.FieldByName("MessageB").Set(call(m.protoReflect, b))
	return call(m.equalizer, in).FieldByName("Equal").Bool()
}

// Protobuf returns c, whose payload is a protobuf message, with a check of the size before encoding.
func Protobuf[V any](c Codec[V]) Codec[V] { return measuredMessages[V]{c} }

type measuredMessages[V any] struct{ Codec[V] }

func (c measuredMessages[V]) Marshal(v V) ([]byte, error) { return c.marshalWithin(v, maxBytes) }

func (c measuredMessages[V]) marshalWithin(v V, limit int) ([]byte, error) {
	if body := reflect.Indirect(reflect.ValueOf(v)); body.IsValid() {
		m := meter{left: limit}
		if err := m.message(body, 0); err != nil {
			return nil, err
		}
	}
	return c.Codec.Marshal(v)
}
