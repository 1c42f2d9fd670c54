package results

// Replay counts what was replayed of one config on one server: a graph, or a broken variant's counterexample.
// A part is a list of them.
type Replay struct {
	Spec        string `json:"spec"`
	Config      string `json:"config"`
	Server      string `json:"server"`
	States      int    `json:"states,omitempty"`
	Transitions int    `json:"transitions,omitempty"`
	Behaviours  int    `json:"behaviours"`
	Steps       int    `json:"steps"`
	// Undriven is why a counterexample cannot be forced on the code.
	Undriven string `json:"undriven,omitempty"`
}
