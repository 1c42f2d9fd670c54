package link

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/redis/go-redis/v9"
)

// routingSamples is how many keys are tried on a primary that is new to us. Two
// equal servers behind one address pass for one with a chance of 1 in 2^32.
const routingSamples = 32

// testRouting finds out whether a plain client's address leads to several servers. A proxy
// sends a script to the server of its first key, so an invalidation of several keys
// would miss most of them. Only one server has the witness: it is called on random keys.
func (s *shard) testRouting(ctx context.Context, view, old *View) error {
	if s.link.cluster != nil || view.witness == nil {
		view.perKey = true
		return nil
	}
	// Each later probe tries one more key, since a proxy may gain a server.
	familiar := old != nil && old.record.Token == view.record.Token && !old.routed
	keys := make([]any, routingSamples)
	if familiar {
		keys = keys[:1]
	}
	var samples []redis.Cmder
	for i := range keys {
		keys[i] = fmt.Sprintf("%s:{%d}:probe", s.link.Namespace, rand.Uint32())
		samples = append(samples, redis.NewStringCmd(ctx, "evalsha", view.witness.SHA, 1, keys[i]))
	}
	together := redis.NewStringCmd(ctx, append([]any{"evalsha", view.witness.SHA, len(keys)}, keys...)...)
	stillLoaded := redis.NewStringCmd(ctx, "evalsha", view.witness.SHA, 1, view.recordKey)
	s.send(ctx, append(samples, together, stillLoaded)...)

	err := stillLoaded.Err()
	if unknownScript(err) {
		return errUnconfirmed
	}
	if err != nil {
		return err
	}
	for _, sample := range samples {
		err := sample.Err()
		if unknownScript(err) || redirected(err) {
			view.routed = true
		} else if err != nil {
			return err
		}
	}
	// A server in cluster mode refuses keys of several slots, even if it has them all.
	err = together.Err()
	crossesSlots := err != nil && strings.Contains(err.Error(), "CROSSSLOT")
	if err != nil && !crossesSlots && !view.routed {
		return err
	}
	view.perKey = view.routed || crossesSlots || (familiar && old.perKey)
	return nil
}
