package protobuf_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/gofeaturespb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
	"github.com/resicache/resicache-go/resicache/codec/protobuf"
	"github.com/resicache/resicache-go/resicache/internal/values"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleCodec() {
	options := resicache.Options[string, *structpb.Struct]{
		Name:  "settings",
		Codec: protobuf.Codec[*structpb.Struct](),
	}
	fmt.Println(options.Codec.Name())
	// Output: protobuf/google.protobuf.Struct
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T, server *miniredis.Miniredis) *resicache.Store {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { client.Close() })
	store, err := resicache.NewStore(client, resicache.StoreOptions{Timeout: 10 * time.Second})
	ok(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func newCache[V any](t *testing.T, server *miniredis.Miniredis, c codec.Codec[V]) *resicache.Cache[string, V] {
	t.Helper()
	cache, err := resicache.New(newStore(t, server), resicache.Options[string, V]{Name: "c", TTL: time.Hour, Codec: c, MaxValueBytes: 10000})
	ok(t, err)
	return cache
}

// hit stores the value under one codec, and returns the hit that another gets.
func hit[V any](t *testing.T, writer, reader codec.Codec[V], value V) V {
	t.Helper()
	server := miniredis.RunT(t)
	ok(t, newCache(t, server, writer).Set(t.Context(), "k", value))
	got, err := newCache(t, server, reader).Get(t.Context(), "k", func(context.Context, string) (V, error) {
		return value, errors.New("a miss")
	})
	ok(t, err)
	return got
}

func same(t *testing.T, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func settings(t *testing.T) *structpb.Struct {
	s, err := structpb.NewStruct(map[string]any{"theme": "dark", "sizes": []any{1, nil, map[string]any{}}})
	ok(t, err)
	unknown := protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1)
	s.ProtoReflect().SetUnknown(unknown)
	return s
}

func TestMessagesComeBackEqual(t *testing.T) {
	for name, c := range map[string]codec.Codec[*structpb.Struct]{"default": nil, "protobuf": protobuf.Codec[*structpb.Struct]()} {
		t.Run(name, func(t *testing.T) {
			for _, message := range []*structpb.Struct{settings(t), {}, nil} {
				same(t, hit(t, c, c, message), message)
			}
		})
	}
}

func TestMessagesWithinOtherValuesComeBackEqual(t *testing.T) {
	type page struct {
		Times []*timestamppb.Timestamp
		Theme *structpb.Value
	}
	want := page{[]*timestamppb.Timestamp{{Seconds: 7}, {}, nil}, structpb.NewStringValue("dark")}
	for _, c := range []codec.Codec[page]{nil, codec.JSON[page]()} {
		got := hit(t, c, c, want)
		same(t, got.Theme, want.Theme)
		for i := range want.Times {
			same(t, got.Times[i], want.Times[i])
		}
	}
}

func TestExtensibleMessageNeedsTheCodecThatNewNames(t *testing.T) {
	type file = *descriptorpb.FileDescriptorProto
	_, err := resicache.New(newStore(t, miniredis.RunT(t)), resicache.Options[string, file]{Name: "c", TTL: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "Codec: protobuf.Codec[*descriptorpb.FileDescriptorProto]()") {
		t.Errorf("got %v", err)
	}

	features := &descriptorpb.FeatureSet{}
	proto.SetExtension(features, gofeaturespb.E_Go, &gofeaturespb.GoFeatures{LegacyUnmarshalJsonEnum: new(true)})
	want := &descriptorpb.FileDescriptorProto{Options: &descriptorpb.FileOptions{Features: features}}
	same(t, hit(t, protobuf.Codec[file](), protobuf.Codec[file](), want), want)
}

// copied is the codec that the manual of the first release had users copy.
type copied[M proto.Message] struct{}

func (copied[M]) Name() string {
	var m M
	return "protobuf/" + string(m.ProtoReflect().Descriptor().FullName())
}

func (copied[M]) Marshal(m M) ([]byte, error) { return proto.Marshal(m) }

func (copied[M]) Unmarshal(data []byte) (M, error) {
	var m M
	m = m.ProtoReflect().New().Interface().(M)
	return m, proto.Unmarshal(data, m)
}

func TestEntriesAreSharedWithTheCopiedCodec(t *testing.T) {
	var old, shipped codec.Codec[*structpb.Struct] = copied[*structpb.Struct]{}, protobuf.Codec[*structpb.Struct]()
	same(t, hit(t, old, shipped, settings(t)), settings(t))
	same(t, hit(t, shipped, old, settings(t)), settings(t))
}

func TestMessageWithSharedPartsIsRefusedAndCanBeCopied(t *testing.T) {
	const nodes = 60
	message := structpb.NewBoolValue(true)
	for range nodes {
		message = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{message, message}})
	}
	message.ProtoReflect() // This sets up state that a copy must not take over.
	for _, c := range []codec.Codec[*structpb.Value]{nil, codec.JSON[*structpb.Value](), protobuf.Codec[*structpb.Value]()} {
		if err := newCache(t, miniredis.RunT(t), c).Set(t.Context(), "k", message); !errors.Is(err, resicache.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		binding, err := values.Bind(c)
		ok(t, err)
		got, err := binding.Copy(message)
		ok(t, err)
		want := message
		for range nodes {
			got, want = got.GetListValue().Values[1], want.GetListValue().Values[1]
		}
		same(t, got, want)
		if got == want {
			t.Error("the copy shares memory")
		}
	}
}
