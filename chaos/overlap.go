package chaos

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// switchGrace is how long the subject may return stale values after the last use of a second primary.
func (t *trial) switchGrace() time.Duration {
	return max(2*time.Second, t.subject.Limits.FailoverWindow)
}

// An overlap is the time in which two primaries accept writes of the suite's own.
type overlap struct {
	t            *trial
	began, ended time.Time
	over         task // closed when ended is set
}

// observeOverlap returns once it has seen both nodes accept a write, which counts as a fault.
func (t *trial) observeOverlap(old, successor *server.Node) *overlap {
	write := func(node *server.Node) error { return node.Admin().Set(t.ctx, "canary", 1, 0).Err() }
	if !t.eventually(func() bool { return write(successor) == nil }) {
		t.must(errors.New("the new primary accepted no write"))
	}
	o := &overlap{t: t, began: time.Now()}
	if err := write(old); err != nil {
		t.must(fmt.Errorf("the two primaries did not overlap: %w", err))
	}
	healed := t.fault("two primaries accept writes")
	o.over = t.start(func() {
		defer healed()
		for pause(t.ctx, 10*time.Millisecond) == nil {
			// Other errors come from Sentinel, which closes every connection as it demotes a primary.
			if err := write(old); redis.IsReadOnlyError(err) || redis.HasErrorPrefix(err, "NOREPLICAS") {
				break
			}
		}
		o.ended = time.Now()
	})
	return o
}

// awaitEnd measures the overlap, and returns when the old primary first refused a write.
func (o *overlap) awaitEnd() time.Time {
	o.t.await("the old primary to refuse writes", o.over)
	o.t.measure("both primaries accepted writes, ms", float64(o.ended.Sub(o.began).Milliseconds()))
	return o.ended
}

// primaryUses records which primary the instances send commands to.
type primaryUses struct {
	t         *trial
	watches   []func()      // each stops one
	switched  []atomic.Bool // by instance: it has used another data node than the old primary
	lastOnOld atomic.Pointer[time.Time]
}

// observeSwitch makes each use of old extend the amnesty, so that it ends switchGrace after the last switch.
func (t *trial) observeSwitch(old *server.Node) *primaryUses {
	uses := &primaryUses{t: t, switched: make([]atomic.Bool, len(t.instances))}
	uses.lastOnOld.Store(new(time.Now()))
	var successors []string
	for _, replica := range t.servers.Replicas(old) {
		successors = append(successors, replica.Addr())
	}
	for _, in := range t.instances {
		uses.watches = append(uses.watches, in.proxy.Watch(func(c *proxy.Command) {
			switch {
			case !changesData(c):
			case c.Upstream == old.Addr():
				uses.lastOnOld.Store(new(time.Now()))
				t.amnesty.endIn(t.switchGrace())
			case slices.Contains(successors, c.Upstream):
				uses.switched[in.id].Store(true)
			}
		}))
	}
	return uses
}

func (u *primaryUses) awaitSwitch(instances ...*instance) {
	for _, in := range instances {
		if !u.t.eventually(u.switched[in.id].Load) {
			u.t.abort(Available, "instance %d did not reach the new primary within %v", in.id, patience)
		}
	}
}

func (u *primaryUses) stop() {
	for _, stop := range u.watches {
		stop()
	}
}

func (t *trial) awaitAmnestyEnd() {
	if !t.eventually(func() bool { return t.amnesty.left() < 0 }) {
		t.abort(Available, "an instance still used the old primary after %v", patience)
	}
}
