package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOnlyACheckThatPassesIsSavedWithTheCodeThatItBeganOn(t *testing.T) {
	root := t.TempDir()
	shard := &fstest.MapFile{Data: []byte(`{"machine": "Core", "sequences": 2, "branches": {"late fill": 1}}`)}
	if err := os.CopyFS(root, fstest.MapFS{
		"go.mod": {}, "model/a.go": {}, "model/machine/a.go": {}, "model/internal/a.go": {}, "internal/resp/a.go": {},
		"out/1.json": shard, "out/2.json": shard,
	}); err != nil {
		t.Fatal(err)
	}
	save := func(reports, script string) (*record.Repo, record.Record[map[string]results.Machine], error) {
		failure := job{root, "make it", results.Machines, "long", filepath.Join(root, reports), []string{"sh", "-c", script, root}}.do()
		repo, err := record.Open(root)
		if err != nil {
			t.Fatal(err)
		}
		parts, err := repo.Load[map[string]results.Machine](results.Machines)
		if err != nil {
			t.Fatal(err)
		}
		return repo, parts, failure
	}

	if _, parts, err := save("out/*.json", "exit 1"); err == nil || len(parts) > 0 {
		t.Errorf("a check that failed left %v, and the error %v", parts, err)
	}
	if _, _, err := save("nowhere/*.json", "true"); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Errorf("a check with no report gave %v", err)
	}
	repo, parts, err := save("out/*.json", `echo edited > "$0/model/a.go"`)
	want := results.Machine{Sequences: 4, Branches: map[string]int{"late fill": 2}}
	if got := parts["long"].Result["Core"]; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("saved %+v, with the error %v", got, err)
	}
	if !repo.HarnessChanged(parts["long"].Stamp) {
		t.Error("an edit during the run passes for the code that ran")
	}
}
