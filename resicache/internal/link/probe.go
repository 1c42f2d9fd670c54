package link

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// current returns the view to send commands with. Their check tells whether it still holds.
func (s *shard) current(ctx context.Context) (*View, error) {
	view := s.view.Load()
	if view != nil && !s.outdated.Load() {
		return view, nil
	}
	return s.probe(ctx)
}

// probe finds out which primary the server is, and whether it is fit to cache on.
func (s *shard) probe(ctx context.Context) (*View, error) {
	view, err := s.newView(ctx, s.view.Load())
	s.notePermission(lua.Identify, err)
	switch {
	case redis.IsReadOnlyError(err):
		s.onWriteRefused()
		s.demoted.Store(s.view.Load())
		return nil, errReplica
	case redis.IsNoReplicasError(err):
		s.onWriteRefused()
	case redirected(err) && s.link.cluster == nil:
		s.setUnfit(errSharded)
		return nil, errSharded
	}
	if err != nil {
		return nil, unavailable(err)
	}
	s.adoptView(view)
	return view, nil
}

// onWriteRefused reacts to a server that may have been replaced, and gets no invalidations.
func (s *shard) onWriteRefused() {
	reported := s.outdated.Swap(true)
	if !reported {
		s.link.Failover(false)
	}
}

// adoptView makes a view the current one, unless a probe that was sent later has returned first.
func (s *shard) adoptView(view *View) {
	for {
		old := s.view.Load()
		if old != nil && old.sent > view.sent {
			return
		}
		swapped := s.view.CompareAndSwap(old, view)
		if !swapped {
			continue
		}
		s.outdated.Store(false)
		s.setUnfit(view.unfit)
		if old != nil && old.record.Identity != view.record.Identity {
			s.link.onNewPrimary()
		}
		return
	}
}

func (s *shard) newView(ctx context.Context, old *View) (view *View, err error) {
	if old != nil && old.embedded && !old.routed {
		return s.readClock(ctx, *old)
	}
	// A key that is moving to another primary cannot hold this one's record.
	const mostMoving = 8
	err = errNoSlots
	tried := 0
	for key := range s.recordKeys {
		view, err = s.identify(ctx, key, old)
		tried++
		if !redirected(err) || tried == mostMoving {
			break
		}
	}
	if err == nil {
		err = s.survey(ctx, view, old)
	}
	return view, err
}

func (s *shard) readClock(ctx context.Context, view View) (*View, error) {
	clock := redis.NewTimeCmd(ctx, "time")
	view.sent = s.link.Now()
	s.send(ctx, clock)
	view.answered = s.link.Now()
	view.clock = time.Duration(clock.Val().UnixNano())
	return &view, clock.Err()
}
