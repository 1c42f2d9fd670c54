package onekey

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// judge checks the specs' properties on the real system, after each step of a counterexample.
type judge struct {
	*run
	broken []error

	before    sim.Entry       // the entry before this step
	promised  int             // the newest value that a write which returned stands for
	shown     int             // the newest value that a read has returned
	oldest    map[string]int  // by reader: the oldest value that it may return
	committed map[string]int  // by writer
	unsettled map[string]bool // the writers whose commit may still land
	cancelled map[string]bool
	evicted   bool
	facts     []string
}

func newJudge(r *run) *judge {
	return &judge{
		run: r, oldest: map[string]int{}, committed: map[string]int{},
		unsettled: map[string]bool{}, cancelled: map[string]bool{},
	}
}

func (j *judge) Facts() []string { return j.facts }

func (j *judge) Do(step replay.Step) error {
	j.before = j.net.Entry(id)
	if step.Action == "Commit" && strings.HasPrefix(step.Who, "update") && !j.unsettled[step.Who] {
		return replay.ErrRefused // its write has not begun
	}
	if err := j.run.Do(step); err != nil {
		return err
	}
	j.facts = j.run.Facts()
	j.note(step)
	j.checkAnswers()
	j.checkEntry(step)
	j.checkLoads()
	j.checkClose()
	return nil
}

func (j *judge) require(holds bool, property string) {
	if !holds {
		j.broken = append(j.broken, fmt.Errorf("%s is violated at %s", property, j.now))
	}
}

// checks is for a property that holds only within the counterexample's bounds.
func (j *judge) checks(properties ...string) bool {
	return slices.Contains(properties, j.setup.Violates)
}

func (j *judge) note(step replay.Step) {
	switch step.Action {
	case "Begin":
		j.oldest[step.Who] = j.promised
		if j.checks("Linearizable") {
			j.oldest[step.Who] = max(j.promised, j.shown)
		}
	case "Commit":
		j.committed[step.Who] = j.origin
		delete(j.unsettled, step.Who)
	case "Cancel":
		j.cancelled[step.Who] = true
	case "Evict":
		j.evicted = true
	case "Invalidate", "Unmark":
		if step.Who == writer {
			j.promised = j.origin
		}
	}
	for _, fact := range j.facts {
		if who, ok := strings.CutPrefix(fact, "writing "); ok && j.committed[who] == 0 {
			j.unsettled[who] = true
		}
	}
}

func (j *judge) checkAnswers() {
	for _, fact := range j.facts {
		var who, result string
		var version int
		if _, err := fmt.Sscanf(fact, "returned %s v%d", &who, &version); err == nil {
			j.require(version >= j.oldest[who], "Fresh or Linearizable")
			j.shown = max(j.shown, version)
		}
		_, _ = fmt.Sscanf(fact, "returned %s %s", &who, &result) // other facts leave result empty
		j.require(result != "cancelled" || j.cancelled[who], "OnlyOwnCancel")
		if result == "ok" {
			j.promised = max(j.promised, j.committed[who])
		}
	}
}

func (j *judge) checkEntry(step replay.Step) {
	e := j.net.Entry(id)
	j.require(e.Kind != "value" || sim.VersionIn(e.Text) >= j.promised, "NoStaleEntry")
	j.require(e.Kind == "mark" || len(j.unsettled) == 0 || j.evicted, "MarkedAtCommit")
	j.require(e.Kind != "lease" || j.net.TTL(id) > 0, "EveryLeaseEnds")
	if step.Action == "Release" && e.Text != j.before.Text {
		j.require(j.names.tokens[sim.TokenOf(j.before.Grant)] == step.Who, "ReleaseOnlyOwn")
	}
	if j.checks("ShortenHitsItsValue") && e.Kind == "value" && j.net.TTL(id) <= long {
		j.require(j.names.versions[e.Stamp] == j.names.shortens, "ShortenHitsItsValue")
	}
	for _, who := range j.callers() {
		if grant := j.waitsFor(who); grant != "" {
			j.require(j.names.tokens[sim.TokenOf(grant)] != who, "NoSelfWait")
			told := grant == e.Grant || e.InVain || e.Kind == "value"
			j.require(told || !j.checks("WaitsOnce", "WaitersAreTold"), j.setup.Violates)
		}
	}
}

func (j *judge) checkLoads() {
	if j.checks("OneLoad", "OneLoadPerGrant") {
		j.require(j.loads <= 1, j.setup.Violates)
	}
	if j.checks("UnleasedLoadsCoalesce") && len(j.names.grants) == 0 {
		j.require(len(j.withPrefix("load")) <= 1, "UnleasedLoadsCoalesce")
	}
}

// withPrefix returns the second word of each fact that begins with the prefix.
func (j *judge) withPrefix(prefix string) (names []string) {
	for _, fact := range j.facts {
		if strings.HasPrefix(fact, prefix) {
			names = append(names, strings.Fields(fact)[1])
		}
	}
	slices.Sort(names)
	return names
}

func (j *judge) callers() []string { return j.withPrefix("calling ") }

func (j *judge) Promise() error {
	if err := j.finish(); err != nil {
		return err
	}
	j.checkCloseReturns()
	e := j.net.Entry(id)
	j.require(len(j.callers()) == 0, "EveryCallerReturns")
	j.require(e.Kind != "lease" || !j.checks("NoLeaseLeftBehind"), "NoLeaseLeftBehind")
	j.require(e.Kind == "value" || !j.checks("QuietKeyIsCached"), "QuietKeyIsCached")
	return errors.Join(j.broken...)
}
