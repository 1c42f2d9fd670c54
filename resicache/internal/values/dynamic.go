package values

import (
	"encoding/json"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"time"
	stduuid "uuid"
)

// dynamicTypes returns the types that an any may hold, by their stored names.
// The list is closed, so stored bytes never choose a type outside it.
var dynamicTypes = sync.OnceValue(func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	add := func(name string, t reflect.Type) {
		if t != anyType {
			types[name] = t
		}
	}
	stringType := reflect.TypeFor[string]()
	for name, t := range basicTypes() {
		slice, object := reflect.SliceOf(t), reflect.MapOf(stringType, t)
		add(name, t)
		add("[]"+name, slice)
		add("[][]"+name, reflect.SliceOf(slice))
		add("[]map[string]"+name, reflect.SliceOf(object))
		add("map[string]"+name, object)
		add("map[string][]"+name, reflect.MapOf(stringType, slice))
		add("map[string]map[string]"+name, reflect.MapOf(stringType, object))
		if t != anyType && t.Kind() != reflect.Pointer {
			add("*"+name, reflect.PointerTo(t))
		}
	}
	return types
})

// basicTypes are what JSON decoders and database drivers put in an any. The
// names are spelled out since they are stored, and Go's may change.
func basicTypes() map[string]reflect.Type {
	types := map[string]reflect.Type{"any": anyType}
	for name, sample := range map[string]any{
		"bool": false, "string": "", "float32": float32(0), "float64": 0.0,
		"int": 0, "int8": int8(0), "int16": int16(0), "int32": int32(0), "int64": int64(0),
		"uint": uint(0), "uint8": uint8(0), "uint16": uint16(0), "uint32": uint32(0), "uint64": uint64(0),
		"json.Number": json.Number(""), "json.RawMessage": json.RawMessage{}, "*big.Int": new(big.Int),
		"time.Time": time.Time{}, "time.Duration": time.Duration(0), "uuid.UUID": stduuid.UUID{}, "[16]uint8": [16]byte{},
		"netip.Addr": netip.Addr{}, "netip.Prefix": netip.Prefix{}, "net.IP": net.IP{}, "*url.URL": new(url.URL),
	} {
		types[name] = reflect.TypeOf(sample)
	}
	return types
}

// dynamicNames is the inverse of dynamicTypes.
var dynamicNames = sync.OnceValue(func() map[reflect.Type]string {
	names := map[reflect.Type]string{}
	for name, t := range dynamicTypes() {
		names[t] = name
	}
	return names
})

// impliesType says that what an any holds needs no label: it is what a JSON decoder would make.
func (p *planner) impliesType(held reflect.Value) bool {
	switch held := held.Interface().(type) {
	case bool, string, float64:
		return true
	case []any:
		return held != nil
	case map[string]any:
		return held != nil && (!p.json || !hasLabelAsKey(held))
	}
	return false
}

// jsonLabelPrefix starts the only name in a labelled JSON value, as in {"$int":7}.
const jsonLabelPrefix = "$"

// jsonLabelType returns the type of which name is the label, or nil.
func jsonLabelType(name string) reflect.Type {
	if name, ok := strings.CutPrefix(name, jsonLabelPrefix); ok {
		return dynamicTypes()[name]
	}
	return nil
}

func hasLabelAsKey(object map[string]any) bool {
	for name := range object {
		if jsonLabelType(name) != nil {
			return true
		}
	}
	return false
}
