// Command steady writes an overlay for the go command that takes chance out of Go's runtime, and prints its path.
// In a synctest bubble on one processor, with the collector off, a program that is built with it
// takes the same steps each time. So a seed of the simulation replays exactly.
//
// The overlay is for tests only: it makes hashes and math/rand predictable.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/resicache/resicache-go/internal/overlay"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./model/system/steady DIRECTORY")
		os.Exit(2)
	}
	name, err := writeOverlay(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, "steady:", err)
		os.Exit(1)
	}
	fmt.Println(name)
}

func writeOverlay(dir string) (string, error) {
	texts, err := patched(patches)
	if err != nil {
		return "", err
	}
	return overlay.Write(dir, texts)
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
