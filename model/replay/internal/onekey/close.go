package onekey

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// Close is SingleFlight with a store that closes.
var Close = replay.Spec{Name: "Close", Start: start, Sample: 150, OnRedis: true}

// backlog is who takes the steps of Close's last try.
const backlog = "backlog"

// closeCall is the call of Store.Close, and what it has to settle.
type closeCall struct {
	state   string       // the spec's store, or empty before the call; guarded by run.mu
	cutOff  bool         // the writer's commands fail
	lastTry *sim.Command // held until a step says how it goes
}

func isCloseStep(s replay.Step) bool {
	return s.Who == backlog || s.Who == writer && s.Action == "WriteFails" ||
		slices.Contains([]string{"Close", "RefuseWrite", "StopWaiting"}, s.Action)
}

// performClose takes a step that Close.tla adds to SingleFlight.
func (r *run) performClose(s replay.Step) error {
	switch s.Action {
	case "Close":
		r.closeStore(r.instance(s.Who))
	case "RefuseWrite":
		r.begin(writer, s.What)
	case "WriteFails":
		r.closing.cutOff = true
		r.write(map[string]string{"update": "Unmark", "invalidate": "Invalidate"}[s.What])
	case "StopWaiting":
		r.outwaitClose()
	default:
		return r.endLastTry(s.Action == "Invalidate")
	}
	return nil
}

func (r *run) closeStore(in *sim.Instance) {
	r.setCloseState("closing")
	r.running.Go(func() {
		if err := in.Store.Close(); err != nil {
			r.setCloseState("failed")
		} else {
			r.setCloseState("closed")
		}
	})
}

func (r *run) outwaitClose() {
	r.net.PassUntil(time.Minute, func() bool { return r.closeState() != "closing" })
}

// interceptWriter reports whether it has held or failed one of the writer's commands.
func (r *run) interceptWriter(c *sim.Command) bool {
	switch {
	case r.closeState() == "closing" && c.Name == "invalidate":
		r.closing.lastTry = c
		r.setCloseState("retrying")
	case r.closing.cutOff:
		c.Fail()
	default:
		return false
	}
	return true
}

func (r *run) endLastTry(lands bool) error {
	c := r.closing.lastTry
	if c == nil {
		return replay.ErrRefused
	}
	r.closing.lastTry = nil
	if lands {
		r.runCommand(c)
		c.Answer()
	} else {
		c.Fail()
	}
	return nil
}

func (r *run) closeState() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closing.state
}

func (r *run) setCloseState(state string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closing.state = state
}

func (r *run) closeFacts() []string {
	if state := r.closeState(); state != "" {
		return []string{"store " + state}
	}
	return nil
}

// checkClose follows each step of a counterexample. Those of Close.tla have one caller.
func (j *judge) checkClose() {
	state, e := j.closeState(), j.net.Entry(id)
	switch property := j.setup.Violates; property {
	case "LoadsAreCancelled":
		j.require(state == "" || j.withPrefix("load") == nil, property)
	case "LeasesAreReleased":
		j.require(state != "closed" || e.Kind != "lease", property)
	case "MarksAreRemoved":
		j.require(state != "closed" || e.Kind != "mark", property)
	case "BacklogIsSettled":
		j.require(state != "closed" || e.Kind != "value" || sim.VersionIn(e.Text) == j.origin, property)
	}
}

// checkCloseReturns follows the last step, once all that can end has ended.
func (j *judge) checkCloseReturns() {
	switch property := j.setup.Violates; property {
	case "CloseReturns":
		j.outwaitClose()
		j.require(j.closeState() == "failed", property)
	case "FailsOnlyIfItMust":
		j.require(j.closeState() == "closed", property)
	}
}
