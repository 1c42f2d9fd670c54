// Package protobuf stores protobuf messages in their wire format.
//
// It is a package of its own so that importing resicache does not link protobuf.
// The default codec keeps most generated messages too. This one also keeps those
// that can have extensions, and decodes faster.
package protobuf

import (
	"google.golang.org/protobuf/proto"

	"github.com/resicache/resicache-go/resicache/codec"
	"github.com/resicache/resicache-go/resicache/internal/values"
)

// Codec returns the codec for M, a pointer to a generated message. A nil message
// comes back nil. The codec's name is "protobuf/" and the message's full name.
func Codec[M interface {
	proto.Message
	*T
}, T any]() codec.Codec[M] {
	return values.Protobuf[M](wire[M, T]{})
}

// nilPayload stands for a nil message. No message starts with it: there is no field 0.
const nilPayload = "\x00"

type wire[M interface {
	proto.Message
	*T
}, T any] struct{}

func (wire[M, T]) Name() string {
	return "protobuf/" + string(M(nil).ProtoReflect().Descriptor().FullName())
}

func (wire[M, T]) Marshal(m M) ([]byte, error) {
	if m == nil {
		return []byte(nilPayload), nil
	}
	return proto.Marshal(m)
}

func (wire[M, T]) Unmarshal(data []byte) (M, error) {
	if string(data) == nilPayload {
		return nil, nil
	}
	m := M(new(T))
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	return m, nil
}
