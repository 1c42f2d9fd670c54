package values

import (
	"cmp"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// OneOf implements codec.OneOf. A payload is the array [type id, value]; nil is ["", null].
func OneOf[V any](samples []V) Codec[V] {
	c := newBuiltin[V]("oneof", cborEncoder.Marshal, nil)
	c.unmarshal, c.members, c.err = c.unmarshalMember, map[string]reflect.Type{}, nil
	if t := reflect.TypeFor[V](); t.Kind() != reflect.Interface || len(samples) == 0 {
		c.err = refuse("codec.OneOf[%v] needs an interface type and a sample of each concrete type", t)
	}
	for _, sample := range samples {
		t := reflect.TypeOf(sample)
		if t == nil {
			c.err = refuse("codec.OneOf has a nil sample, which names no type: nil is always allowed, so leave it out")
			break
		}
		if other := c.members[typeID(t)]; other != nil && other != t {
			c.err = refuse("codec.OneOf has two types named %v: rename one", t)
		}
		n, err := c.plan(t, t.String())
		c.members[typeID(t)], c.plans[t], c.err = t, n, cmp.Or(c.err, err)
	}
	return c
}

func (c *builtin[V]) memberForm(v reflect.Value) (any, error) {
	if v.IsNil() {
		return [2]any{"", nil}, nil
	}
	t := v.Elem().Type()
	if c.members[typeID(t)] != t {
		return nil, refuse("%v is not listed in codec.OneOf", t)
	}
	form, err := c.plans[t].form(addressable(v.Elem()), 0)
	return [2]any{typeID(t), form}, err
}

func (c *builtin[V]) unmarshalMember(data []byte, into any) error {
	var pair struct {
		_     struct{} `cbor:",toarray"`
		ID    string
		Value cbor.RawMessage
	}
	if err := cborDecoder.Unmarshal(data, &pair); err != nil || pair.ID == "" && string(pair.Value) == "\xf6" {
		return err
	}
	t := c.members[pair.ID]
	if t == nil {
		return refuse("the stored type is not listed in codec.OneOf")
	}
	member := reflect.New(t)
	err := cborDecoder.Unmarshal(pair.Value, member.Interface())
	reflect.ValueOf(into).Elem().Set(member.Elem())
	return err
}
