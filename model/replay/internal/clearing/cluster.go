package clearing

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/replay"
)

// canary is the spec's key 0, which lies in slot 1. Each other key is named after its slot.
const canary = 0

var names = []string{"a", "b", "c"}

type node struct {
	*sim.Server
	name  string
	alive bool
	seed  bool // decides which page has a key

	owns, importing map[int]bool
	migrating       map[int]*node
}

// cluster is the spec's variables node and place.
type cluster struct {
	mu    sync.Mutex // go-redis asks for the map on goroutines of its own
	nodes map[string]*node
	// rest has every Cluster slot that is none of the spec's. It also keeps all entries, wherever place has them.
	rest    *node
	current *node // runs the next command

	slots    []int
	tags     map[int]string // by slot: the hash tag of its key
	canaryID string
	place    map[int]*node // by key
	planted  bool
	blind    bool

	mapped    map[int]*node // by slot, as the client last heard
	restSwept bool
	restarts  int
}

func newCluster(setup replay.Setup) *cluster {
	c := &cluster{
		nodes: map[string]*node{}, place: map[int]*node{}, mapped: map[int]*node{},
		tags: map[int]string{1: lowTag, 2: highTag}, blind: setup.Constants.Bool("Blind"),
	}
	newNode := func(i int, name string) *node {
		return &node{
			Server: sim.NewServer(setup.Servers[i], name+"0000000"), name: name, alive: true,
			owns: map[int]bool{}, importing: map[int]bool{}, migrating: map[int]*node{},
		}
	}
	for i, name := range names {
		c.nodes[name] = newNode(i, name)
	}
	c.rest = newNode(len(names), "d")
	c.current = c.rest
	for i := range setup.Constants.Set("Slots") {
		s, home := i+1, c.nodes[names[i]]
		c.slots = append(c.slots, s)
		home.owns[s] = true
		c.place[s], c.mapped[s] = home, home
	}
	if first := setup.Steps[0]; first.Action == "Begin" && first.Who == "b" { // the code scans in the order of Cluster slots
		c.tags = map[int]string{1: highTag, 2: lowTag}
	}
	return c
}

func (c *cluster) idOf(k int) string {
	if k == canary {
		return c.canaryID
	}
	return sim.Prefix + "{" + c.tags[k] + "}"
}

func (c *cluster) keyOf(id string) int {
	return slices.IndexFunc(c.slots, func(s int) bool { return c.idOf(s) == id }) + 1
}

func slotOf(k int) int { return max(k, 1) }

// owner is the first in the spec's order, while two nodes own a slot.
func (c *cluster) owner(s int) *node {
	return c.nodes[names[slices.IndexFunc(names, func(name string) bool { return c.nodes[name].owns[s] })]]
}

// plantOnce puts the canary where a new key of its slot would be redirected to.
func (c *cluster) plantOnce() {
	if c.planted {
		return
	}
	c.planted = true
	c.place[canary] = c.owner(1)
	if to := c.owner(1).migrating[1]; to != nil {
		c.place[canary] = to
	}
}

func (c *cluster) restart(n *node) {
	c.restarts++
	n.Restart(fmt.Sprintf("%s%07d", n.name, c.restarts))
	n.seed = !n.seed
}

func (c *cluster) takeOver(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	heir := c.nodes["c"]
	heir.owns, n.owns = n.owns, map[int]bool{}
	n.alive = false
	clear(n.migrating)
	for k, at := range c.place {
		if at == n {
			c.place[k] = heir
		}
	}
}

func (d *driver) move(step replay.Step) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if step.Action == "EvictCanary" {
		delete(d.place, canary)
		return nil
	}
	n := d.nodes[step.Who]
	possible := slices.DeleteFunc(append([]int{canary}, d.slots...), func(i int) bool {
		return !d.canMove(step.Action, n, i) || step.What != "" && step.What != strconv.Itoa(i)
	})
	if len(possible) == 0 {
		return replay.ErrRefused
	}
	i := possible[0]
	if len(possible) > 1 { // a counterexample does not say which
		i = possible[d.setup.Choose(len(possible))]
	}
	switch step.Action {
	case "Migrate":
		n.importing[i] = true
		d.owner(i).migrating[i] = n
	case "MoveKey":
		d.place[i] = n
	case "TakeSlot":
		delete(n.importing, i)
		n.owns[i] = true
	case "GiveUpSlot":
		delete(n.migrating, i)
		delete(n.owns, i)
	}
	return nil
}

// canMove is the spec's condition for a step of node n, with a key or a slot.
func (c *cluster) canMove(action string, n *node, i int) bool {
	switch action {
	case "MoveKey":
		return c.place[i] != nil && c.place[i].migrating[slotOf(i)] == n
	case "Migrate":
		return i != canary && !n.owns[i]
	case "TakeSlot":
		return n.importing[i] && c.place[i] == n && (i != 1 || c.place[canary] == nil || c.place[canary] == n)
	}
	return n.migrating[i] != nil && n.migrating[i].owns[i]
}
