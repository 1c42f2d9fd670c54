package chaos_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/recipe"
	"github.com/resicache/resicache-go/chaos/server"
)

func TestTestWritesAReportThatPointsAtTheFill(t *testing.T) {
	dir := t.TempDir()
	chaos.Test(t, recipe.CacheAside(), chaos.Options{Scenarios: []string{"overtaken-load"}, Launcher: server.Miniredis{}, Dir: dir})
	page, err := os.ReadFile(filepath.Join(dir, "report.html"))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"was committed</h3>", "A fill came too late", "<code>SET row-", "this fill stores the old value"} {
		if !strings.Contains(string(page), text) {
			t.Errorf("the report lacks %q", text)
		}
	}
}
