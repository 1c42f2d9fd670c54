package resicache

import (
	"sync"
	"time"
)

// gate counts the work that Close must wait for.
type gate struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // made by close, and closed when nothing runs any more
}

// enter admits new work, unless the gate is closed.
func (g *gate) enter() bool { return g.admit(false) }

// extend admits work on behalf of other work, for as long as any is running.
func (g *gate) extend() bool { return g.admit(true) }

func (g *gate) admit(extending bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle != nil && (!extending || g.running == 0) {
		return false
	}
	g.running++
	return true
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 && g.idle != nil {
		close(g.idle)
	}
}

func (g *gate) close() {
	g.mu.Lock()
	g.idle = make(chan struct{})
	g.running++
	g.mu.Unlock()
	g.leave()
}

// wait follows close, and returns how much is still running after d.
func (g *gate) wait(d time.Duration) int {
	select {
	case <-g.idle:
	case <-time.After(d):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running
}
