package main

import (
	"cmp"
	"slices"

	"github.com/resicache/resicache-go/internal/results"
)

type replays []results.Replay

// replayed has one row for each config, and the real servers on which it ran too.
type replayed struct {
	rows, onRedis replays
}

// Replays has what was replayed.
func (e evidence) Replays() (replayed, error) {
	parts, err := e.repo.Load[replays](results.Replays)
	all := slices.Concat(parts.Results()...)
	slices.SortStableFunc(all, func(a, b results.Replay) int {
		return cmp.Or(cmp.Compare(a.Spec, b.Spec), cmp.Compare(a.Config, b.Config))
	})
	simulated := func(r results.Replay) bool { return r.Server == "miniredis" }
	return replayed{rows: where(all, simulated), onRedis: slices.DeleteFunc(all, simulated)}, err
}

// Graphs has the replay configs.
func (r replayed) Graphs() replays { return r.rows.graphs() }

// GraphsOnRedis has those that a real server replayed.
func (r replayed) GraphsOnRedis() replays { return r.onRedis.graphs() }

// Directed has the broken variants whose counterexample was forced on the code.
func (r replayed) Directed() replays {
	return where(r.rows, func(row results.Replay) bool { return row.States == 0 && row.Undriven == "" })
}

// Undriven has the others.
func (r replayed) Undriven() replays {
	return where(r.rows, func(row results.Replay) bool { return row.Undriven != "" })
}

// Servers lists the real ones that replayed a config.
func (r replayed) Servers(of results.Replay) (servers []string) {
	for _, row := range r.onRedis.Of(of.Spec) {
		if row.Config == of.Config {
			servers = append(servers, row.Server)
		}
	}
	return servers
}

func (all replays) graphs() replays {
	return where(all, func(r results.Replay) bool { return r.States > 0 })
}

// Of has one spec's.
func (all replays) Of(spec string) replays {
	return where(all, func(r results.Replay) bool { return r.Spec == spec })
}

// Specs names each once.
func (all replays) Specs() (specs []string) {
	for _, r := range all {
		specs = append(specs, r.Spec)
	}
	return slices.Compact(specs)
}

// Total adds them up.
func (all replays) Total() (total results.Replay) {
	for _, r := range all {
		total.States += r.States
		total.Transitions += r.Transitions
		total.Behaviours += r.Behaviours
		total.Steps += r.Steps
	}
	return total
}
