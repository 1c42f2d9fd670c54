package work

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
)

// maxDepth limits loaders that call the cache, whose loaders call the cache...
const maxDepth = 256

var errTooDeep = errs.Invalid("load: loaders are nested over %d deep; does one ask for its own key with itself?", maxDepth)

// Scope is the context of one call of a loader. It holds the load's slot, and tells
// the reads that the loader makes which keys wait for it. Its queries accept nil.
type Scope struct {
	context.Context
	share   *Share
	callers *Deadline
	parent  *Scope // of the loader that made this read
	depth   int
	ids     []string // that it loads
	behind  []string // whose flights cannot land until it returns

	mu        sync.Mutex
	idSet     map[string]bool // made on the first nested read
	slotSince time.Time       // when it last got a slot
	slotTime  time.Duration   // for which it has held one before
	abandoned time.Time
	hasSlot   bool
	nested    int // reads under way
	finished  bool
}

type scopeKey struct{}

// NewScope returns the scope of a load of ids. ctx must have a deadline.
func (s *Share) NewScope(ctx context.Context, callers *Deadline, ids, behind []string) *Scope {
	scope := &Scope{Context: ctx, share: s, callers: callers, parent: ScopeOf(ctx), ids: ids, behind: behind}
	if scope.parent != nil {
		scope.depth = scope.parent.depth + 1
	}
	return scope
}

// ScopeOf returns the scope of the loader that a context was given to, or nil.
func ScopeOf(ctx context.Context) *Scope {
	scope, _ := ctx.Value(scopeKey{}).(*Scope)
	return scope
}

// OutsideScope returns a context for work that no loader waits for.
func OutsideScope(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, nil)
}

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// HoldsUp reports whether a key's flight waits for this loader, or for one that waits for this.
func (s *Scope) HoldsUp(id string) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	if s.idSet == nil {
		s.idSet = map[string]bool{}
		for _, id := range slices.Concat(s.ids, s.behind) {
			s.idSet[id] = true
		}
	}
	found := s.idSet[id] && !s.finished
	s.mu.Unlock()
	return found || s.parent.HoldsUp(id)
}

// LoadsOnly reports whether this loader was called for one key, and no other.
func (s *Scope) LoadsOnly(id string) bool { return s != nil && len(s.ids) == 1 && s.ids[0] == id }

// timeLeft is how long anyone will wait for the load.
func (s *Scope) timeLeft() time.Duration {
	timeout, _ := s.Deadline()
	return min(time.Until(timeout), s.callers.TimeLeft())
}

// Start waits for a slot. If it returns nil, the loader may run, and Finish must follow.
func (s *Scope) Start() error {
	if s.depth > maxDepth {
		return errTooDeep
	}
	if err := s.Err(); err != nil {
		return err
	}
	if len(s.ids) == 1 {
		if err := s.share.abandoned.admit(s, s.ids[0]); err != nil {
			return err
		}
	}
	if err := s.share.limit.take(s); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdSlot()
	return nil
}

// Finish gives the slot back. Only then is it free, even if the loader was abandoned: the origin is still at work.
func (s *Scope) Finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
	if s.Err() == nil {
		s.share.learn(s.heldFor())
	}
	if !s.abandoned.IsZero() {
		s.share.abandoned.remove(s.ids[0], s.abandoned)
	}
	s.dropSlot()
}

// Abandon notes that nobody waits for the loader any more.
func (s *Scope) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ids) == 1 && !s.slotSince.IsZero() && !s.finished {
		s.abandoned = s.share.abandoned.add(s.ids[0])
	}
}

// Pause gives up the slot during a nested read. Otherwise loaders that fill
// the limit, and each need one more load, would wait for ever.
func (s *Scope) Pause() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nested++
	s.dropSlot()
}

// Resume follows Pause. After the loader's last nested read, it waits for a slot.
func (s *Scope) Resume() {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.nested--
	needed := s.needsSlot()
	s.mu.Unlock()
	if !needed || s.share.limit.retake(s) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needsSlot() {
		s.holdSlot()
	} else { // another goroutine of the loader came between
		s.share.limit.giveBack(s.share)
	}
}

// needsSlot needs s.mu.
func (s *Scope) needsSlot() bool { return s.nested == 0 && !s.finished && !s.hasSlot }

// holdSlot needs s.mu.
func (s *Scope) holdSlot() {
	s.hasSlot = true
	s.slotSince = time.Now()
}

// heldFor leaves out nested reads, during which the loader keeps nobody waiting. It needs s.mu.
func (s *Scope) heldFor() time.Duration {
	if s.hasSlot {
		return s.slotTime + time.Since(s.slotSince)
	}
	return s.slotTime
}

// dropSlot needs s.mu.
func (s *Scope) dropSlot() {
	if s.hasSlot {
		s.slotTime = s.heldFor()
		s.hasSlot = false
		s.share.limit.giveBack(s.share)
	}
}
