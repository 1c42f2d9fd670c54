package replay

import "slices"

// Behaviours returns paths from the initial state that together take every edge.
// Each goes on to the nearest edge not yet taken, for as long as there is one.
func (g *Graph) Behaviours() (behaviours [][]int) {
	out := make([][]int, g.States)
	for i, e := range g.Edges {
		out[e.From] = append(out[e.From], i)
	}
	taken := make([]bool, len(g.Edges))
	for {
		var behaviour []int
		for at := 0; ; at = g.Edges[behaviour[len(behaviour)-1]].To {
			path := g.nearest(at, out, taken)
			if path == nil {
				break
			}
			taken[path[len(path)-1]] = true
			behaviour = append(behaviour, path...)
		}
		if behaviour == nil {
			return behaviours
		}
		behaviours = append(behaviours, behaviour)
	}
}

// nearest is the shortest path that ends with an edge not yet taken, if there is one.
func (g *Graph) nearest(from int, out [][]int, taken []bool) []int {
	via := map[int]int{from: -1}
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, edge := range out[queue[0]] {
			if !taken[edge] {
				var path []int
				for ; edge >= 0; edge = via[g.Edges[edge].From] {
					path = append(path, edge)
				}
				slices.Reverse(path)
				return path
			}
			to := g.Edges[edge].To
			if _, seen := via[to]; !seen {
				via[to], queue = edge, append(queue, to)
			}
		}
	}
	return nil
}
