package results

import "slices"

// Caught is the only verdict that counts for a mutant.
const Caught = "caught"

// Mutant is what became of one seeded bug. Its part has its name.
type Mutant struct {
	Name    string            `json:"name"`
	Promise string            `json:"promise"`
	Bug     string            `json:"bug"`
	File    string            `json:"file"`
	Trials  map[string]*Trial `json:"trials"` // by layer
}

// Trial is the run of one test under a mutant.
type Trial struct {
	Test    string `json:"test"`
	Verdict string `json:"verdict"`
}

// CaughtBy lists the layers that caught the mutant.
func (m Mutant) CaughtBy() (layers []string) {
	for layer, trial := range m.Trials {
		if trial.Verdict == Caught {
			layers = append(layers, layer)
		}
	}
	slices.Sort(layers)
	return layers
}
