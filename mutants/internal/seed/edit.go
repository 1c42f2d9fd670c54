// Package seed builds tests with mutants of the core in them, from outside: the source has no switch.
//
// A build for each mutant would cost far more than its tests. So one build has them all, through an
// overlay of the go command, and an environment variable picks one for each process.
package seed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Core is the directory that mutants' files are relative to.
const Core = "resicache"

// ErrBroken is the error of a mutant that does not compile.
var ErrBroken = errors.New("does not compile")

// An Edit is a mutant: one replacement in one file of Go or Lua.
type Edit struct {
	Name     string
	File     string
	At       int // the offset of Old
	Old, New string
	// Boundary says that Old is a comparison in Go, and that New differs from it only for equal operands.
	Boundary bool
	// Local says that New changes no declaration and no jump, so that only its statement needs a copy.
	Local bool
}

// Read returns a file of the core.
func Read(root, file string) (string, error) {
	if !filepath.IsLocal(file) {
		return "", fmt.Errorf("%q is not a path within %s/", file, Core)
	}
	data, err := os.ReadFile(filepath.Join(root, Core, file))
	return string(data), err
}

// Locate returns the edit that replaces a text, which must occur once in its file.
func Locate(root, name, file, old, with string) (Edit, error) {
	source, err := Read(root, file)
	if err != nil {
		return Edit{}, fmt.Errorf("%s does not apply: %w", name, err)
	}
	if n := strings.Count(source, old); n != 1 {
		return Edit{}, fmt.Errorf("%s does not apply: %q occurs %d times in %s", name, old, n, file)
	}
	return Edit{Name: name, File: file, At: strings.Index(source, old), Old: old, New: with}, nil
}

// Apply returns the mutated source.
func (e Edit) Apply(source string) string { return source[:e.At] + e.New + source[e.end():] }

// IsLua reports whether the edit is of a script.
func (e Edit) IsLua() bool { return strings.HasSuffix(e.File, ".lua") }

func (e Edit) end() int { return e.At + len(e.Old) }
