package results

// Replay counts what was replayed of one config on one server. A part has the list of a server's replays.
type Replay struct {
	Spec        string `json:"spec"`
	Config      string `json:"config"`
	Server      string `json:"server"`
	States      int    `json:"states"`
	Transitions int    `json:"transitions"`
	Behaviours  int    `json:"behaviours"`
	Steps       int    `json:"steps"`
}
