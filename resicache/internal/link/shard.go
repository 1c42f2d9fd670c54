package link

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// breakerFailures is how many calls in a row must fail to open a breaker.
const breakerFailures = 3

// shard is one primary. Each has its own lanes and breaker, so that a slow one
// holds up no other.
type shard struct {
	link     *Link
	node     *redis.Client             // the user's client of it
	rdb      *redis.Client             // our copy of that
	unhooked redis.ProcessPipelineHook // the copy's pipeline, past all hooks

	lookups, scripts, probes lane

	view     atomic.Pointer[View]
	outdated atomic.Bool          // the server has refused a write since
	demoted  atomic.Pointer[View] // the last one before the server was seen as a replica
	doubted  atomic.Bool          // watch has reported its silence, and it has answered nothing since
	failures atomic.Int64
	lastErr  atomic.Pointer[error]

	anyDenied atomic.Bool // spares batches the lock
	mu        sync.Mutex
	denials   map[*lua.Script]error
	unfit     error
}

func (l *Link) newShard(node *redis.Client) *shard {
	// The copy shares the user's pool and hooks, but gives up on a socket when we do.
	s := &shard{link: l, node: node, rdb: node.WithTimeout(l.Timeout), denials: map[*lua.Script]error{}}
	s.rdb.AddHook(pipelineHook{s.lastHook})
	for _, ln := range s.lanes() {
		ln.shard, ln.rouse, ln.trip = s, make(chan struct{}, maxSenders), l.Timeout
	}
	return s
}

func (s *shard) lanes() [3]*lane { return [3]*lane{&s.lookups, &s.scripts, &s.probes} }

func (s *shard) retire() {
	for _, ln := range s.lanes() {
		ln.retire()
	}
	s.record(nil)
}

func (s *shard) open() bool { return s.failures.Load() >= breakerFailures }

// record moves the breaker by the result of one call.
func (s *shard) record(err error) {
	switch {
	case err == nil:
		s.doubted.Store(false)
		if s.failures.Load() > 0 && s.failures.Swap(0) >= breakerFailures {
			s.link.Breaker(nil)
		}
	case !errors.Is(err, errRefused):
		s.lastErr.Store(new(err))
		if s.failures.Add(1) == breakerFailures {
			s.link.Breaker(err)
		}
		if s.link.cluster != nil { // go-redis may go on asking a dead primary for a minute
			s.link.cluster.ReloadState(s.link.ctx)
		}
	}
}
