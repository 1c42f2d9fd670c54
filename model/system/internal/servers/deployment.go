// Package servers simulates a Redis deployment on a bubble's clock: primaries with replicas that
// lag, failovers, restarts and, in a Cluster, slots that move. It runs the cache's real scripts, and
// has only the commands that the cache uses. It has no goroutine, and knows nothing of the network.
package servers

import (
	"fmt"
	"time"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Config describes a deployment.
type Config struct {
	Shards                    int // more than one make a Cluster
	ScanPages                 int // that one scan of a node takes
	DeniesInfo, NeedsReplicas bool
	// ClockOffset is how far the servers' clock is ahead of their clients'.
	ClockOffset time.Duration
	// Publish delivers a message, and returns the number of the node's own subscribers.
	Publish  func(from *Node, channel, message string) int
	OnExpiry func(n *Node, key string, r Record)
}

// Deployment is all the servers.
type Deployment struct {
	Config
	*Interpreter
	Shards []*Shard

	slots      slots
	identities int
}

// Shard is a primary and the node that can take over from it.
type Shard struct {
	Primary, Standby *Node
}

// Interpreter runs scripts. It outlives deployments, so that each script is compiled once.
type Interpreter struct {
	Scripts *sim.Scripts
	running running
	shas    map[string]string // by source
}

// NewInterpreter returns one, for one deployment at a time.
func NewInterpreter() *Interpreter {
	i := &Interpreter{shas: map[string]string{}}
	i.Scripts = sim.NewScripts(i.running.call)
	return i
}

// SHAOf is [sim.SHAOf], which it remembers: each probe sends the text of its script.
func (i *Interpreter) SHAOf(source string) string {
	if i.shas[source] == "" {
		i.shas[source] = sim.SHAOf(source)
	}
	return i.shas[source]
}

// New returns a deployment that is empty, and has been up for an hour.
func New(interpreter *Interpreter, config Config) *Deployment {
	interpreter.Scripts.ForgetWitnesses()
	clear(interpreter.shas)
	d := &Deployment{Config: config, Interpreter: interpreter}
	for i := range config.Shards {
		s := &Shard{}
		s.Primary = d.newNode(s, fmt.Sprintf("redis%da:6379", i+1), sim.Primary)
		s.Standby = d.newNode(s, fmt.Sprintf("redis%db:6379", i+1), sim.Replica)
		d.Shards = append(d.Shards, s)
	}
	d.slots.divide(d.Shards)
	return d
}

func (d *Deployment) newNode(s *Shard, addr string, role sim.Role) *Node {
	n := &Node{Status: sim.NewStatus(d.newIdentity()), Addr: addr, Shard: s, all: d, data: newKeyspace(), scripts: map[string]bool{}}
	n.Role = role
	n.DeniesInfo = d.DeniesInfo
	n.NeedsReplicas = d.NeedsReplicas
	return n
}

func (d *Deployment) newIdentity() string {
	d.identities++
	return fmt.Sprintf("%08x", 0xa0000000+d.identities)
}

// Now reads the servers' clock.
func (d *Deployment) Now() time.Time { return time.Now().Add(d.ClockOffset) }

// millisecond is Now as TTLs see it.
func (d *Deployment) millisecond() time.Time { return d.Now().Truncate(time.Millisecond) }

func (d *Deployment) inMilliseconds(ms int) time.Time {
	return d.millisecond().Add(time.Duration(ms) * time.Millisecond)
}

// Node returns the node at an address.
func (d *Deployment) Node(addr string) *Node {
	for _, s := range d.Shards {
		for _, n := range [...]*Node{s.Primary, s.Standby} {
			if n.Addr == addr {
				return n
			}
		}
	}
	return nil
}

// FailOver promotes the standby, which lacks the writes from a time on. The old primary
// becomes the standby, and keeps its role until it is demoted or stopped.
func (s *Shard) FailOver(lostFrom time.Time) {
	s.Standby.promote(s.Primary.data.asOf(lostFrom))
	s.Primary, s.Standby = s.Standby, s.Primary
}

// Restore starts a primary that is down, from a snapshot that lacks the writes from a time on.
func (n *Node) Restore(lostFrom time.Time) {
	n.takeOver(n.data.asOf(lostFrom))
	n.Promoted = false
}

// Repromote makes a primary that was demoted the primary again. It lacks the writes from a time on.
func (n *Node) Repromote(lostFrom time.Time) { n.promote(n.data.asOf(lostFrom)) }

func (n *Node) promote(data *keyspace) {
	n.takeOver(data)
	n.Promoted = true
	n.PromotedAt = time.Now()
}

func (n *Node) takeOver(data *keyspace) {
	n.Identity = n.all.newIdentity()
	if n.Role == sim.Down {
		n.Restart(n.Identity)
	}
	n.Role = sim.Primary
	n.LacksReplicas = false
	n.data = data
	for _, key := range n.Keys() {
		if n.all.slots.owners[sim.SlotOf(key)] != n.Shard {
			delete(data.records, key) // its slot has moved since
		}
	}
}

// Stop ends the process.
func (n *Node) Stop() {
	n.Role = sim.Down
	n.FlushScripts()
}
