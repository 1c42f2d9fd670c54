// Package catalog lists the seeded bugs: one for each guard of the protocol.
package catalog

import "slices"

// Mutant is one seeded bug.
type Mutant struct {
	Name    string
	Promise string // the one that it attacks
	Bug     string

	// Old is replaced by New. It occurs once in File, which is relative to
	// resicache/. A mutant outside any Go function costs a build of its own.
	File, Old, New string

	// The test to try in each layer, if any.
	Race, Roster, Machine, Replay string
}

// All returns the mutants, in the order of the page.
func All() []Mutant {
	return slices.Concat(reading, writing, serving, overload, leaving, bloom, localTier, failover, transactions, tagging, replicas, shapes)
}

const (
	flight  = "internal/flight/"
	wire    = "internal/wire/"
	work    = "internal/work/"
	write   = "internal/write/"
	builder = "internal/bloom/build.go"
	scripts = "internal/wire/lua/"
	link    = "internal/link/"
	roster  = "internal/tier/"
	tags    = "internal/tags/"

	coreMachine     = "TestMachineCore"
	earlyMachine    = "TestMachineEarly"
	bloomMachine    = "TestMachineBloom"
	tierMachine     = "TestMachineLocalTier"
	failoverMachine = "TestMachineFailover"
	tagsMachine     = "TestMachineTags"
	replicaMachine  = "TestMachineReplica"
	shapesMachine   = "TestMachineShapes"

	flightSpec = "TestReplaySingleFlight/"
	fenceSpec  = "TestReplayStaleTaskFence/"
)
