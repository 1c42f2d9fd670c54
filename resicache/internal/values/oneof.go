package values

import (
	"cmp"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// OneOf implements codec.OneOf. A payload is the array [type id, value]; nil has the empty id.
func OneOf[V any](samples []V) Codec[V] {
	c := &builtin[V]{name: "oneof", marshal: cborEncoder.Marshal, members: map[string]reflect.Type{}}
	c.unmarshal = c.unmarshalMember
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
		c.members[typeID(t)] = t
		c.err = cmp.Or(c.err, c.add(t))
	}
	return c
}

// form returns what the library is given for v.
func (c *builtin[V]) form(v reflect.Value) (any, error) {
	switch {
	case c.members == nil:
		return c.plans[v.Type()].form(v, 0)
	case v.IsNil():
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
