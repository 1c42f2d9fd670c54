package proxy

import "slices"

type watcher struct{ see func(*Command) }

// Watch calls see with each command and push, before any rule acts on it, until stop is called.
// see is called from many goroutines, and a call that has begun may outlast stop.
func (p *Proxy) Watch(see func(*Command)) (stop func()) {
	w := &watcher{see}
	p.changeWatchers(func(all []*watcher) []*watcher { return append(all, w) })
	return func() {
		p.changeWatchers(func(all []*watcher) []*watcher {
			return slices.DeleteFunc(all, func(other *watcher) bool { return other == w })
		})
	}
}

func (p *Proxy) changeWatchers(change func([]*watcher) []*watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers.Store(new(change(slices.Clone(*p.watchers.Load()))))
}
