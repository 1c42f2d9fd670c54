// Package overlay lets the go command build with some files replaced, while the originals stay as they are.
package overlay

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
)

// Write saves the texts into dir, each for the absolute path that is its key, and returns the value for -overlay.
func Write(dir string, texts map[string]string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, text := range texts {
		// Without .go at the end, the go command takes the directory for no package.
		copied := filepath.Join(dir, fmt.Sprintf("%d-%s.txt", len(overlay.Replace), filepath.Base(file)))
		overlay.Replace[file] = copied
		if err := os.WriteFile(copied, []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, data, 0o600)
}
