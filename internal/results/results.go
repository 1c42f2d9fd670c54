// Package results has the types of the evidence records' results, which the runners save and the pages show.
package results

// The names of the records. Those of the chaos suite hold a chaos.Report, and that of the benchmarks a speed.Row.
const (
	Specs       = "specs"
	Mutants     = "mutants"
	Machines    = "machines"
	Simulation  = "simulation"
	Replays     = "replay"
	Chaos       = "chaos"
	Peers       = "peers"
	Performance = "performance"
)
