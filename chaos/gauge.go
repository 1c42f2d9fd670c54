package chaos

import "sync"

// A gauge counts the loads that are under way.
type gauge struct {
	mu            sync.Mutex
	running, peak int
}

func (g *gauge) enter() (leave func()) {
	g.add(1)
	return func() { g.add(-1) }
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running += n
	g.peak = max(g.peak, g.running)
}

// takePeak returns the greatest count since it was last called.
func (g *gauge) takePeak() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	peak := g.peak
	g.peak = g.running
	return peak
}
