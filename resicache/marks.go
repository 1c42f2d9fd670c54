package resicache

import (
	"context"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// inDoubt is the token of the mark that all failed writes of a key share.
const inDoubt = "-----------"

func (k *keyspace) markRenewal() time.Duration { return k.options.MarkTTL / 3 }

// markLifetime leaves a whole MarkTTL to a writer that dies just before a renewal, with the one before that lost.
func (k *keyspace) markLifetime() time.Duration { return k.options.MarkTTL + 2*k.markRenewal() }

// marks are those of one Update, which are renewed until they end.
type marks struct {
	space   *keyspace
	ctx     context.Context // the caller's, which never ends: a commit must not be forgotten
	ids     []string
	token   string
	placing *action
	renewal *renewal
	adopted bool // by an outer Update, so Close must wait for that
}

// mark returns nil once no store serves the entries, or can fill them.
func (k *keyspace) mark(ctx context.Context, ids []string) (*marks, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m := &marks{space: k, ctx: context.WithoutCancel(ctx), ids: ids, token: wire.NewToken()}
	m.placing = &action{lua.Mark, []string{m.token, formatMillis(k.markLifetime()), ""}}
	m.renewal = renewEvery(k.markRenewal(), func() {
		_ = k.send(m.ctx, k.changesOf(m.placing, ids)) // if the mark is lost, P1 remains
	})
	changes := k.changesOf(m.placing, ids)
	err := k.send(ctx, changes)
	if err == nil {
		err = k.announceChanged(ctx, changes)
	}
	if err != nil {
		m.renewal.stop()
		for _, id := range ids {
			k.link.Post(wire.Call{Script: lua.Unmark, Key: id, Args: []string{m.token}})
		}
		return nil, err
	}
	return m, nil
}

// unmark follows a commit.
func (m *marks) unmark() error {
	defer m.release()
	m.renewal.stop()
	return m.space.settle(m.ctx, &action{lua.Unmark, []string{m.token}}, m.ids)
}

// leaveInDoubt follows a write that may yet commit: its keys stay marked for one MarkTTL.
func (m *marks) leaveInDoubt() error {
	defer m.release()
	k := m.space
	until := k.link.Now() + k.options.MarkTTL
	// Redis may lose the mark, and a reader cache the old value before the commit lands.
	defer k.invalidateAt(until, m.ids)
	m.renewal.stop()
	changes := k.changesOf(markInDoubt(k.options.MarkTTL, m.token), m.ids)
	if err := k.apply(m.ctx, changes); err != nil {
		return k.postpone(changes, until, err)
	}
	return nil
}

func (k *keyspace) invalidateAt(at time.Duration, ids []string) {
	time.AfterFunc(at-k.link.Now(), func() {
		if k.work.enter() {
			defer k.work.leave()
			_ = k.invalidate(link.Background(), ids) // a failure is in the backlog
		}
	})
}

// markInDoubt also removes the mark of one token, if any.
func markInDoubt(lifetime time.Duration, replaces string) *action {
	return &action{lua.Mark, []string{inDoubt, formatMillis(lifetime + time.Millisecond - 1), replaces}}
}

func (m *marks) release() {
	if m.adopted {
		m.space.work.leave()
	}
}

// maxNested is how many Updates may join one. Any more end on their own.
const maxNested = 256

// writeScope collects the marks that end with one write: its own, and those of the Updates nested in it.
type writeScope struct {
	mu    sync.Mutex
	held  []*marks
	ended bool
}

type writeScopeKey struct{}

// adopt reports whether the marks will end with the scope's write.
func (s *writeScope) adopt(nested []*marks) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || len(s.held)+len(nested) > 1+maxNested {
		return false
	}
	for _, m := range nested {
		m.adopted = m.adopted || m.space.work.extend()
	}
	s.held = append(s.held, nested...)
	return true
}

func (s *writeScope) end() []*marks {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	return s.held
}
