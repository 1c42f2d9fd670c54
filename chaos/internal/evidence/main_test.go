package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPagesMatchTheirData(t *testing.T) {
	const dir = "../../../docs/evidence"
	for _, name := range pages {
		want, err := render(dir, name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(got, want) {
			t.Errorf("%s is not what `make evidence-chaos` writes (%v)", name, err)
		}
	}
}
