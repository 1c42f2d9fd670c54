package resicache

import (
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/values"
)

func bindValues[K comparable, V any](options *Options[K, V]) (*values.Binding[V], error) {
	binding, err := values.Bind(options.Codec)
	if err != nil {
		return nil, invalid("Options.Codec: %w", err)
	}
	binding.MaxBytes = options.MaxValueBytes
	return binding, nil
}

// accept takes the origin's answer, and encodes it before anyone else can change it.
func (c *Cache[K, V]) accept(it *item[K, V], value V, notFound error) {
	it.value, it.err, it.answered, it.loaded = value, notFound, true, true
	it.outcome.Status, it.outcome.Stale = Loaded, false
	if it.verdict == Skip && it.flight == nil {
		return
	}
	var payload []byte
	if notFound == nil {
		payload, it.unstorable = c.values.Encode(value)
		if errors.Is(it.unstorable, values.ErrTooLarge) {
			c.refuseOversize(it)
		}
		if it.unstorable != nil {
			return
		}
	}
	it.body = newBody(c.values.Fingerprint, notFound != nil, payload)
	if len(payload) > c.options.MaxValueBytes {
		it.unstorable = fmt.Errorf("%w: a value of %d bytes is over Options.MaxValueBytes, %d", ErrTooLarge, len(payload), c.options.MaxValueBytes)
	}
}

// refuseOversize deals with a value that was too large to encode. Its followers
// have no body to decode, so they get a copy to make theirs from.
func (c *Cache[K, V]) refuseOversize(it *item[K, V]) {
	it.unstorable = fmt.Errorf("%w: a value is over Options.MaxValueBytes, %d", ErrTooLarge, c.options.MaxValueBytes)
	if it.flight == nil || c.values.Flat {
		return
	}
	if snapshot, err := c.values.Copy(it.value); err == nil {
		it.snapshot = &snapshot
	}
}

// take gives a caller its flight's answer. Only the leader gets the original.
func (c *Cache[K, V]) take(it, from *item[K, V], outcome Outcome) {
	if from.err == nil {
		var err error
		if it.outcome.Role == Leader || c.values.Flat {
			it.value = from.value
		} else {
			it.value, err = c.followersCopy(from)
		}
		if err != nil {
			it.value, it.verdict = *new(V), Skip // there is no copy to be had, so it loads its own
			return
		}
	}
	outcome.Role, outcome.Miss = it.outcome.Role, it.outcome.Miss
	if outcome.Status == Hit {
		outcome.Role = Follower
	}
	if it.outcome.Bypassed {
		outcome.Bypassed, outcome.Err = true, it.outcome.Err
	}
	it.answered, it.err, it.outcome = from.answered, from.err, outcome
}

// followersCopy never reads the value itself, which the leader may be changing.
func (c *Cache[K, V]) followersCopy(from *item[K, V]) (V, error) {
	switch {
	case from.snapshot != nil:
		return c.values.Copy(*from.snapshot)
	case from.body != "":
		return c.values.Decode(payloadOf(from.body))
	}
	return *new(V), from.unstorable
}
