package resicache

import (
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/values"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

var errNoCopy = errors.New("resicache: the value could not be encoded or copied")

func kindOf(notFound error) wire.Kind {
	if notFound != nil {
		return wire.Absent
	}
	return wire.Value
}

// accept takes the origin's answer, and encodes it before anyone else can change it.
func (c *Cache[K, V]) accept(it *item[K, V], value V, notFound error) {
	it.value = value
	it.err = notFound
	it.answered = true
	it.loaded = true
	it.outcome.Status = Loaded
	it.outcome.Stale = false
	if it.verdict == Skip && !it.shared {
		return
	}
	var payload []byte
	if notFound == nil {
		payload, it.unstorable = c.values.Encode(value)
	}
	if errors.Is(it.unstorable, values.ErrTooLarge) {
		c.refuseOversize(it)
	}
	if it.unstorable != nil {
		return
	}
	it.body = wire.NewBody(kindOf(notFound), c.values.Fingerprint, payload)
	if len(payload) > c.options.MaxValueBytes {
		it.unstorable = fmt.Errorf("%w: a value of %d bytes is over Options.MaxValueBytes, %d", ErrTooLarge, len(payload), c.options.MaxValueBytes)
	}
}

// refuseOversize deals with a value that was too large to encode. Its followers
// have no body to decode, so they get a copy to make theirs from.
func (c *Cache[K, V]) refuseOversize(it *item[K, V]) {
	it.unstorable = fmt.Errorf("%w: a value is over Options.MaxValueBytes, %d", ErrTooLarge, c.options.MaxValueBytes)
	if !it.shared || c.values.Flat {
		return
	}
	if original, err := c.values.Copy(it.value); err == nil {
		it.original = &original
	}
}

// take gives a caller the answer of the flight that it shared.
func (c *Cache[K, V]) take(it, from *item[K, V], outcome Outcome) {
	if from.err == nil {
		value, err := c.valueFor(it.outcome.Role, from)
		if err != nil {
			it.verdict = Skip // there is no copy to be had, so it loads its own
			return
		}
		it.value = value
	}
	outcome.Miss = it.outcome.Miss
	outcome.Role = it.outcome.Role
	if outcome.Status == Hit {
		outcome.Role = Follower
	}
	if it.outcome.Bypassed {
		outcome.Bypassed = true
		outcome.Err = it.outcome.Err
	}
	it.outcome = outcome
	it.answered = from.answered
	it.err = from.err
	it.verdict = Terminate
}

// valueFor gives only the leader the value itself. A follower never reads that, since the leader may be changing it.
func (c *Cache[K, V]) valueFor(role Role, from *item[K, V]) (V, error) {
	switch {
	case role == Leader || c.values.Flat:
		return from.value, nil
	case from.original != nil:
		return c.values.Copy(*from.original)
	case from.body != "":
		return c.values.Decode(from.body.Payload())
	}
	return *new(V), errNoCopy
}
