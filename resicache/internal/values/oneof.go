package values

import (
	"cmp"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// OneOf implements codec.OneOf. A payload is the array [type id, value]; nil is ["", null].
func OneOf[V any](samples []V) Codec[V] {
	c := &builtin[V]{name: "oneof", plans: map[reflect.Type]*plan{}, members: map[string]reflect.Type{}}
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
		_, err := c.plan(t, t.String())
		c.err = cmp.Or(c.err, err)
	}
	return c
}

func (c *builtin[V]) encodeMember(v reflect.Value, limit int) ([]byte, error) {
	if v.IsNil() {
		return cborEncoder.Marshal([2]any{"", nil})
	}
	t := v.Elem().Type()
	if c.members[typeID(t)] != t {
		return nil, refuse("%v is not listed in codec.OneOf", t)
	}
	member := addressable(v.Elem())
	if err := c.measure(c.plans[t], member, limit); err != nil {
		return nil, err
	}
	f := former{planner: &c.planner}
	form, err := f.form(c.plans[t], member)
	if err != nil {
		return nil, err
	}
	return cborEncoder.Marshal([2]any{typeID(t), form})
}

func (c *builtin[V]) decodeMember(data []byte, into reflect.Value) error {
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
	err := c.read(c.plans[t], pair.Value, member.Interface())
	into.Set(member.Elem())
	return err
}
