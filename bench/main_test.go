package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/internal/speed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTrialRunsMergeIntoOneRecord(t *testing.T) {
	server.Require(t)
	dir := t.TempDir()
	harness := fstest.MapFS{"go.mod": {}}
	for _, path := range source.Harness {
		harness[path+"/a.go"] = &fstest.MapFile{}
	}
	if err := os.CopyFS(dir, harness); err != nil {
		t.Fatal(err)
	}
	bench := func(args ...string) {
		t.Helper()
		var out strings.Builder
		if err := run(t.Context(), append([]string{"-root", dir, "-rounds", "2", "-round", "5ms", "-scale", "0.001"}, args...), &out); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
	}

	bench("-rows", "^zipf$", "-contenders", "^(ResiCache|rueidisaside)$")
	if files, _ := os.ReadDir(filepath.Join(dir, record.Dir)); len(files) > 0 {
		t.Fatalf("a partial run wrote %v", files)
	}
	bench("-rows", "^(miss-64|clear)$", "-save")
	bench("-rows", "^(hit-1|getmany-100)$", "-save")

	repo, err := record.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	parts, err := repo.Load[speed.Row](results.Performance)
	if err != nil {
		t.Fatal(err)
	}
	saved := parts.Results()
	slices.SortFunc(saved, func(a, b speed.Row) int { return a.Place - b.Place })
	var ids []string
	for _, row := range saved {
		ids = append(ids, row.ID)
		if !row.Run.Trial() {
			t.Errorf("%s does not say that it is from a trial", row.ID)
		}
		for _, series := range row.Series {
			for _, m := range row.Columns {
				if got := len(series.Rounds[m.Name]); got != 2 {
					t.Errorf("%s, %s: %d rounds of %s", row.ID, series.Name, got, m.Name)
				}
			}
		}
		for _, v := range row.Verdicts() {
			if v.Status == speed.NotJudged {
				t.Errorf("%s: %q was not judged", row.ID, v.Text)
			}
		}
	}
	if got := strings.Join(ids, " "); got != "hit-1 miss-64 getmany-100 clear" {
		t.Errorf("saved rows: %s", got)
	}
}

func TestOnlyAWholeRunIsSavedUnasked(t *testing.T) {
	for args, want := range map[string]bool{
		"": true, "-rounds 9": true, "-rows zipf -save": true,
		"-save=false": false, "-goals": false, "-rows zipf": false, "-contenders Resi": false, "-rounds 4": false, "-scale 0.5": false, "-cpuprofile x": false,
	} {
		if o, err := parseFlags(strings.Fields(args), io.Discard); err != nil || o.save != want {
			t.Errorf("%q: save is %v, error %v", args, o.save, err)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-rows (": "-rows", "-rows nothing": "-rows", "-rounds 0": "-rounds", "-round 0s": "-round", "-scale 2": "-scale", "-scale NaN": "-scale",
		"-contenders Resi -save": "-save", "zipf": "zipf", "-root nowhere": "nowhere",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}
