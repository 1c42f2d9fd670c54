package replay_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// counts is what one graph or counterexample came to.
type counts struct {
	Spec        string `json:"spec"`
	Config      string `json:"config"`
	Server      string `json:"server"`
	States      int    `json:"states,omitempty"`
	Transitions int    `json:"transitions,omitempty"`
	Behaviours  int    `json:"behaviours,omitempty"`
	Steps       int    `json:"steps,omitempty"`
	Undriven    string `json:"undriven,omitempty"`
}

func (c counts) report(t *testing.T) {
	data, err := json.Marshal(c)
	if err == nil && *reportDir != "" {
		name := fmt.Sprintf("%s-%s-%s.json", c.Spec, c.Config, strings.Fields(c.Server)[0])
		err = os.WriteFile(filepath.Join(*reportDir, name), data, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if c.Undriven != "" {
		t.Skip("NOT DRIVEN: " + c.Undriven)
	}
	t.Log(string(data))
}
