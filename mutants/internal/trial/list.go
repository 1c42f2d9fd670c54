package trial

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// A Listed test has two hashes.
type Listed struct {
	Test
	Version string // of the file that declares it
	Binary  string // of its binary, and so of all the code that it runs
}

// builds is how many packages are built at once. Each build uses several cores.
const builds = 2

// List builds the packages that match the go command's patterns, and returns the tests that go test would run.
func List(ctx context.Context, b *seed.Bench, patterns ...string) (tests []Listed, _ error) {
	packages, err := packagesWithTests(ctx, b.Root, patterns)
	if err != nil {
		return nil, err
	}
	lists := make([][]Listed, len(packages))
	var group errgroup.Group
	group.SetLimit(builds)
	for i, pkg := range packages {
		group.Go(func() (err error) {
			lists[i], err = listPackage(b, pkg)
			return err
		})
	}
	err = group.Wait()
	for _, list := range lists {
		tests = append(tests, list...)
	}
	return tests, err
}

func packagesWithTests(ctx context.Context, root string, patterns []string) (packages []string, _ error) {
	const format = "{{if or .TestGoFiles .XTestGoFiles}}{{slice .ImportPath (len .Module.Path)}}{{end}}"
	cmd := exec.CommandContext(ctx, "go", append([]string{"list", "-find", "-f", format}, patterns...)...)
	cmd.Dir = root
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	for pkg := range strings.FieldsSeq(string(output)) {
		packages = append(packages, strings.TrimPrefix(pkg, "/"))
	}
	return packages, nil
}

var declaration = regexp.MustCompile(`(?m)^func (\w+)\(`)

func listPackage(b *seed.Bench, pkg string) (tests []Listed, _ error) {
	versions := map[string]string{}
	files, _ := filepath.Glob(filepath.Join(b.Root, pkg, "*_test.go")) // the pattern is valid
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		version := hash(data)
		for _, match := range declaration.FindAllSubmatch(data, -1) {
			versions[string(match[1])] = version
		}
	}
	cmd, err := b.Original().Command(pkg, "-test.list", "^(Test|Fuzz|Example)")
	if err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(cmd.Path)
	if err != nil {
		return nil, err
	}
	binaryHash := hash(binary)
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the tests of %s: %w", pkg, err)
	}
	for name := range strings.FieldsSeq(string(output)) {
		if version, declared := versions[name]; declared {
			tests = append(tests, Listed{Test{pkg, name}, version, binaryHash})
		}
	}
	return tests, nil
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:4])
}
