package chaos

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
)

// A Scenario is one way of breaking things.
type Scenario struct {
	Name string
	// Fault says what it does.
	Fault string
	// Aims lists the promises that it is built to break. Every scenario also checks P1 and P7.
	Aims []Promise
	// OnlyServices says that it runs only on a subject with its own origin.
	OnlyServices bool

	servers      server.Options // but for the Launcher
	real         bool           // miniredis cannot run it, even standalone
	localTier    bool           // only for subjects that have one
	losesData    bool           // Redis may lose a write mark, so P2 is not promised
	twoPrimaries bool           // see Env.TwoPrimaries
	onRequest    bool           // it takes long, so it runs only when named in full
	extraTime    time.Duration  // is added to the time after which it is broken off
	ttl          time.Duration  // the default outlasts the scenario
	replicaLag   time.Duration  // for a subject that reads a replica; the default is usualLag
	revives      bool           // a crash brings back entries that were invalidated
	needsOrigin  string         // why it cannot run on a Service
	script       func(*trial)
}

func (s Scenario) topology() server.Topology { return cmp.Or(s.servers.Topology, server.Standalone) }

// hasSpecialDeployment says whether it needs more of a subject than to know the topology.
func (s Scenario) hasSpecialDeployment() bool {
	return s.servers.TLS || s.servers.ACL != "" || s.servers.Shards > 0 || s.servers.ReplicaCount > 0
}

// losesInvalidations says whether Limits.FailoverWindow bears on the scenario.
func (s Scenario) losesInvalidations() bool { return s.revives || s.twoPrimaries }

// Scenarios lists every scenario.
func Scenarios() []Scenario {
	return slices.Concat(overlapScenarios(), clusterScenarios(), failoverScenarios(), restartScenarios(), endpointScenarios(),
		peerScenarios(), processScenarios(), overloadScenarios(), serverScenarios(), networkScenarios(), loadScenarios(), raceScenarios(),
		transactionScenarios(), []Scenario{racingFillScenario(), soakScenario()})
}

// selectScenarios returns the scenarios that match a pattern.
func selectScenarios(patterns []string) ([]Scenario, error) {
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	all, chosen := Scenarios(), map[string]bool{}
	for _, pattern := range patterns {
		found := false
		for _, s := range all {
			match, err := path.Match(pattern, s.Name)
			if err != nil {
				return nil, fmt.Errorf("chaos: scenario %q: %w", pattern, err)
			}
			if match && (!s.onRequest || pattern == s.Name) {
				chosen[s.Name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("chaos: no scenario matches %q", pattern)
		}
	}
	return slices.DeleteFunc(all, func(s Scenario) bool { return !chosen[s.Name] }), nil
}

// on returns s for another topology, whose name it then starts with.
func (s Scenario) on(topology server.Topology) Scenario {
	s.servers.Topology, s.Name = topology, string(topology)+"-"+s.Name
	return s
}

// overTLS returns s with every connection encrypted.
func (s Scenario) overTLS() Scenario {
	s.Name = "tls-" + s.Name
	s.Fault += " Every connection uses TLS."
	s.servers.TLS, s.real = true, true
	return s
}
