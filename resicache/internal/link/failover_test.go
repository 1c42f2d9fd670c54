package link

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// The primary is replaced before each command in turn, of all that a call sends, with or without its script in the server's cache.
func TestNoReplyIsCreditedToAnEarlierPrimaryWhereverAFailoverFalls(t *testing.T) {
	expect.Long(t)
	key := wire.NewSpace("rc", "c").Key("k")
	calls := map[string]wire.Call{
		"lookup":      wire.Lookup(key.ID, 0),
		"acquire":     wire.NewHolder(wire.NewToken(), wire.Load, time.Second).Acquire(key.ID, "", 0),
		"tag_pin":     wire.PinTag(key.ID, wire.NewToken(), time.Second),
		"bloom_check": wire.CheckFilter(key),
	}
	for name, call := range calls {
		for _, knowsScript := range []bool{false, true} {
			for before, fell := 1, true; fell; before++ {
				onPrimary(t, func(f *fixture) {
					first := f.probe().record.Identity
					if knowsScript {
						f.link.Do(f.Context(), call)
					}
					failover := f.failOverBefore(before, call.Key)
					reply := f.link.Do(f.Context(), call)
					fell = failover.fell
					if reply.Err == nil && failover.beforeTheCall && reply.View.Trusts(first) {
						f.Errorf("%s, script known %t, failover before command %d: the reply trusts the first primary", name, knowsScript, before)
					}
				})
			}
		}
	}
}

// failover is what became of one that a test has planned.
type failover struct {
	fell          bool
	beforeTheCall bool // the last command on the call's key came after it
}

// failOverBefore replaces the primary before the nth command from now.
func (f *fixture) failOverBefore(n int, key string) *failover {
	planned := &failover{}
	f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
		n--
		if n == 0 {
			f.server.SetInfo(secondPrimary)
			planned.fell = true
		}
		if slices.Contains(strings.Fields(fmt.Sprintln(cmd.Args()...)), key) {
			planned.beforeTheCall = planned.fell
		}
		return nil
	})
	return planned
}
