package main

import "github.com/resicache/resicache-go/internal/results"

// machines has the counts of the long run, by the machine's name.
type machines map[string]results.Machine

// Machines has the long run.
func (e evidence) Machines() (machines, error) {
	parts, err := e.repo.Load[machines](results.Machines)
	return parts["long"].Result, err
}

// Total adds them up.
func (all machines) Total() (total results.Machine) {
	for _, m := range all {
		total.Add(m)
	}
	return total
}
