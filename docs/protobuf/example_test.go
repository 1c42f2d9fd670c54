package protobuf_test

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/resicache/resicache-go/resicache/codec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Proto stores messages of the generated pointer type M.
type Proto[M proto.Message] struct{}

func (Proto[M]) Name() string {
	var m M
	return "protobuf/" + string(m.ProtoReflect().Descriptor().FullName())
}

func (Proto[M]) Marshal(m M) ([]byte, error) { return proto.Marshal(m) }

func (Proto[M]) Unmarshal(data []byte) (M, error) {
	var m M
	m = m.ProtoReflect().New().Interface().(M)
	return m, proto.Unmarshal(data, m)
}

func Example() {
	var settings codec.Codec[*structpb.Struct] = Proto[*structpb.Struct]{}

	sent, _ := structpb.NewStruct(map[string]any{"theme": "dark"})
	data, _ := settings.Marshal(sent)
	got, err := settings.Unmarshal(data)
	fmt.Println(settings.Name(), got.AsMap(), err)
	// Output: protobuf/google.protobuf.Struct map[theme:dark] <nil>
}
