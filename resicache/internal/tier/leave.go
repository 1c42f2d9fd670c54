package tier

import (
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Resign stops serving copies for good, and has Run leave the roster.
func (r *Roster) Resign() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resign()
	signal(r.resigning)
}

// resign needs r.mu.
func (r *Roster) resign() {
	r.resigned = true
	r.void()
}

// leave takes the store off the roster. Only Run calls it, so that it follows the last heartbeat that listed the store.
func (r *Roster) leave() {
	r.mu.Lock()
	r.resign()
	listed := r.listed
	r.listed = false
	r.mu.Unlock()
	if !listed {
		return
	}

	reply := r.link.Do(link.Background(), r.calls.Leave())
	if reply.Err != nil || !wire.Done(reply.Text) {
		return
	}
	// Without this wait: a writer announces and is told to wait for us; we leave, and
	// close the link before the announcement arrives; the writer waits out our lease.
	select {
	case <-r.left:
	case <-time.After(Lease): // every such writer has stopped waiting
	}
}
