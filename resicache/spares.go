package resicache

import "sync"

// maxSpares is how many goroutines a store keeps between jobs.
const maxSpares = 256

// spares are goroutines that have run a flight or a loader, and wait for another:
// growing a new one's stack through a codec or a driver is a sixth of a miss.
type spares struct {
	jobs chan job

	mu        sync.Mutex
	idle      int
	dismissed bool
}

type job struct {
	run  func() error
	done func(error)
}

// spawn is "go guard(run, done)".
func (s *Store) spawn(run func() error, done func(error)) {
	p := &s.spares
	p.mu.Lock()
	reuse := p.idle > 0
	if reuse {
		p.idle--
	}
	p.mu.Unlock()
	if reuse {
		p.jobs <- job{run, done}
	} else {
		go p.work(job{run, done})
	}
}

func (p *spares) work(next job) {
	for ; next.run != nil; next = <-p.jobs {
		guard(next.run, next.done)
		p.mu.Lock()
		stay := p.idle < maxSpares && !p.dismissed
		if stay {
			p.idle++
		}
		p.mu.Unlock()
		if !stay {
			return
		}
	}
}

func (p *spares) dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.dismissed = true; p.idle > 0; p.idle-- {
		p.jobs <- job{}
	}
}
