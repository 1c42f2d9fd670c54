package localtier

import (
	"context"
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// left is the message that a member gets from its own leave.
const left = "left"

type member struct {
	inbox   []published
	owes    []*sim.Command // acknowledgements
	lookup  *sim.Command   // it has run
	cut     bool
	closing *replay.Call[error]
}

type published struct{ channel, message string }

func (d *driver) serve(s *store, action string) error {
	switch action {
	case "Receive", "LoseMessage", "Close":
		return d.takeMessage(s, action)
	case "Acknowledge":
		if len(s.owes) == 0 {
			return replay.ErrRefused
		}
		s.owes[0].Run()
		s.owes[0].Answer()
		s.owes = s.owes[1:]
		d.net.Pass(0)
	case "Lookup":
		replay.Go(func() error {
			_, _, err := s.cache.Peek(d.ctx, key)
			return err
		})
		d.net.Pass(0)
	case "Keep":
		return d.keep(s)
	case "Cut":
		s.cut = true
	case "Notice":
		s.CutSubscription()
		s.cut, s.inbox = false, nil
		d.net.Pass(0)
	case "Subscribe": // the code has done so during the tick
		if s.Store.Health().Subscription != nil {
			return replay.ErrRefused
		}
	case "Leave":
		d.leave(s)
	}
	return nil
}

// takeMessage takes the next announcement or, for Close, the member's own message.
func (d *driver) takeMessage(s *store, action string) error {
	if len(s.inbox) == 0 || (s.inbox[0].message == left) != (action == "Close") {
		return replay.ErrRefused
	}
	next := s.inbox[0]
	s.inbox = s.inbox[1:]
	if action != "LoseMessage" {
		s.Hear(next.channel, next.message)
	}
	d.settle()
	if action == "Close" {
		s.inbox = nil
		if !s.closing.Returned() {
			return replay.ErrRefused
		}
	}
	return nil
}

func (d *driver) keep(s *store) error {
	if s.lookup == nil {
		return replay.ErrRefused
	}
	s.lookup.Answer()
	s.lookup = nil
	d.net.Pass(0)
	return nil
}

func (d *driver) leave(s *store) {
	s.closing = replay.Go(s.Store.Close)
	d.net.Pass(0)
	if s.sent != nil {
		s.takeHeartbeat().Fail()
	}
	_ = d.keep(s) // Close would wait for a lookup that is out, if there is one
	d.settle()
}

// served returns the version that a read would get from the store's copy. A call
// whose context has ended still gets that, and goes no further.
func (s *store) served() (version int, ok bool) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	row, outcome, _ := s.cache.Peek(ctx, key)
	return sim.VersionIn(row), outcome.Local
}

func (s *store) announcements() []published {
	return slices.DeleteFunc(slices.Clone(s.inbox), func(p published) bool { return p.message == left })
}
