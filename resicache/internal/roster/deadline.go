package roster

import "time"

// deadline is the end of a lease, by two clocks. The monotonic one stops while the machine
// is suspended, and the wall clock can be set back: the lease is over when either says so.
type deadline struct{ monotonic, wall time.Duration }

func (d deadline) ahead(now time.Duration) bool { return now < d.monotonic && wallClock() < d.wall }

func wallClock() time.Duration { return time.Duration(time.Now().UnixNano()) }
