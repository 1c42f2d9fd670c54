package link

import (
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// shard is one primary. Each has its own batchers and breaker, so that a slow one
// holds up no other.
type shard struct {
	link     *Link
	node     *redis.Client             // the user's client of it
	rdb      *redis.Client             // our copy of that
	unhooked redis.ProcessPipelineHook // the copy's pipeline, past all hooks

	lookups, scripts, probes batcher

	view     atomic.Pointer[View]
	outdated atomic.Bool          // the server has refused a write since
	demoted  atomic.Pointer[View] // the last one before the server was seen as a replica

	silenceReported atomic.Bool  // by watch, and it has answered nothing since
	failures        atomic.Int64 // in a row
	lastErr         atomic.Pointer[error]

	anyDenied atomic.Bool // so that batches need not take the lock
	mu        sync.Mutex
	denials   map[*lua.Script]error
	unfit     error
}

func (l *Link) newShard(node *redis.Client) *shard {
	// The copy shares the user's pool and hooks. It gives up on a socket just
	// after we do, or go-redis would resend a batch that is about to time out.
	rdb := node.WithTimeout(l.Timeout + l.Timeout/8)
	s := &shard{link: l, node: node, rdb: rdb, denials: map[*lua.Script]error{}}
	rdb.AddHook(pipelineHook{s.lastHook})
	for _, bt := range s.batchers() {
		bt.init(s)
	}
	return s
}

func (s *shard) batchers() [3]*batcher { return [3]*batcher{&s.lookups, &s.scripts, &s.probes} }

func (s *shard) queueProbe() { s.probes.add(background, wire.Call{}, false) }

func (s *shard) retire() {
	for _, bt := range s.batchers() {
		bt.retire()
	}
	s.noteSuccess() // a primary that is gone has no open breaker
}
