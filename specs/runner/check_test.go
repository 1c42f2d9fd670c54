package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/tla"
)

const withVariant = goodConfig + "  Without = {}\n\\* fails: Fresh without Fence\n"

// newRepository has the spec S, with the configs a and b.
func newRepository(t *testing.T, config string) (root string) {
	root = t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{
		tla.Dir + "/S.tla":   {},
		tla.Dir + "/S/a.cfg": {Data: []byte(config)},
		tla.Dir + "/S/b.cfg": {Data: []byte(goodConfig)},
		"go.mod":             {},
	}); err != nil {
		t.Fatal(err)
	}
	return root
}

func recordedIn(root string) []string {
	return slices.Sorted(maps.Keys(must(must(record.Open(root)).Load[results.Spec](results.Specs))))
}

// needsFence is a checker for a spec that only the rule Fence keeps fresh.
func needsFence(_ context.Context, c tla.Config) (string, error) {
	if strings.Contains(c.Text, `"Fence"`) {
		return stale, nil
	}
	return clean, nil
}

func TestInterruptedRunKeepsWhatHasFinished(t *testing.T) {
	root := newRepository(t, goodConfig)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var savedMeanwhile []string
	err := check(ctx, root, options{only: regexp.MustCompile("")}, func(_ context.Context, c tla.Config) (string, error) {
		if c.Name == "S/b" {
			savedMeanwhile = recordedIn(root)
			interrupt()
		}
		return clean, nil
	}, io.Discard)
	want := []string{"S/a"}
	if !errors.Is(err, context.Canceled) || !slices.Equal(savedMeanwhile, want) || !slices.Equal(recordedIn(root), want) {
		t.Errorf("saved %v during the run and %v after it, with error %v", savedMeanwhile, recordedIn(root), err)
	}
}

func TestVariantMustFailWithoutItsDeclaredRule(t *testing.T) {
	root := newRepository(t, withVariant)
	o := options{only: regexp.MustCompile("^S/a$"), changed: true}
	if err := check(t.Context(), root, o, needsFence, io.Discard); err != nil || !slices.Equal(recordedIn(root), []string{"S/a", "S/a:Fresh"}) {
		t.Fatalf("recorded %v, with error %v", recordedIn(root), err)
	}

	needless := strings.Replace(withVariant, "Fence", "Needless", 1)
	if err := os.WriteFile(filepath.Join(root, tla.Dir, "S/a.cfg"), []byte(needless), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := check(t.Context(), root, o, needsFence, io.Discard); err == nil || !slices.Equal(recordedIn(root), []string{"S/a"}) {
		t.Errorf("a variant that holds passed: recorded %v, with error %v", recordedIn(root), err)
	}
}
