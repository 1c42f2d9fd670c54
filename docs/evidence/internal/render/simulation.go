package main

import "github.com/resicache/resicache-go/internal/results"

// Simulation has the counts of the recorded runs.
func (e evidence) Simulation() (results.Machine, error) {
	parts, err := e.repo.Load[results.Machine](results.Simulation)
	return parts["long"].Result, err
}
