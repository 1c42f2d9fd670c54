package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/resicache/resicache-go/internal/record"
)

// newRepository has a go.mod and the files, and no history.
func newRepository(t *testing.T, files map[string]string) evidence {
	root, tree := t.TempDir(), fstest.MapFS{"go.mod": {}}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	must(0, os.CopyFS(root, tree))
	return evidence{must(record.Open(root))}
}

func TestPagesAndReleasesSayWhatHasChanged(t *testing.T) {
	for _, test := range []struct{ file, text, cells, demand string }{
		{"resicache/a.go", "a // a comment", "| the same | the same |", "names no commit of this history that has it\n\tmake evidence-name-commit"},
		{"resicache/a.go", "b", "| **changed** | the same |", "the core has changed\n\tmake rig"},
		{"rig/a.go", "b", "| the same | **changed** |", "the harness has changed, though the core has not\n\tmake rig"},
	} {
		e := newRepository(t, map[string]string{
			"resicache/a.go": "a", "rig/a.go": "a",
			"specs/tla/S.tla": "", "specs/tla/S/new.cfg": "\\* A story.\n\\* expect: holds\nINVARIANT Fresh\n",
		})
		must(0, e.repo.Put("runs", "long", must(e.repo.Stamp(record.Source{Harness: record.Paths{"rig"}, Renew: "make rig"})), 1))
		must(0, e.repo.Put("runs", "first", must(e.repo.Stamp(record.Source{Harness: record.Paths{"rig"}, FirstTry: true})), 1))
		must(0, os.WriteFile(filepath.Join(e.repo.Root, test.file), []byte(test.text), 0o644))
		e = evidence{must(record.Open(e.repo.Root))}

		var table strings.Builder
		must(0, templates.ExecuteTemplate(&table, "records", must(e.Runs("runs"))))
		for _, want := range []string{test.cells, "**with uncommitted changes**", "it is a first try"} {
			if !strings.Contains(table.String(), want) {
				t.Errorf("%q in %s: no %q in\n%s", test.text, test.file, want, &table)
			}
		}
		for _, want := range []string{test.demand, "no run of S/new"} {
			if err := e.demandFresh(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "first") {
				t.Errorf("%q in %s: want %q, and no first try, in %v", test.text, test.file, want, err)
			}
		}
	}
}

func TestEveryRecordIsCitedByAPageBesidesTheIndex(t *testing.T) {
	pages := must(repository().render())
	delete(pages, pageDir+"/README.md")
	for _, name := range must(repository().repo.Names()) {
		cited := false
		for _, page := range pages {
			cited = cited || strings.Contains(page, "| ["+name+"](data/"+name+".json) |")
		}
		if !cited {
			t.Errorf(`no page has {{template "records" $.Runs %q}}`, name)
		}
	}
}
