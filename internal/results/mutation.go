package results

// The record of mechanical mutation, and its parts.
const (
	MutationRecord = "mutation"
	FirstMutation  = "first" // before any test was written for a survivor; it lists no mutants
	LatestMutation = "latest"
)

// Mutation is a run of the mechanical mutants.
type Mutation struct {
	Tool string `json:"tool"`
	// Sample is the percentage of the mutants that were tried.
	Sample int `json:"sample"`
	// Budget is the CPU time after which a mutant got no further test, and Slice is that of a long test, in seconds.
	Budget  float64          `json:"budget"`
	Slice   float64          `json:"slice"`
	Targets []MutationScore  `json:"targets"`
	Mutants []MutationResult `json:"mutants,omitempty"`
}

// MutationScore counts the mutants of a package, or of the Lua.
type MutationScore struct {
	Target    string `json:"target"`
	Kernel    bool   `json:"kernel"`
	Broken    int    `json:"broken"` // they do not compile, and are in no other count
	Assertion int    `json:"assertion"`
	Crash     int    `json:"crash"`
	Hang      int    `json:"hang"`
	Survived  int    `json:"survived"`
	// Of the survivors, those that no test reaches, and those that are said to change nothing.
	Unreached  int `json:"unreached"`
	Equivalent int `json:"equivalent"`
}

// Killed is the number of mutants that a test failed on.
func (s MutationScore) Killed() int { return s.Assertion + s.Crash + s.Hang }

// Mutants is the number that compile.
func (s MutationScore) Mutants() int { return s.Killed() + s.Survived }

// Percent is the score, rounded down to a tenth.
func (s MutationScore) Percent() float64 { return float64(1000*s.Killed()/max(s.Mutants(), 1)) / 10 }

// Total adds up the targets.
func (m Mutation) Total() MutationScore {
	total := MutationScore{Target: "all"}
	for _, s := range m.Targets {
		total.Broken += s.Broken
		total.Assertion += s.Assertion
		total.Crash += s.Crash
		total.Hang += s.Hang
		total.Survived += s.Survived
		total.Unreached += s.Unreached
		total.Equivalent += s.Equivalent
	}
	return total
}

// Kills returns the kill of each mutant, by its name. A survivor has nil.
func (m Mutation) Kills() map[string]*Kill {
	kills := map[string]*Kill{}
	for _, mutant := range m.Mutants {
		kills[mutant.Name] = mutant.Kill
	}
	return kills
}

// MutationResult is what became of a mechanical mutant that compiles.
type MutationResult struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	Kill   *Kill  `json:"kill,omitempty"`
	// For a survivor: how many tests reach it, how many were tried, and why it changes nothing, if it does not.
	Reaching int    `json:"reaching,omitempty"`
	Tried    int    `json:"tried,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Kill is a test that failed on a mutant.
type Kill struct {
	Package string `json:"package"`
	Test    string `json:"test"`
	How     string `json:"how"` // assertion, crash or hang
}

// RoundsRecord has a part for each round, named as its file.
const RoundsRecord = "rounds"

// Round is the first try of bugs that were planted blind.
type Round struct {
	Name  string       `json:"name"`
	Tests int          `json:"tests"` // that each bug had to get past
	Bugs  []PlantedBug `json:"bugs"`
}

// PlantedBug is one bug of a round.
type PlantedBug struct {
	Name    string `json:"name"`
	Promise string `json:"promise"`
	Bug     string `json:"bug"`
	File    string `json:"file"`
	Kill    *Kill  `json:"kill,omitempty"`
}

// Caught counts the bugs that a test failed on.
func (r Round) Caught() (n int) {
	for _, b := range r.Bugs {
		if b.Kill != nil {
			n++
		}
	}
	return n
}
