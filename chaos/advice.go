package chaos

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos/server"
)

// What a scenario expects of a subject beside the promise, and the setting that changes it.
const (
	adviceLease      = "If a lock or lease may last longer, set Subject.Limits.Lease to that time, and keep it under 10 s for the test."
	advicePeerLease  = "If a write may wait longer for another instance, set Subject.Limits.PeerLease to that time."
	adviceReadTime   = "If a read may take that long, as with long Redis timeouts and retries, raise Subject.Limits.ReadTime. Every call must end within 15 s."
	adviceLoads      = "Set Subject.Limits.Loads to the number of loads that one instance may run at once. If it has no limit, add this scenario to Subject.Unsupported."
	adviceOverloaded = "If reads may be refused under load, set Subject.Limits.Overloaded to that error."
	adviceNotFound   = "For a row that does not exist, Get must return chaos.ErrNotFound."
	adviceRolledBack = "Transactor.Commit must pass on chaos.ErrRolledBack, and take it to mean that nothing changed."
	adviceTTL        = "This scenario needs rows to be cached for Env.TTL."
	adviceLocalTier  = "If instances keep no copies in their own memory, unset Subject.LocalTier."
	adviceRedisReads = "If instances keep copies in their own memory, set Subject.LocalTier."
	adviceRecovery   = "Whatever pauses caching or writing, such as a breaker, a lock or a write mark, must end within 30 s: shorten it for the test."
	adviceSharedKeys = "If every write needs some Redis key, whatever its row, list that key in Subject.SharedKeys."
	adviceUpdater    = "P2 needs a write that wraps the commit: implement chaos.Updater."
	adviceDialer     = "No fault reaches a client of your own unless it connects through Env.Options.Dialer."
)

// advise notes what to set if the subject is right and the finding that follows is a false alarm.
func (t *trial) advise(promise Promise, advice string) {
	if slices.Contains(t.subject.Waives, promise) {
		return
	}
	t.update(func(r *Result) {
		if !slices.Contains(r.Advice, advice) {
			r.Advice = append(r.Advice, advice)
		}
	})
}

// adviceOn adds, to what the script advised, the settings that bear on any failure of this scenario.
func (t *trial) adviceOn(r Result) []string {
	advice, s := slices.Clone(r.Advice), t.scenario
	broken := slices.DeleteFunc(r.Broken(), func(p Promise) bool { return slices.Contains(t.subject.Waives, p) })
	breaks := func(promises ...Promise) bool {
		return slices.ContainsFunc(promises, func(p Promise) bool { return slices.Contains(broken, p) })
	}
	if s.losesInvalidations() && breaks(Fresh, Linearizable, HarmlessTasks, NoFalseAbsence) {
		advice = append(advice, fmt.Sprintf("Here Redis loses invalidations that it had acknowledged, as in a real failover. If the cache may "+
			"then serve old values, set Subject.Limits.FailoverWindow, now %v, to how long: to the TTL, if nothing else removes them.", t.subject.Limits.FailoverWindow))
	}
	if breaks(Linearizable) && !t.hasUpdater && !t.subject.isService() {
		advice = append(advice, adviceUpdater)
	}
	if r.Reason == noFaultFired && !t.subject.isService() {
		advice = append(advice, adviceDialer)
	}
	if topology := s.topology(); topology != server.Standalone {
		advice = append(advice, fmt.Sprintf("If the subject is not meant for the %s topology, list those that it is meant for in Subject.Topologies.", topology))
	}
	if len(broken) > 0 {
		advice = append(advice, fmt.Sprintf("If the subject does not promise %s, say so in Subject.Waives.", strings.Trim(fmt.Sprint(broken), "[]")))
	}
	if s.hasSpecialDeployment() {
		advice = append(advice, fmt.Sprintf("If the subject is not meant for this deployment, add %s to Subject.Unsupported.", s.Name))
	}
	for i := range advice {
		advice[i] = t.subject.spell(advice[i])
	}
	return advice
}

// spell gives the settings in text the names under which the subject's author knows them.
func (s Subject) spell(text string) string {
	if s.SettingNames == nil {
		return text
	}
	return s.SettingNames.Replace(text)
}
