package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/cli"
	"github.com/resicache/resicache-go/examples/internal/servicetest"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
)

const config = "../../chaos.yaml"

func TestShopPasses(t *testing.T) {
	scenarios := servicetest.Scenarios(t)
	pgtest.Start(t).SetEnv(t)
	install(t)
	servicetest.Run(t, config, scenarios+",read-after-invalidate", cli.ExitPassed)
}

func TestShopFailsWithoutItsListTag(t *testing.T) {
	servicetest.Scenarios(t)
	pgtest.Start(t).SetEnv(t)
	install(t, "-overlay", overlayWithout(t, "../../write.go", "changes.AddTags(typeTag(s.TypeID))"))
	result := servicetest.Run(t, config, "read-after-invalidate", cli.ExitViolated).Results[0]
	if !slices.Equal(result.Broken(), []chaos.Promise{chaos.Fresh}) || result.Reason != "" || !strings.Contains(result.Findings[0].Text, "(list)") {
		t.Errorf("it must find a stale list and nothing else, but found:\n%s", result.Details())
	}
}

// install builds this command, and puts it on the PATH.
func install(t *testing.T, flags ...string) {
	dir := t.TempDir()
	args := slices.Concat([]string{"build", "-o", dir}, flags, []string{"."})
	if said, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, said)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

// overlayWithout returns a file for go build's -overlay, which leaves a statement out of a source file.
func overlayWithout(t *testing.T, path, statement string) string {
	source, err := os.ReadFile(path)
	if err != nil || bytes.Count(source, []byte(statement)) != 1 {
		t.Fatalf("%s must have %s once: %v", path, statement, err)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	err = errors.Join(err, os.WriteFile(overlay, text, 0o600), os.WriteFile(changed, bytes.Replace(source, []byte(statement), nil, 1), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
