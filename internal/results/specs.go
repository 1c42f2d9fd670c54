package results

// Spec is TLC's run of one config. Its part has the config's name.
type Spec struct {
	Result      string            `json:"result"` // "holds", or "violates <Property>"
	States      int               `json:"states"`
	Transitions int               `json:"transitions"`
	Bounds      map[string]string `json:"bounds"`
	Checks      []string          `json:"checks"`
	Trace       []string          `json:"trace,omitempty"`
	TLC         string            `json:"tlc"`
}
