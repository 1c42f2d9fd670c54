//go:build !race

package postgres_test

import (
	"math/rand/v2"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
)

const (
	faultTime = 600 * time.Millisecond // at least
	calmTime  = time.Second
)

// faults each return once they have fired and are over.
var faults = []struct {
	name   string
	inject func(*run)
}{
	{"an unreliable network", (*run).unreliableNetwork},
	{"Redis is down while psql writes", (*run).redisOutage},
	{"announcements are lost", (*run).lostAnnouncements},
	{"an instance crashes after a commit, and starts again", (*run).crashAfterCommit},
	{"the primary drops its connections", (*run).dropConnections},
}

func (r *run) injectEachFault() {
	for _, fault := range faults {
		time.Sleep(calmTime)
		var healed []func()
		for _, history := range r.histories {
			healed = append(healed, history.Fault(fault.name))
		}
		fault.inject(r)
		for _, heal := range healed {
			heal()
		}
		r.tally.add("fault: "+fault.name, 1)
	}
	time.Sleep(calmTime)
}

// injectEverywhere puts a rule in force for every instance. heal waits until it has fired.
func (r *run) injectEverywhere(rule proxy.Rule) (heal func()) {
	var actives []*proxy.Active
	for i := range r.members {
		actives = append(actives, r.inject(r.members[i].Load().instance, rule))
	}
	fired := func() (times int) {
		for _, active := range actives {
			times += active.Fired()
		}
		return times
	}
	return func() {
		r.await(string(rule.Fault)+" to fire", func() bool { return fired() > 0 })
		for _, active := range actives {
			active.Remove()
		}
		r.tally.add("proxy fired: "+string(rule.Fault), fired())
	}
}

func (r *run) unreliableNetwork() {
	heals := []func(){
		r.injectEverywhere(proxy.Rule{Fault: proxy.DropRequest, Probability: 0.01}),
		r.injectEverywhere(proxy.Rule{Fault: proxy.DropReply, Probability: 0.01}),
		r.injectEverywhere(proxy.Rule{Fault: proxy.DeliverLate, Probability: 0.01, Delay: 200 * time.Millisecond}),
		r.injectEverywhere(proxy.Rule{Fault: proxy.Duplicate, Probability: 0.05, Delay: 100 * time.Millisecond}),
		r.injectEverywhere(proxy.Rule{Fault: proxy.ReplyLatency, Probability: 0.02, Delay: 30 * time.Millisecond}),
	}
	time.Sleep(2 * faultTime)
	for _, heal := range heals {
		heal()
	}
}

func (r *run) redisOutage() {
	heal := r.injectEverywhere(redisDown)
	fields := r.newFields(writtenInOutages)
	w := r.commitByPsql(writtenInOutages, fields, upsert(writtenInOutages, fields))
	refusals := r.tally.count(notRun)
	time.Sleep(faultTime)
	r.await("a write to be refused", func() bool { return r.tally.count(notRun) > refusals })
	if !r.inOutbox(writtenInOutages) {
		r.Error("a write left the outbox while Redis was down")
	}
	heal()
	r.endOnceDrained(writtenInOutages, w)
}

func (r *run) lostAnnouncements() {
	heal := r.injectEverywhere(proxy.Rule{Fault: proxy.BlackholePubSub})
	time.Sleep(faultTime)
	heal()
}

func (r *run) crashAfterCommit() {
	i := rand.N(len(r.members))
	before := r.tally.count(notInvalidated)
	in := r.members[i].Load().instance
	// A proxy knows a script's name only once it has seen the source, which another instance may have sent.
	r.inject(in, proxy.Rule{Fault: proxy.NoScript, When: func(c *proxy.Command) bool { return c.ScriptName() == "" }})
	lost := r.inject(in, proxy.Rule{Fault: proxy.Reset, ScriptName: "unmark"})
	r.await("a commit whose unmark is lost", func() bool { return lost.Fired() > 0 && r.tally.count(notInvalidated) > before })
	r.crashMember(i)
	time.Sleep(faultTime)
	r.startMember(i)
}

func (r *run) dropConnections() {
	r.await("a connection to drop", func() (dropped bool) {
		r.must(r.other.QueryRow(`SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) > 0 FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = $1`, serviceName).Scan(&dropped))
		return dropped
	})
}
