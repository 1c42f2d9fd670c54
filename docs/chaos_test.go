package docs_test

import (
	"strings"
	"testing"
)

func TestChaosSetupsAreShownWholeAndAreShort(t *testing.T) {
	const maxLines = 29
	page := read(t, "chaos.md")
	for path, from := range map[string]string{
		"../examples/python/chaos.yaml":         "",
		"../examples/shop/chaos.yaml":           "",
		"../examples/shop/prices/chaos_test.go": "func TestChaos",
	} {
		text := read(t, path)
		start := strings.Index(text, from)
		if start < 0 {
			t.Fatalf("%s has no %q", path, from)
		}
		setup := text[start:]
		if !strings.Contains(page, "```yaml\n"+setup+"```") && !strings.Contains(page, "```go\n"+setup+"```") {
			t.Errorf("chaos.md does not show %s as it is", path)
		}
		if lines := strings.Count(setup, "\n"); lines > maxLines {
			t.Errorf("%s takes %d lines, over %d", path, lines, maxLines)
		}
	}
}
