package values

import (
	"encoding/hex"
	"encoding/json"
	"net/url"
	"testing"
	"time"
)

// A change here makes new code misread, or miss, the entries of old code.
func TestGolden(t *testing.T) {
	type item struct {
		ID   int64     `json:"id"`
		Tags []string  `json:"tags,omitempty"`
		Note string    `json:"note,omitempty"`
		At   time.Time `json:"at"`
	}
	v := item{ID: 7, Tags: []string{}, At: moment}
	const at = "2026-03-04T05:06:07.123456789+05:45"
	golden(t, CBOR[item](), v, 0x08a193d876dc414e, "\xa3\x62id\x07\x64tags\x80\x62at\x78\x23"+at)
	golden(t, JSON[item](), v, 0xce3d2a7f3f135ec3, `{"id":7,"tags":[],"at":"`+at+`"}`)
	golden(t, CBOR[string](), "a\xff", 0x5ccd927c3d8a89ef, "\x62a\xff")
	golden(t, CBOR[[]byte](), []byte{1}, 0xf018ff4cf24f77e9, "\x41\x01")
	golden(t, CBOR[tree](), tree{Next: &tree{}}, 0x00d7d8ad688e9a13, "\xa1\x64next\xa0")
	golden(t, CBOR[[]any](), []any{"a", nil, 7}, 0x9d16ce03ebeacdf5, "\x83\x61a\xf6\xd8\x1b\x82\x63int\x07")
	golden(t, JSON[[]any](), []any{"a", nil, 7, 7.0}, 0x72145a531618cdcc, `["a",null,{"$int":7},7]`)
	golden(t, JSON[[]json.RawMessage](), []json.RawMessage{[]byte("[1, 2]")}, 0x38e65100fd35229f, "[[1, 2]]")
	golden(t, CBOR[*url.URL](), &url.URL{Path: "/a b"}, 0xc4dde03f65c29a21, "\x46/a%20b")
	golden(t, CBOR[*url.URL](), &url.URL{Path: "/a b c", RawPath: "/a%20b c"}, 0xc4dde03f65c29a21, "\x48/a%20b c")
	golden[any](t, OneOf([]any{0, time.Second}), time.Duration(1), 0xb55e440980912762, "\x82\x72time:time.Duration\x01")
	golden[any](t, OneOf([]any{time.Second, 0}), nil, 0xb55e440980912762, "\x82\x60\xf6")
	golden(t, custom[[]byte]{"hex", func(b []byte) ([]byte, error) { return hex.AppendEncode(nil, b), nil },
		func(b []byte) ([]byte, error) { return hex.AppendDecode(nil, b) }}, []byte{1}, 0x1b72bcd85db1577b, "01")
}

func golden[V any](t *testing.T, c Codec[V], v V, fingerprint uint64, payload string) {
	t.Helper()
	b := bind(t, c)
	if b.Fingerprint != fingerprint {
		t.Errorf("fingerprint %#x, want %#x", b.Fingerprint, fingerprint)
	}
	if got := encode(t, b, v); got != payload {
		t.Errorf("payload %q, want %q", got, payload)
	}
	if back, err := b.Decode(payload); err != nil || dump(back) != dump(v) {
		t.Errorf("decoded %s, %v", dump(back), err)
	}
}

func TestFingerprint(t *testing.T) {
	type (
		id      int64
		base    struct{ A, B int64 }
		renamed struct{ A, B id }
		swapped struct{ B, A int64 }
		forSQL  struct {
			A, B int64 `db:"x"`
		}
		list  struct{ Next *list }
		chain struct{ Next *chain }
		array struct {
			_    struct{} `cbor:",toarray"`
			A, B int64
		}
		swappedArray struct {
			_    struct{} `cbor:",toarray"`
			B, A int64
		}
		tagged struct {
			A int64 `json:"a"`
			B int64
		}
	)
	// Fingerprints are equal within a group, and differ between groups.
	groups := [][]uint64{
		{of[base](t), of[renamed](t), of[swapped](t), of[forSQL](t), bind[base](t, nil).Fingerprint},
		{of[list](t), of[chain](t)},
		{bind(t, JSON[base]()).Fingerprint},
		{ofCustom[base](t, "v1"), ofCustom[renamed](t, "v1")},
		{bind(t, OneOf([]any{base{}, 0})).Fingerprint, bind(t, OneOf([]any{0, base{}, 0})).Fingerprint},
	}
	for _, alone := range []uint64{
		of[tagged](t), of[array](t), of[swappedArray](t), of[*base](t), of[[]base](t), of[[1]base](t), of[[2]base](t),
		of[struct{ A int64 }](t), of[struct{ A, C int64 }](t), of[struct{ A, B, C int64 }](t), of[struct{ A, B int32 }](t),
		of[struct{ Extra }](t), of[struct{ Extra Extra }](t), of[map[string]int](t), of[map[int]string](t),
		of[uuid](t), of[[16]byte](t), of[time.Time](t), of[day](t),
		ofCustom[base](t, "v2"), ofCustom[base](t, "cbor"), ofCustom[swapped](t, "v1"), ofCustom[forSQL](t, "v1"),
		ofCustom[struct{ a int }](t, "v1"), ofCustom[struct{ a []int }](t, "v1"), ofCustom[struct{ a []uint }](t, "v1"),
		bind(t, OneOf([]any{base{}})).Fingerprint, bind(t, OneOf([]any{renamed{}})).Fingerprint,
	} {
		groups = append(groups, []uint64{alone})
	}
	seen := map[uint64]int{}
	for i, group := range groups {
		if j, ok := seen[group[0]]; ok {
			t.Errorf("groups %d and %d collide", j, i)
		}
		seen[group[0]] = i
		for j, fingerprint := range group {
			if fingerprint != group[0] {
				t.Errorf("group %d: member %d differs", i, j)
			}
		}
	}
}

func of[V any](t *testing.T) uint64 { return bind(t, CBOR[V]()).Fingerprint }

func ofCustom[V any](t *testing.T, name string) uint64 {
	return bind(t, custom[V]{name: name}).Fingerprint
}
