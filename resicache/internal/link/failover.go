package link

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// trust is how long a probe vouches for a primary, from when it was sent. It is
// the window in which entries that a failover revived can still be served.
const trust = 2 * Beat

const noIdentity = "00000000"

// View is what a probe learned about a primary.
type View struct {
	identity     string
	fenced       bool
	replica      bool
	unidentified error
	clock        time.Duration // Redis's, since 1970
	sent         time.Duration // ours, monotonic
}

// Trusts reports whether an entry with this identity was written under this primary.
func (v *View) Trusts(identity string) bool { return !v.fenced || identity == v.identity }

// Clock is Redis's time at the monotonic time now. It errs late, by less than a round trip.
func (v *View) Clock(now time.Duration) time.Duration { return v.clock + now - v.sent }

// confirmed returns a view that is recent enough to trust.
func (s *shard) confirmed(ctx context.Context) (*View, error) {
	if view := s.view.Load(); view != nil && s.link.Now()-view.sent < trust {
		return view, nil
	}
	return s.probe(ctx)
}

func (s *shard) probe(ctx context.Context) (*View, error) {
	view := &View{identity: noIdentity, sent: s.link.Now()}
	pipe := s.rdb.Pipeline()
	ping, clock, info := pipe.Ping(ctx), pipe.Time(ctx), pipe.Info(ctx, "replication")
	_, _ = pipe.Exec(ctx) // each command has its own error
	for _, err := range []error{ping.Err(), clock.Err()} {
		if err != nil {
			return nil, err
		}
	}
	view.clock = time.Duration(clock.Val().UnixNano())

	// Only a lasting refusal turns the fence off; any other error fails the probe.
	if err := info.Err(); err != nil && !redis.IsPermissionError(err) && !unsupported(err) {
		return nil, err
	}
	_, id, _ := strings.Cut(info.Val(), "master_replid:")
	if len(id) >= len(noIdentity) {
		view.identity, view.fenced = id[:len(noIdentity)], s.link.Fence
		view.replica = strings.Contains(info.Val(), "role:slave")
	} else {
		view.unidentified = errors.New("the server does not report one")
		if redis.IsPermissionError(info.Err()) {
			view.unidentified = errors.New("the ACL denies it")
			hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
			if err := s.rdb.Process(ctx, hello); err != nil && !fromServer(err) {
				return nil, err
			}
			view.replica = hello.Val()["role"] == "replica"
		}
	}
	s.adoptView(view)
	return view, nil
}

func unsupported(err error) bool {
	return fromServer(err) && (strings.Contains(err.Error(), "unknown command") || strings.Contains(err.Error(), "not supported"))
}

func (s *shard) adoptView(view *View) {
	for {
		old := s.view.Load()
		if old != nil && old.sent > view.sent {
			return
		}
		if s.view.CompareAndSwap(old, view) {
			if old != nil && old.identity != view.identity {
				s.link.replaced()
			}
			return
		}
	}
}
