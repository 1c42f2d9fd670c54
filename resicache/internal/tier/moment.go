package tier

import "time"

// Moment is a time by two clocks. The monotonic one stops while the machine is
// suspended, and the wall clock can be set back: a lease is over when either says so.
type Moment struct {
	Monotonic time.Duration // the link's
	wall      time.Duration
}

// Now reads both clocks.
func (r *Roster) Now() Moment {
	now := time.Now()
	return Moment{r.link.At(now), time.Duration(now.UnixNano())}
}

func (m Moment) add(d time.Duration) Moment { return Moment{m.Monotonic + d, m.wall + d} }

func (m Moment) before(end Moment) bool { return m.Monotonic < end.Monotonic && m.wall < end.wall }
