package main

import (
	"slices"

	"github.com/resicache/resicache-go/internal/results"
)

type replays []results.Replay

// Replays has what was replayed on each server.
func (e evidence) Replays() (replays, error) {
	parts, err := e.repo.Load[replays](results.Replays)
	return slices.Concat(parts.Results()...), err
}

// OnRedis leaves out miniredis.
func (all replays) OnRedis() replays {
	return where(all, func(r results.Replay) bool { return r.Server != "miniredis" })
}

// Servers lists those on which the same config was replayed.
func (all replays) Servers(of results.Replay) (servers []string) {
	for _, r := range all {
		if r.Spec == of.Spec && r.Config == of.Config {
			servers = append(servers, r.Server)
		}
	}
	return servers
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
