package values

import (
	"encoding"
	jsonv2 "encoding/json/v2"
	"net/url"
	"reflect"
	"sync"
	"time"
)

// adapter stores a value of another type in place of one that the library cannot keep.
type adapter struct {
	stored reflect.Type
	// store returns the addressable value to store for v.
	store func(v reflect.Value) (reflect.Value, error)
	// load sets v from the stored value, which read decodes.
	load func(v reflect.Value, read func(stored reflect.Value) error) error
}

func newAdapter[S any](to func(v reflect.Value) (S, error), from func(v reflect.Value, stored S) error) *adapter {
	return &adapter{
		stored: reflect.TypeFor[S](),
		store: func(v reflect.Value) (reflect.Value, error) {
			stored, err := to(v)
			return reflect.ValueOf(&stored).Elem(), err
		},
		load: func(v reflect.Value, read func(reflect.Value) error) error {
			var stored S
			if err := read(reflect.ValueOf(&stored).Elem()); err != nil {
				return err
			}
			return from(v, stored)
		},
	}
}

// adapter returns nil for a type that needs none, or that none can serve.
func (p *planner) adapter(t reflect.Type) *adapter {
	switch {
	case p.marshaler(deref(t)) != nil:
		return nil
	case t == locationType:
		return newAdapter(storeLocation, loadLocation)
	case t.Kind() == reflect.Pointer && messageOf(t) != nil:
		return newAdapter(messageOf(t).marshal, messageOf(t).unmarshal)
	case !hasPrivateState(t) || isMessage(t):
		return nil
	case t == userinfoType:
		return newAdapter(storeUserinfo, loadUserinfo)
	case t.ConvertibleTo(timeType):
		return newAdapter(storeTime, loadTime)
	case jsonMethods.serve(t) || streamMethods.serve(t):
		return newAdapter(storeJSON, loadJSON)
	case binaryMethods.serve(t):
		return newAdapter(storeBinary, loadBinary)
	}
	return nil
}

// storeTime serves the types that are defined as time.Time, and so lack its methods.
func storeTime(v reflect.Value) (string, error) {
	text, err := pointerTo[time.Time](v).MarshalText()
	return string(text), err
}

func loadTime(v reflect.Value, text string) error {
	return pointerTo[time.Time](v).UnmarshalText([]byte(text))
}

// storeJSON lets CBOR keep a type that has only JSON marshalers.
func storeJSON(v reflect.Value) ([]byte, error) {
	return jsonv2.Marshal(v.Addr().Interface(), jsonEncoding)
}

func loadJSON(v reflect.Value, text []byte) error {
	return jsonv2.Unmarshal(text, v.Addr().Interface(), jsonEncoding)
}

// storeBinary lets JSON keep a type that has only binary marshalers.
func storeBinary(v reflect.Value) ([]byte, error) {
	data, err := v.Addr().Interface().(encoding.BinaryMarshaler).MarshalBinary()
	return append([]byte{}, data...), err // Nil would be stored as null, which stands for the zero value.
}

func loadBinary(v reflect.Value, data []byte) error {
	return v.Addr().Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
}

type storedUserinfo struct {
	Username string
	Password *string `json:",omitempty"`
}

func storeUserinfo(v reflect.Value) (storedUserinfo, error) {
	user := pointerTo[url.Userinfo](v)
	if password, ok := user.Password(); ok {
		return storedUserinfo{user.Username(), &password}, nil
	}
	return storedUserinfo{Username: user.Username()}, nil
}

func loadUserinfo(v reflect.Value, stored storedUserinfo) error {
	user := url.User(stored.Username)
	if stored.Password != nil {
		user = url.UserPassword(stored.Username, *stored.Password)
	}
	*pointerTo[url.Userinfo](v) = *user
	return nil
}

type storedLocation struct {
	Name   string
	Offset *int `json:",omitempty"` // of a fixed zone
}

func storeLocation(v reflect.Value) (*storedLocation, error) {
	location := *pointerTo[*time.Location](v)
	if location == nil {
		return nil, nil
	}
	stored := &storedLocation{Name: location.String()}
	epoch := time.Unix(0, 0).In(location)
	abbreviation, offset := epoch.Zone()
	start, end := epoch.ZoneBounds()
	if location != time.UTC && abbreviation == stored.Name && start.IsZero() && end.IsZero() {
		stored.Offset = &offset
	}
	return stored, nil
}

// locations saves each hit the reading of a file. It holds only names that the time zone database has.
var locations sync.Map

func loadLocation(v reflect.Value, stored *storedLocation) error {
	into := pointerTo[*time.Location](v)
	if stored == nil {
		return errWrongItem
	}
	if stored.Offset != nil {
		*into = time.FixedZone(stored.Name, *stored.Offset)
		return nil
	}
	if known, ok := locations.Load(stored.Name); ok {
		*into = known.(*time.Location)
		return nil
	}
	location, err := time.LoadLocation(stored.Name)
	if err != nil {
		return err
	}
	locations.Store(stored.Name, location)
	*into = location
	return nil
}
