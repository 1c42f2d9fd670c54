package seed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Bench builds tests with some mutants seeded. It is safe for concurrent use.
type Bench struct {
	Root string // of the repository
	Dir  string // for temporary files, until Close

	ctx      context.Context // of the builds, which serve many callers
	edits    []Edit
	overlay  string
	left     map[string]error // why a mutant is not in the shared build
	binaries sync.Map         // the func() error that builds each, by its path
}

const (
	// sharedFlags ask the compiler for every error, and for nothing that only a debugger needs.
	sharedFlags = "-gcflags=./" + Core + "/...=-e -dwarf=false"
	// aloneFlags are for a build that serves one mutant, where compiling costs more than running.
	aloneFlags = sharedFlags + " -N -l"
)

// graftError matches the compiler's error in a graft.
var graftError = regexp.MustCompile(`(?m)^\S*mutant-(\d+)\.go:[\d:]+ (.+)`)

// NewBench seeds the mutants that compile.
func NewBench(ctx context.Context, root string, edits []Edit) (*Bench, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return nil, err
	}
	b := &Bench{Root: root, Dir: dir, ctx: ctx, edits: edits, left: map[string]error{}}
	for {
		if err := b.seed(); err != nil {
			return nil, errors.Join(err, b.Close())
		}
		err := b.goCommand(ctx, "build", sharedFlags, "-overlay", b.overlay, "./"+Core)
		if err == nil {
			return b, nil
		}
		// Each pass gets past one more layer of packages.
		blamed := graftError.FindAllStringSubmatch(err.Error(), -1)
		if blamed == nil {
			return nil, errors.Join(err, b.Close())
		}
		for _, match := range blamed {
			number, _ := strconv.Atoi(match[1])
			b.left[edits[number-1].Name] = fmt.Errorf("%w: %s", ErrBroken, match[2])
		}
	}
}

// Close removes the builds.
func (b *Bench) Close() error { return os.RemoveAll(b.Dir) }

func (b *Bench) seed() error {
	s := newSeeding(b.Root)
	for i, e := range b.edits {
		if b.left[e.Name] != nil {
			continue
		}
		if err := s.add(i+1, e); errors.Is(err, ErrBroken) || errors.Is(err, errOutside) {
			b.left[e.Name] = err
		} else if err != nil {
			return fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	texts, err := s.finish(len(b.edits))
	if err == nil {
		b.overlay, err = writeOverlay(b.Root, filepath.Join(b.Dir, "shared"), texts)
	}
	return err
}

func (b *Bench) goCommand(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = b.Root
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// A Variant is the core with one mutant, or with none.
type Variant struct {
	// Alone is set if the mutant is outside any function. Then it has no probe, and each package is built again for it.
	Alone bool

	bench   *Bench
	overlay string
	number  int
}

// Original is the variant with no mutant.
func (b *Bench) Original() Variant { return Variant{bench: b, overlay: b.overlay} }

// Mutant returns the variant with a mutant, or [ErrBroken].
func (b *Bench) Mutant(ctx context.Context, name string) (Variant, error) {
	i := slices.IndexFunc(b.edits, func(e Edit) bool { return e.Name == name })
	switch err := b.left[name]; {
	case i < 0:
		return Variant{}, fmt.Errorf("there is no mutant named %q", name)
	case errors.Is(err, errOutside):
		return b.alone(ctx, i)
	case err != nil:
		return Variant{}, fmt.Errorf("%s %w", name, err)
	}
	return Variant{bench: b, overlay: b.overlay, number: i + 1}, nil
}

// Mutants is Mutant for several. Its error names all that do not compile.
func (b *Bench) Mutants(ctx context.Context, names []string) ([]Variant, error) {
	variants := make([]Variant, len(names))
	failures := make([]error, len(names))
	for i, name := range names {
		variants[i], failures[i] = b.Mutant(ctx, name)
	}
	return variants, errors.Join(failures...)
}

func (b *Bench) alone(ctx context.Context, i int) (Variant, error) {
	e := b.edits[i]
	source, err := Read(b.Root, e.File)
	if err != nil {
		return Variant{}, err
	}
	overlay, err := writeOverlay(b.Root, filepath.Join(b.Dir, strconv.Itoa(i)), map[string]string{e.File: e.Apply(source)})
	if err != nil {
		return Variant{}, err
	}
	if err := b.goCommand(ctx, "build", aloneFlags, "-overlay", overlay, "./"+path.Join(Core, path.Dir(e.File))); ctx.Err() != nil {
		return Variant{}, ctx.Err()
	} else if err != nil {
		return Variant{}, fmt.Errorf("%s %w: %w", e.Name, ErrBroken, err)
	}
	return Variant{Alone: true, bench: b, overlay: overlay}, nil
}

// Command returns a command that runs a package's test binary, which is built at the first call.
// The package is a directory, from the repository's root.
func (v Variant) Command(pkg string, args ...string) (*exec.Cmd, error) {
	b := v.bench
	binary := filepath.Join(filepath.Dir(v.overlay), strings.ReplaceAll(pkg, "/", "-")+".test")
	flags := sharedFlags
	if v.Alone {
		flags = aloneFlags
	}
	build, _ := b.binaries.LoadOrStore(binary, sync.OnceValue(func() error {
		return b.goCommand(b.ctx, "test", "-c", "-vet=off", flags, "-ldflags=-w", "-overlay", v.overlay, "-o", binary, "./"+pkg)
	}))
	if err := build.(func() error)(); err != nil {
		if v.Alone && b.ctx.Err() == nil {
			err = fmt.Errorf("a test %w with the mutant: %w", ErrBroken, err)
		}
		return nil, err
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir = filepath.Join(b.Root, pkg)
	// A test that is stopped leaves its temporary files, so they go where Close finds them.
	cmd.Env = append(os.Environ(), selector+"="+strconv.Itoa(v.number), "TMPDIR="+b.Dir)
	return cmd, nil
}
