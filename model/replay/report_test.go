package replay_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/internal/results"
)

func report(t *testing.T, c results.Replay) {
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
