package localtier

import (
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// heartbeats holds each of a store's until a step calls for one.
type heartbeats struct {
	sent     *sim.Command // and not run
	sentAt   time.Time
	returns  *sim.Command // it has run
	earliest *sim.Command // a copy of the first that asked to be listed
}

func asksToBeListed(heartbeat *sim.Command) bool { return heartbeat.Args(0)[1] != "" }

func (s *store) onHeartbeat(c *sim.Command) {
	s.sent, s.sentAt = c, time.Now()
	if asksToBeListed(c) && s.earliest == nil {
		s.earliest = c.Copy()
		s.id = c.Args(0)[1]
	}
}

func (d *driver) beat(s *store, action string) error {
	switch {
	case action == "Heartbeat" && s.returns == nil:
		return d.runHeartbeat(s)
	case action == "HeartbeatReturns" && s.returns != nil:
		s.returns.Answer()
		s.returns = nil
		d.net.Pass(0)
	case action == "LateHeartbeat" && s.earliest != nil:
		s.earliest.Run()
	case action == "SkipAhead": // the code does that before its next heartbeat
		d.net.PassUntil(beat, func() bool { return s.sent != nil })
	default:
		return replay.ErrRefused
	}
	return nil
}

// runHeartbeat has the store send one now. Once a beat has passed, it does so as soon as the last one fails.
func (d *driver) runHeartbeat(s *store) error {
	if s.sent != nil && time.Since(s.sentAt) >= beat {
		s.takeHeartbeat().Fail()
	}
	if !d.net.PassUntil(beat+sim.Flush, func() bool { return s.sent != nil }) {
		return replay.ErrRefused
	}
	c := s.takeHeartbeat()
	c.Run()
	if asksToBeListed(c) {
		s.returns = c
	} else {
		c.Answer()
	}
	d.net.Pass(0)
	return nil
}

func (s *store) takeHeartbeat() *sim.Command {
	c := s.sent
	s.sent = nil
	return c
}
