package chaos

import (
	"cmp"
	"time"
)

const (
	// usualLag is about the time between two reads of a workload's row, so that loads fall on both sides of it.
	usualLag = 100 * time.Millisecond
	// lagPastCrash keeps the replica from getting a write before the Redis that lost it is back.
	lagPastCrash = 1500 * time.Millisecond
)

func (t *trial) replicaLag() time.Duration {
	if !t.subject.Replica {
		return 0
	}
	return cmp.Or(t.scenario.replicaLag, usualLag)
}

// A replica of the origin shows each commit exactly lag later. It has no timer, which could
// fire late and so break the subject's assumption. The origin's lock guards it.
type replica struct {
	lag     time.Duration
	rows    map[string]string
	pending []received
}

type received struct {
	change
	at time.Time
}

func (r *replica) receive(c change) {
	if r.lag > 0 {
		r.catchUp() // keeps pending to the commits of one lag
		r.pending = append(r.pending, received{c, time.Now()})
	}
}

// catchUp returns the rows as of lag ago.
func (r *replica) catchUp() map[string]string {
	for len(r.pending) > 0 && time.Since(r.pending[0].at) >= r.lag {
		r.pending[0].applyTo(r.rows)
		r.pending = r.pending[1:]
	}
	return r.rows
}
