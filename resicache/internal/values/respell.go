package values

import (
	"cmp"
	"encoding"
	"net/url"
	"reflect"
	"strings"
)

// respeller returns what gives the form of a type with marshalers, or nil if the library
// can be left to call them. The library decodes each such form without help.
func (p *planner) respeller(t reflect.Type, own *methods) func(*former, reflect.Value) (any, error) {
	switch {
	case t == urlType:
		return urlForm
	case own == jsonMethods && isBytes(t):
		return verbatimForm
	case own == textMethods && !p.json: // The CBOR library would prefer the text of every type that has one.
		return textForm
	}
	return nil
}

func textForm(_ *former, v reflect.Value) (any, error) {
	text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
	return string(text), err
}

// urlFields has no marshalers, so it is stored field by field.
type urlFields url.URL

// urlForm returns the first spelling that comes back exactly. The usual one
// does not if it escapes what the URL was parsed from, or adds a slash to a path.
func urlForm(_ *former, v reflect.Value) (any, error) {
	u := pointerTo[url.URL](v)
	for _, spell := range []func(*url.URL) string{(*url.URL).String, asParsed} {
		text := spell(u)
		if back, err := url.Parse(text); err == nil && reflect.DeepEqual(back, u) {
			return []byte(text), nil
		}
	}
	return (*urlFields)(u), nil
}

// asParsed spells the path and the fragment as they were given to url.Parse.
func asParsed(u *url.URL) string {
	start := url.URL{Scheme: u.Scheme, Opaque: u.Opaque, User: u.User, Host: u.Host}
	var text strings.Builder
	text.WriteString(start.String())
	text.WriteString(cmp.Or(u.RawPath, u.EscapedPath()))
	if u.ForceQuery || u.RawQuery != "" {
		text.WriteString("?" + u.RawQuery)
	}
	if u.Fragment != "" {
		text.WriteString("#" + cmp.Or(u.RawFragment, u.EscapedFragment()))
	}
	return text.String()
}
