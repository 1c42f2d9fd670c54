// Package docs_test keeps the manual true.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/resicache"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files returns the text of the repository's files with an extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "out" || entry.Name() == "testdata") {
			return filepath.SkipDir
		}
		if err == nil && filepath.Ext(path) == extension {
			found[path] = read(t, path)
		}
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), extension, err)
	}
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestGoBlocksAreCompiled(t *testing.T) {
	var code strings.Builder
	for _, source := range files(t, ".go") {
		code.WriteString(squeeze(source) + "\n")
	}
	blocks := 0
	for path, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			if blocks++; !strings.Contains(code.String(), squeeze(block[1])) {
				t.Errorf("%s: no Go file has this block:\n%s", path, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go blocks")
	}
}

func TestLinksResolve(t *testing.T) {
	for path, page := range files(t, ".md") {
		page = regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if link[2] != "" && !hasAnchor(read(t, target), link[2]) {
				t.Errorf("%s: %s has no anchor %s", path, target, link[2])
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		slug := regexp.MustCompile(`[^a-z0-9_ -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(slug, " ", "-") == anchor {
			return true
		}
	}
	return strings.Contains(page, `id="`+anchor+`"`)
}

func TestEveryOptionIsListed(t *testing.T) {
	page := read(t, "options.md")
	for prefix, types := range map[string][]reflect.Type{
		"":       {reflect.TypeFor[resicache.StoreOptions](), reflect.TypeFor[resicache.Options[int, int]]()},
		"Bloom.": {reflect.TypeFor[resicache.Bloom[int]]()},
		"Early.": {reflect.TypeFor[resicache.Early]()},
	} {
		for _, options := range types {
			for field := range options.Fields() {
				if row := "| `" + prefix + field.Name; !strings.Contains(page, row+"` |") && !strings.Contains(page, row+".") {
					t.Errorf("options.md has no row for %s%s", prefix, field.Name)
				}
			}
		}
	}
}
