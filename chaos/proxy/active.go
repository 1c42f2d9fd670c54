package proxy

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

const maxRules = 1024

// An Active is a Rule that was added to a Proxy.
type Active struct {
	rule   Rule
	proxy  *Proxy
	ctx    context.Context // ends on removal
	cancel context.CancelFunc
	first  chan struct{}
	late   sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	matched int
	fired   int
}

// Add puts r in force on every connection, until it is removed. At most 1,024 rules are in force at once.
func (p *Proxy) Add(r Rule) (*Active, error) {
	r, err := r.normalized()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	rules := *p.rules.Load()
	if p.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if len(rules) == maxRules {
		return nil, fmt.Errorf("proxy: more than %d rules; remove some or call Heal", maxRules)
	}
	p.added++
	a := &Active{rule: r, proxy: p, first: make(chan struct{}), random: rand.New(rand.NewPCG(p.opts.Seed, p.added))}
	a.ctx, a.cancel = context.WithCancel(p.ctx)
	p.rules.Store(new(append(slices.Clone(rules), a)))
	return a, nil
}

// Heal removes every rule. The counts of firings stay.
func (p *Proxy) Heal() { p.remove(*p.rules.Load()...) }

// Fired returns how often each fault has fired, removed rules included.
func (p *Proxy) Fired() map[Fault]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.fired)
}

// Fired returns how often the rule has fired.
func (a *Active) Fired() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.fired
}

// FirstFired is closed when the rule first fires, which is before the command reaches the server.
func (a *Active) FirstFired() <-chan struct{} { return a.first }

// Remove ends the rule: its delays end, and the connections that it black-holed close. Commands that
// it held for late delivery are sent now, and Remove waits up to 5 seconds for the server to run
// them. So a long Delay and a Remove deliver a command at an exact point of a test.
func (a *Active) Remove() { a.proxy.remove(a) }

func (p *Proxy) remove(rules ...*Active) {
	p.mu.Lock()
	p.rules.Store(new(slices.DeleteFunc(slices.Clone(*p.rules.Load()), func(a *Active) bool {
		return slices.Contains(rules, a)
	})))
	p.mu.Unlock()
	for _, a := range rules {
		a.mu.Lock() // so that no firing adds to late from here on
		a.cancel()
		a.mu.Unlock()
	}
	for _, a := range rules {
		a.late.Wait()
	}
}

// fire returns the rule that fires on c, or nil. If that rule delivers late, the caller must call deliverLate.
func (p *Proxy) fire(c *Command) *Active {
	for _, w := range *p.watchers.Load() {
		w.see(c)
	}
	for _, a := range *p.rules.Load() {
		if !a.rule.matches(c) || !a.draw() {
			continue
		}
		if p.opts.OnFault != nil {
			p.opts.OnFault(Event{Fault: a.rule.Fault, Upstream: c.Upstream, Command: c.Name, Script: c.ScriptName()})
		}
		return a
	}
	return nil
}

// draw decides whether a match fires, and counts it if so.
func (a *Active) draw() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.matched++
	spent := a.ctx.Err() != nil || a.rule.Times > 0 && a.fired == a.rule.Times
	if spent || a.matched <= a.rule.Skip || a.random.Float64() >= a.rule.Probability {
		return false
	}
	if a.rule.deliversLate() {
		select {
		case a.proxy.late <- struct{}{}:
			a.late.Add(1)
		default:
			return false
		}
	}
	a.proxy.mu.Lock()
	a.proxy.fired[a.rule.Fault]++
	a.proxy.mu.Unlock()
	if a.fired++; a.fired == 1 {
		close(a.first)
	}
	return true
}
