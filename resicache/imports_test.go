package resicache_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// modules lists the modules that go list finds, besides ours and the standard library.
func modules(t *testing.T, args ...string) []string {
	t.Helper()
	args = append([]string{"list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{else}}{{if eq .ImportPath `testing`}}testing{{end}}{{end}}"}, args...)
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	ok(t, err)
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

func TestImportingTheCacheLinksNoTestOrTelemetryLibrary(t *testing.T) {
	t.Parallel()
	linked := modules(t, ".", "./codec")
	check(t, slices.Contains(linked, "github.com/redis/go-redis/v9"), "go list gave %v", linked)
	allowed := []string{
		"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "github.com/fxamacker/cbor/v2", "github.com/maypok86/otter/v2",
		"github.com/x448/float16", "go.uber.org/atomic", "golang.org/x/sys", // what those need
	}
	equal(t, slices.DeleteFunc(linked, func(module string) bool { return slices.Contains(allowed, module) }), []string{})
}

func TestOnlyTheProtobufCodecLinksProtobuf(t *testing.T) {
	t.Parallel()
	const protobuf = "google.golang.org/protobuf"
	check(t, slices.Contains(modules(t, "./codec/protobuf"), protobuf), "the codec does not link it")
	check(t, !slices.Contains(modules(t, "-test", ".", "./codec", "./internal/values"), protobuf), "the cache or its tests link it")
}

// go mod tidy records the imports of a dependency's tests in the user's go.sum.
func TestTheCachesTestsDoNotImportTestcontainers(t *testing.T) {
	t.Parallel()
	imported := strings.Join(modules(t, "-test", ".", "./codec", "./internal/..."), " ")
	mentions(t, imported, "miniredis")
	check(t, !strings.Contains(imported, "testcontainers"), "they import %s", imported)
}
