package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/chaos/cli"
)

const (
	twoUpdates = `{"client":"web","kind":"update","key":"<b>k","value":"a","outcome":"ok","call":1,"commit":3,"return":5}
{"client":"web","kind":"update","key":"<b>k","value":"b","outcome":"ok","call":2,"commit":4,"return":6}
`
	deadWriter = `{"kind":"update","key":"<b>k","value":"a","outcome":"ok","call":1,"commit":2,"return":3}
{"kind":"update","key":"<b>k","value":"b","outcome":"unknown","call":4,"commit":5}
`
	readOfA = `{"client":"</title><script>","kind":"read","key":"<b>k","value":"a","outcome":"ok","call":18,"return":19,"host":"x"}`
)

// check runs the command on a history, which args may name as FILE. It is standard input too.
func check(t *testing.T, history, args string) (status int, output, page string) {
	dir := t.TempDir()
	path := filepath.Join(dir, "my history.jsonl")
	if err := os.WriteFile(path, []byte(history), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stdin := os.Stdin
	defer func() { os.Stdin = stdin }()
	os.Stdin = file

	words := []string{"check", "-out", dir}
	for word := range strings.FieldsSeq(args) {
		words = append(words, strings.ReplaceAll(word, "FILE", path))
	}
	var out strings.Builder
	status = cli.Command{Name: "demo"}.Run(t.Context(), words, &out, &out)
	html, _ := os.ReadFile(filepath.Join(dir, "report.html")) // there is none after bad input
	return status, out.String(), string(html)
}

func TestCheckExitStatus(t *testing.T) {
	fresh := twoUpdates + strings.Replace(readOfA, `"a"`, `"b"`, 1)
	neverInvalidated := strings.ReplaceAll(twoUpdates, "update", "write") + readOfA
	for _, c := range []struct {
		history, args, text string
		want                int
	}{
		{fresh, "FILE", "keys checked for P2: 1", cli.ExitPassed},
		{fresh, "", "standard input: passed", cli.ExitPassed},
		{fresh, "FILE -", "2 passed", cli.ExitPassed},
		{fresh, "FILE", `ignored fields: ["host"]`, cli.ExitPassed},
		{"", "-h", "Exit status", cli.ExitPassed},
		{twoUpdates + readOfA, "FILE", "read a, after b was committed", cli.ExitViolated},
		{twoUpdates + readOfA, "FILE", "the read returns a (line 3)", cli.ExitViolated},
		{twoUpdates + readOfA, "FILE -unit ms", "read a, 14 ms after b was committed", cli.ExitViolated},
		{deadWriter + readOfA, "FILE", "violated P2 (", cli.ExitViolated},
		{deadWriter + readOfA, "FILE -promise p1", "passed", cli.ExitPassed},
		{neverInvalidated, "FILE", "P1 demands nothing", cli.ExitInconclusive},
		{neverInvalidated, "FILE -promise P1,P2", "violated P2 (", cli.ExitViolated},
		{"", "FILE", "no operations", cli.ExitInconclusive},
		{twoUpdates, "FILE", "of which 0 reads", cli.ExitInconclusive},
		{fresh, "FILE -min-ops 4", "need 4", cli.ExitInconclusive},
		{twoUpdates + "{}", "FILE", `my history.jsonl: line 3: there is no "kind"`, cli.ExitUsage},
		{fresh, "FILE.gone", "no such file", cli.ExitUsage},
		{fresh, "FILE -promise P3", "only P1", cli.ExitUsage},
		{fresh, "FILE -unit days", "none of ns", cli.ExitUsage},
	} {
		if status, output, _ := check(t, c.history, c.args); status != c.want || !strings.Contains(output, c.text) {
			t.Errorf("%s: status %d, want %d and %q in:\n%s", c.args, status, c.want, c.text, output)
		}
	}
}

func TestCheckReportKeepsTextAsText(t *testing.T) {
	_, _, page := check(t, twoUpdates+readOfA+`{"fault":"<img src=x>","start":4}`, "FILE -unit ms")
	for text, want := range map[string]bool{
		"<h3>&lt;/title&gt;&lt;script&gt; read a, 14 ms after b was committed</h3>": true,
		"&lt;img src=x&gt;": true, "Valid LP</b>": true, "srcdoc=": true,
		"<b>k": false, "<script": false, "<img": false, "ZgotmplZ": false,
	} {
		if strings.Contains(page, text) != want {
			t.Errorf("the page should contain %s: %v", text, want)
		}
	}
}
