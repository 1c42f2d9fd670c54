package failover

import (
	"fmt"
	"slices"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

const recordID = "rc:{0}:primary"

var names = []string{"a", "b"}

type servers struct {
	named map[string]*sim.Server
	// spare is a third primary that never fails. It takes what must not reach the spec's two.
	spare    *sim.Server
	address  *sim.Switch
	dropping *sim.Dropping

	issued      int
	identified  []*sim.Server // those that were given a record of their own
	identifying *sim.Server
}

func newServers(setup replay.Setup) servers {
	s := servers{
		named: map[string]*sim.Server{},
		spare: sim.NewServer(setup.Servers[2], "cccccccc"),
	}
	for i, name := range names {
		s.named[name] = sim.NewServer(setup.Servers[i], "a0000000")
		s.named[name].DeniesInfo = !setup.Constants.Bool("Info")
	}
	s.named["b"].Role = sim.Replica
	s.address = &sim.Switch{Redis: s.spare}
	s.dropping = &sim.Dropping{Redis: s.address}
	return s
}

func (s *servers) other(x *sim.Server) *sim.Server {
	if x == s.named["a"] {
		return s.named["b"]
	}
	return s.named["a"]
}

func (s *servers) inRole(role sim.Role) (found []*sim.Server) {
	for _, name := range names {
		if s.named[name].Role == role {
			found = append(found, s.named[name])
		}
	}
	return found
}

func (s *servers) twoPrimaries() bool { return len(s.inRole(sim.Primary)) == 2 }

func (s *servers) newIdentity() string {
	s.issued++
	return fmt.Sprintf("a%07d", s.issued)
}

// run runs a command on a server, and keeps its reply back.
func (s *servers) run(x *sim.Server, c *sim.Command) sim.Reply {
	s.address.Redis = x
	return c.Run()
}

func (s *servers) serve(x *sim.Server, commands ...*sim.Command) {
	for _, c := range commands {
		s.run(x, c)
		c.Answer()
	}
}

// on returns the network, with its own commands going to a server.
func (d *driver) on(x *sim.Server) *sim.Network {
	d.address.Redis = x
	return d.net
}

// where returns a step's server. A counterexample does not name it, so each candidate is tried.
func (d *driver) where(step replay.Step, candidates ...*sim.Server) *sim.Server {
	if !d.setup.Directed() {
		return d.named[step.What]
	}
	return candidates[d.setup.Choose(len(candidates))]
}

func (d *driver) change(step replay.Step) {
	x := d.named[step.Who]
	switch step.Action {
	case "Replicate":
		x.CopyFrom(d.other(x))
		x.Identity = d.other(x).Identity
	case "Promote":
		x.Role, x.Identity, x.Promoted = sim.Primary, d.newIdentity(), true
		if slices.Contains(d.setup.Constants.Set("Faults"), "switch") {
			d.calm = d.setup.Constants.Int("Second")
		} else {
			d.other(x).Role = sim.Refusing
		}
	case "Retire":
		x.Role = sim.Refusing
	case "Demote":
		x.Role, x.Promoted = sim.Replica, false
	case "Restart":
		x.CopyFrom(d.other(x))
		x.Restart(d.newIdentity())
		for _, s := range d.stores {
			d.disconnect(s, x)
		}
	case "EvictRecord":
		d.on(x).Do("del", recordID)
	case "Identify":
		d.identify(x)
	}
}

// identify has a new store probe the server, and go.
func (d *driver) identify(x *sim.Server) {
	options := d.options
	options.NoLocalTiers = true
	d.identifying = x
	if x.DeniesInfo && x.Promoted && d.get(x, recordID) == "" { // the spec assumes that the store knew the primary before
		d.on(x).Do("set", recordID, "an earlier primary's")
	}
	in := d.net.Start("identifier", options)
	d.net.Pass(0)
	in.Crash()
	if !slices.Contains(d.identified, x) {
		d.identified = append(d.identified, x)
	}
}
