package seed

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/resicache/resicache-go/internal/overlay"
)

// seeding makes the files of the shared build.
type seeding struct {
	root    string
	files   map[string]*goFile
	scripts map[string][]int // the numbers of the mutants of each file of Lua, by its text
}

func newSeeding(root string) *seeding {
	return &seeding{root: root, files: map[string]*goFile{}, scripts: map[string][]int{}}
}

func (s *seeding) open(name string) (*goFile, error) {
	if f := s.files[name]; f != nil {
		return f, nil
	}
	source, err := Read(s.root, name)
	if err != nil {
		return nil, err
	}
	f, err := parseGo(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.files[name] = f
	return f, nil
}

// add seeds a mutant, with its probe. Numbers begin at 1.
func (s *seeding) add(number int, e Edit) error {
	if e.IsLua() {
		return s.addScript(number, e)
	}
	f, err := s.open(e.File)
	if err != nil {
		return err
	}
	if err := f.graft(number, e); err != nil {
		return err
	}
	f.probe(number, e)
	return nil
}

func (s *seeding) addScript(number int, e Edit) error {
	loader, err := s.open(scriptLoader)
	if err != nil {
		return err
	}
	script, err := Read(s.root, e.File)
	if err != nil {
		return err
	}
	if e, err = editOfLoader(e, script, loader.source); err != nil {
		return err
	}
	s.scripts[script] = append(s.scripts[script], number)
	return loader.graft(number, e)
}

// finish returns the seeded files by their names.
func (s *seeding) finish(highest int) (map[string]string, error) {
	if len(s.scripts) > 0 {
		if err := s.files[scriptLoader].probeScripts(s.scripts); err != nil {
			return nil, err
		}
	}
	texts := map[string]string{}
	for name, f := range s.files {
		texts[name] = f.seeded()
		texts[path.Join(path.Dir(name), "seeded.go")] = fmt.Sprintf(runtimeSource, f.syntax.Name.Name, highest)
	}
	return texts, nil
}

// Check returns an error if an edit gives neither Go nor Lua. It is quick, and checks no types.
func Check(root string, e Edit) error {
	if err := newSeeding(root).add(1, e); err != nil && !errors.Is(err, errOutside) {
		return fmt.Errorf("%s %w", e.Name, err)
	}
	return nil
}

// writeOverlay writes files that replace the core's into dir, and returns the value for the go command's -overlay.
func writeOverlay(root, dir string, texts map[string]string) (string, error) {
	byPath := map[string]string{}
	for name, text := range texts {
		byPath[filepath.Join(root, Core, name)] = text
	}
	return overlay.Write(dir, byPath)
}
