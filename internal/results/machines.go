package results

// Machine counts what a state machine ran.
type Machine struct {
	Sequences int            `json:"sequences"`
	Steps     int            `json:"steps"`
	Calls     int            `json:"calls"`
	Branches  map[string]int `json:"branches"` // the sequences that reached each
}

// Add adds the counts of another run.
func (m *Machine) Add(other Machine) {
	m.Sequences += other.Sequences
	m.Steps += other.Steps
	m.Calls += other.Calls
	if m.Branches == nil {
		m.Branches = map[string]int{}
	}
	for branch, n := range other.Branches {
		m.Branches[branch] += n
	}
}
