package machine

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// What can happen to a request. One that is held past the timeout runs late.
const (
	held         = "held"
	heldAlone    = "run, but for one command that is held"
	replyHeld    = "run, and its reply held"
	dropped      = "dropped"
	duplicated   = "sent again, and the first copy held"
	runTwice     = "run, and sent again"
	refused      = "refused"
	refusedAlone = "run, but for one command that is refused"
	replyLost    = "run, and answered with an error"
)

var fates = []string{held, held, replyHeld, replyHeld, duplicated, duplicated, dropped, runTwice, refused, replyLost}

// trap waits for an instance's next command of one name, or of "one or another".
type trap struct {
	on            *instance
	command, fate string
}

func (w *world) onRequest(r *sim.Request) {
	in := w.bySim[r.From]
	var command, fate string
	for _, c := range r.Commands {
		in.noteSent(c)
	}
	has := func(names string) bool { return slices.ContainsFunc(r.Commands, isNamed(names)) }
	sprung := slices.IndexFunc(w.traps, func(t trap) bool { return t.on == in && has(t.command) })
	if in.cutOff || in.losesProbes && has("identify") {
		w.fault(in)
		return
	} else if sprung >= 0 {
		command, fate = w.traps[sprung].command, w.traps[sprung].fate
		w.traps = slices.Delete(w.traps, sprung, sprung+1)
		w.fault(in)
		w.log("%v is %s", r, fate)
	}

	switch fate {
	case "":
		w.answer(r, w.run(r))
	case held:
		w.hold(r, "runs", func() { w.answer(r, w.run(r)) })
	case heldAlone: // as when the others go to another node
		named, others := r.Split(isNamed(command))
		w.answer(others, w.run(others))
		w.hold(named, "runs", func() { w.answer(named, w.run(named)) })
	case refusedAlone:
		named, others := r.Split(isNamed(command))
		w.answer(others, w.run(others))
		refuse(named)
	case replyHeld:
		replies := w.run(r)
		w.hold(r, "is answered", func() { w.answer(r, replies) })
	case duplicated:
		late := r.Copy()
		w.hold(late, "runs late", func() { w.run(late) })
		r.Commands[0].Break()
	case runTwice:
		w.run(r)
		r.Commands[0].Break()
	case replyLost:
		w.run(r)
		refuse(r)
	case refused:
		refuse(r)
	}
}

func isNamed(names string) func(*sim.Command) bool {
	all := strings.Split(names, " or ")
	return func(c *sim.Command) bool { return slices.Contains(all, c.Name) }
}

func refuse(r *sim.Request) {
	for _, c := range r.Commands {
		c.Fail()
	}
}

// hold keeps a request until it is resumed, or its primary is gone.
func (w *world) hold(r *sim.Request, verb string, resume func()) {
	primary := w.redis.Identity()
	w.pauses = append(w.pauses, &pause{
		resume: func() { w.log("%v %s", r, verb); resume() },
		gone:   func() bool { return w.redis.Identity() != primary },
	})
}

func (w *world) answer(r *sim.Request, replies []sim.Reply) {
	for i, c := range r.Commands {
		if r.Awaited() {
			w.bySim[r.From].noteAnswered(c, replies[i])
		}
		c.Answer()
	}
}

func (w *world) onMessage(to *sim.Instance, channel, _ string) bool {
	in := w.bySim[to]
	if !in.losesNext {
		return true
	}
	in.losesNext = false
	w.reach("announcement lost", strings.HasSuffix(channel, "changes"))
	w.log("%s loses a message", in.Name)
	return false
}

// fault notes that an instance may have had trouble with Redis.
func (w *world) fault(in *instance) {
	in.faulted, w.lastFault = true, time.Now()
	for _, c := range w.calls {
		if c.on == in {
			c.unrenewed()
		}
	}
}
