package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/bench/internal/result"
	"github.com/resicache/resicache-go/chaos/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTrialRunsMergeIntoOnePage(t *testing.T) {
	server.Require(t)
	dir := t.TempDir()
	bench := func(args ...string) {
		t.Helper()
		var out strings.Builder
		if err := run(t.Context(), append([]string{"-dir", dir, "-rounds", "2", "-round", "5ms", "-scale", "0.001"}, args...), &out); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
	}

	bench("-rows", "^zipf$", "-contenders", "^(ResiCache|rueidisaside)$")
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Fatalf("a partial run wrote %v", files)
	}
	bench("-rows", "^(miss-64|clear)$", "-save")
	bench("-rows", "^(hit-1|getmany-100)$", "-save")

	saved, err := result.Load(filepath.Join(dir, "data", "performance.json"))
	if err != nil {
		t.Fatal(err)
	}
	var ids []string
	for _, row := range saved {
		ids = append(ids, row.ID)
		for _, series := range row.Series {
			for _, m := range row.Columns {
				if got := len(series.Rounds[m.Name]); got != 2 {
					t.Errorf("%s, %s: %d rounds of %s", row.ID, series.Name, got, m.Name)
				}
			}
		}
		for _, v := range row.Verdicts() {
			if v.Status == result.NotJudged {
				t.Errorf("%s: %q was not judged", row.ID, v.Text)
			}
		}
	}
	if got := strings.Join(ids, " "); got != "hit-1 miss-64 getmany-100 clear" {
		t.Errorf("saved rows: %s", got)
	}
	page, err := os.ReadFile(filepath.Join(dir, "performance.md"))
	if err != nil || !strings.Contains(string(page), "Do not quote them") {
		t.Errorf("the page does not say that it is from a trial: %v\n%s", err, page)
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
		"-contenders Resi -save": "-save", "zipf": "zipf", "-redraw -dir nowhere": "performance.json",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}
