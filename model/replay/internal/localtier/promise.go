package localtier

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/model/replay"
)

// judge keeps the first thing that went wrong.
type judge struct{ broken error }

func (j *judge) note(err error) { j.broken = cmp.Or(j.broken, err) }

// check asks what each member would serve now.
func (j *judge) check(d *driver) {
	oldest := 0
	for _, s := range d.stores {
		if s.writer != nil && (d.updates() || s.pc() == "done") {
			oldest = max(oldest, s.value)
		}
	}
	for _, s := range d.stores {
		if s.member == nil {
			continue
		}
		if version, ok := s.served(); ok && version < oldest {
			j.note(fmt.Errorf("%s serves v%d, and a write stands for v%d", s.Name, version, oldest))
		}
	}
}

// onRest also catches a copy that is stale only between two steps.
func (d *driver) onRest() bool {
	if d.setup.Directed() && d.origin > 0 {
		d.judge.check(d)
	}
	return false
}

// Promise lets the writers finish. Members stay on the roster, and acknowledge nothing more.
func (d *driver) Promise() error {
	if d.setup.Violates == "ClosedDelaysNobody" {
		d.everyStore("Receive", "Acknowledge")
	} else {
		for range 3 {
			d.everyStore("HeartbeatReturns", "Heartbeat", "HeartbeatReturns", "Proceed")
			d.net.Pass(tick)
		}
	}
	for _, s := range d.stores {
		if s.writer != nil && (s.pc() == "waiting" || s.pc() == "failed") {
			d.judge.note(errors.New(s.Name + " is still " + s.pc()))
		}
	}
	return d.judge.broken
}

func (d *driver) everyStore(actions ...string) {
	for _, action := range actions {
		role := "Members"
		if action == "Proceed" {
			role = "Writers"
		}
		for _, name := range d.setup.Constants.Set(role) {
			_ = d.perform(replay.Step{Action: action, Who: name}) // any of them may be refused
		}
	}
}
