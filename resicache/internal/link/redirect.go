package link

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// maxHops is enough for a slot that has moved, and is moving again.
const maxHops = 3

// hop is where a primary sent a command on to.
type hop struct {
	addr   string
	asking bool
}

// followRedirects takes each command whose key is on another primary there.
func (s *shard) followRedirects(ctx context.Context, commands []*command) {
	moved := filter(commands, func(c *command) bool { return redirected(c.failure()) })
	if moved == nil {
		return
	}
	var plain []redis.Cmder
	var identified []*command
	for _, c := range moved {
		if c.needsIdentity() {
			identified = append(identified, c)
		} else {
			plain = append(plain, c.prepare(ctx, c.view, true))
		}
	}
	_ = pipeline(ctx, s.link.cluster, plain) // each command keeps its own error
	s.forward(ctx, identified, maxHops)
}

// forward sends commands to the primaries that their redirects name, with the check of each.
func (s *shard) forward(ctx context.Context, commands []*command, hopsLeft int) {
	byHop := map[hop][]*command{}
	for _, c := range commands {
		err := c.failure()
		if hopsLeft > 0 && redirected(err) {
			next := s.hopOf(err)
			byHop[next] = append(byHop[next], c)
		}
	}
	for next, commands := range byHop {
		target, err := s.link.shardAt(ctx, next.addr)
		var view *View
		if err == nil {
			view, err = target.current(ctx)
		}
		if err != nil {
			failAll(commands, err)
			continue
		}
		target.deliver(ctx, view, commands, next.asking)
		target.forward(ctx, commands, hopsLeft-1)
	}
}

func (s *shard) hopOf(redirect error) hop {
	own := s.rdb.Options().Addr
	addr, asking := redis.IsAskError(redirect)
	if to, moved := redis.IsMovedError(redirect); moved {
		addr = to
		s.link.cluster.ReloadState(s.link.ctx)
	}
	switch {
	case addr == "": // a script lost its key halfway, and will be redirected from the start
		addr = own
	case strings.HasPrefix(addr, ":"):
		host, _, _ := strings.CutLast(own, ":")
		addr = host + addr
	}
	return hop{addr, asking}
}

// shardAt finds the primary at one of these addresses.
func (l *Link) shardAt(ctx context.Context, addrs ...string) (*shard, error) {
	isAt := func(node *redis.Client) bool {
		if slices.Contains(addrs, node.Options().Addr) {
			return true
		}
		return node.NodeAddress() != "" && slices.Contains(addrs, node.NodeAddress())
	}
	for node, known := range l.shards.Range {
		if isAt(node.(*redis.Client)) {
			return known.(*shard), nil
		}
	}
	var found *redis.Client
	var once sync.Once
	err := l.cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		if isAt(node) {
			once.Do(func() { found = node })
		}
		return nil
	})
	if err != nil {
		return nil, unavailable(err)
	}
	if found == nil {
		return nil, errUnlisted
	}
	return l.shardOf(found)
}
