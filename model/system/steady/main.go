// Command steady writes an overlay for the go command that takes chance out of Go's runtime, and prints its path.
// In a synctest bubble on one processor, with the collector off, a program that is built with it
// takes the same steps each time. So a seed of the simulation replays exactly.
//
// The overlay is for tests only: it makes hashes and math/rand predictable.
package main

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./model/system/steady DIRECTORY")
		os.Exit(2)
	}
	overlay, err := writeOverlay(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, "steady:", err)
		os.Exit(1)
	}
	fmt.Println(overlay)
}

func writeOverlay(dir string) (string, error) {
	texts, err := patched(patches)
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	err = os.MkdirAll(dir, 0o755)
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, text := range texts {
		// Without .go, the go command takes the directory for no package.
		copied := filepath.Join(dir, fmt.Sprint(len(overlay.Replace), ".txt"))
		overlay.Replace[file] = copied
		err = errors.Join(err, os.WriteFile(copied, []byte(text), 0o644))
	}
	data, jsonErr := json.Marshal(overlay)
	name := filepath.Join(dir, "overlay.json")
	return name, errors.Join(err, jsonErr, os.WriteFile(name, data, 0o644))
}

// patched returns the changed files of the standard library, by their paths.
func patched(patches []patch) (map[string]string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env GOROOT: %w", err)
	}
	texts := map[string]string{}
	for _, p := range patches {
		file := filepath.Join(strings.TrimSpace(string(root)), "src", p.file)
		if texts[file] == "" {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			texts[file] = string(data)
		}
		if n := strings.Count(texts[file], p.old); n != 1 {
			return nil, fmt.Errorf("%s has %q %d times: this release of Go needs another patch", p.file, p.old, n)
		}
		texts[file] = strings.Replace(texts[file], p.old, p.new, 1)
	}
	return texts, nil
}
