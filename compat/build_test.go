package compat

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

const (
	root        = ".."
	instanceDir = "compat/internal/instance"
)

// buildRelease compiles today's package instance against a commit's library, and returns the program's path.
func buildRelease(t *testing.T, commit string) string {
	requireCommit(t, commit)
	dir := t.TempDir()
	extract(t, commit, dir)
	ok(t, os.CopyFS(filepath.Join(dir, instanceDir), os.DirFS(filepath.Join(root, instanceDir))))
	useTodaysDependencies(t, dir)
	program := filepath.Join(t.TempDir(), "serve")
	output(t, dir, "go", "build", "-mod=mod", "-buildvcs=false", "-o", program, "./"+instanceDir+"/serve")
	return program
}

func requireCommit(t *testing.T, commit string) {
	_, err := run(t, root, "git", "cat-file", "-e", commit+"^{commit}")
	if err == nil {
		return
	}
	const need = "this test needs git, and a clone with its whole history (git fetch --unshallow)"
	if os.Getenv("RESICACHE_REQUIRE_REDIS") == "1" {
		t.Fatalf("RESICACHE_REQUIRE_REDIS=1: %s: %v", need, err)
	}
	t.Skipf("SKIPPED, NOT CHECKED: %s: %v", need, err)
}

func extract(t *testing.T, commit, dir string) {
	archive := output(t, root, "git", "archive", "--format=zip", commit, ".", ":!compat")
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	ok(t, err)
	ok(t, os.CopyFS(dir, files))
}

// useTodaysDependencies lets the module in dir share the build cache with
// today's code. A dependency that only the release has keeps its version.
func useTodaysDependencies(t *testing.T, dir string) {
	wanted := requirements(t, dir)
	maps.Copy(wanted, requirements(t, root))
	edit := []string{"mod", "edit"}
	for path, version := range wanted {
		edit = append(edit, "-require="+path+"@"+version)
	}
	sums := slices.Concat(read(t, dir, "go.sum"), read(t, root, "go.sum"))
	ok(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600))
	ok(t, os.WriteFile(filepath.Join(dir, "go.mod"), read(t, root, "go.mod"), 0o600))
	output(t, dir, "go", edit...)
}

// requirements returns the version of each module that the go.mod in dir requires.
func requirements(t *testing.T, dir string) map[string]string {
	var module struct {
		Require []struct{ Path, Version string }
	}
	ok(t, json.Unmarshal(output(t, dir, "go", "mod", "edit", "-json"), &module))
	versions := map[string]string{}
	for _, required := range module.Require {
		versions[required.Path] = required.Version
	}
	return versions
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	ok(t, err)
	return content
}

func output(t *testing.T, dir, name string, args ...string) []byte {
	t.Helper()
	out, err := run(t, dir, name, args...)
	ok(t, err)
	return out
}

func run(t *testing.T, dir, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	// A workspace could bring in today's library, and a partial clone would go to the network.
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GIT_NO_LAZY_FETCH=1")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", name, args[0], err, &stderr)
	}
	return out, nil
}
