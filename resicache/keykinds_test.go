package resicache

import (
	"errors"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// These tests call the encoder itself: a whole Cache for each type takes seconds to compile.

type (
	// masked's own text hides which key it is.
	masked string
	// inherited has only the marshaler of one field.
	inherited struct {
		time.Time
		Tenant int
	}
	byPointer   struct{ text string }
	unencodable struct{ text string }
)

func (masked) MarshalText() ([]byte, error)        { return []byte("***"), nil }
func (b *byPointer) MarshalText() ([]byte, error)  { return []byte(b.text), nil }
func (u unencodable) MarshalText() ([]byte, error) { return nil, errors.New("cannot encode " + u.text) }

// idOf gives a key's id, or else the error.
func idOf[K comparable](key K) string {
	encode, err := keyEncoder[K]("p:", nil)
	id := ""
	if err == nil {
		id, err = encode(key)
	}
	if err != nil {
		return err.Error()
	}
	return id
}

func TestKeyKinds(t *testing.T) {
	const needsKey = "resicache: invalid Options.Key: it is required"
	for _, c := range [][2]string{
		{idOf(int64(math.MinInt64)), "p:-9223372036854775808"},
		{idOf(uint64(math.MaxUint64)), "p:18446744073709551615"},
		{idOf(int8(-128)), "p:-128"},
		{idOf(masked("a")), "p:a"},
		{idOf(netip.IPv6Loopback()), "p:::1"},
		{idOf(byPointer{"a"}), "p:a"},
		{idOf(&byPointer{"a"}), "p:a"},

		{idOf[*byPointer](nil), "resicache: invalid key: it is nil"},
		{idOf(unencodable{"s3cret"}), "resicache: invalid key: its MarshalText failed with a *errors.errorString"},
		{idOf(byPointer{strings.Repeat("x", MaxKeyBytes+1)}), "resicache: too large: a key of 1048577 bytes is over the limit of 1048576"},
		{idOf(struct{ A, B int }{}), needsKey},
		{idOf(1.5), needsKey},
		{idOf[any]("a"), needsKey},
		{idOf(new("a")), needsKey},
		{idOf([16]byte{}), needsKey},
		{idOf(inherited{}), needsKey},
	} {
		if got, want := c[0], c[1]; got != want && (want != needsKey || !strings.HasPrefix(got, want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
