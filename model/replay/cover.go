package replay

import (
	"math/rand/v2"
	"slices"
)

// longest is the length at which a behaviour stops looking for more edges. A step takes
// some milliseconds of the bubble's time, which must not add up to a tick of the spec's.
const longest = 40

// Behaviours returns paths from the initial state that together take every edge.
func (g *Graph) Behaviours() (behaviours [][]int) {
	c := newCover(g)
	for edge := range g.Edges {
		if !c.taken[edge] {
			behaviours = append(behaviours, c.through(edge))
		}
	}
	return behaviours
}

// Sample returns paths through edges that the seed picks, until they have about that
// many steps. It goes past that number only to take each kind of step once.
func (g *Graph) Sample(seed uint64, steps int) (sample [][]int) {
	c, random := newCover(g), rand.New(rand.NewPCG(seed, 0))
	for _, edges := range c.out {
		random.Shuffle(len(edges), func(i, j int) { edges[i], edges[j] = edges[j], edges[i] })
	}
	kinds := map[int]bool{}
	for _, edge := range random.Perm(len(g.Edges)) {
		if c.taken[edge] || steps <= 0 && kinds[g.Edges[edge].Step] {
			continue
		}
		behaviour := c.through(edge)
		for _, edge := range behaviour {
			kinds[g.Edges[edge].Step] = true
		}
		sample = append(sample, behaviour)
		steps -= len(behaviour)
	}
	return sample
}

// cover keeps track of the edges that behaviours have taken.
type cover struct {
	*Graph
	out   [][]int     // by state: its edges
	via   map[int]int // by state: the last edge of a shortest path from the initial one
	taken []bool      // by edge
	spent []bool      // by state: every edge that it leads to is taken
}

func newCover(g *Graph) *cover {
	c := &cover{
		Graph: g, out: make([][]int, g.States), via: map[int]int{0: -1},
		taken: make([]bool, len(g.Edges)), spent: make([]bool, g.States),
	}
	for i, e := range g.Edges { // TLC found them breadth first
		c.out[e.From] = append(c.out[e.From], i)
		if _, seen := c.via[e.To]; !seen {
			c.via[e.To] = i
		}
	}
	return c
}

// through goes the shortest way to an edge, and then on to the nearest one not yet taken, while there is one.
func (c *cover) through(edge int) (behaviour []int) {
	for path := c.pathTo(edge, c.via); path != nil; path = c.nearest(c.Edges[path[len(path)-1]].To) {
		for _, edge := range path {
			c.taken[edge] = true
		}
		behaviour = append(behaviour, path...)
		if len(behaviour) >= longest {
			break
		}
	}
	return behaviour
}

// nearest is the shortest path that ends with an edge not yet taken, if there is one.
func (c *cover) nearest(from int) []int {
	via := map[int]int{from: -1}
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, edge := range c.out[queue[0]] {
			if !c.taken[edge] {
				return c.pathTo(edge, via)
			}
			to := c.Edges[edge].To
			if _, seen := via[to]; !seen && !c.spent[to] {
				via[to] = edge
				queue = append(queue, to)
			}
		}
	}
	for state := range via {
		c.spent[state] = true
	}
	return nil
}

func (c *cover) pathTo(edge int, via map[int]int) (path []int) {
	for ; edge >= 0; edge = via[c.Edges[edge].From] {
		path = append(path, edge)
	}
	slices.Reverse(path)
	return path
}
