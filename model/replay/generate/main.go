// Command generate runs TLC on each replay configuration and saves its state
// graph. Run it in model/replay, with the path of tla2tools.jar.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/model/replay"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate tla2tools.jar")
	}
	jar, err := filepath.Abs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, config := range replay.Configs("*") {
		if _, err := config.Load(); err == nil {
			continue
		}
		if err := generate(jar, config); err != nil {
			log.Fatalf("%s: %v", config, err)
		}
	}
}

func generate(jar string, config replay.Config) error {
	dir, err := os.MkdirTemp("", "replay")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var text []byte
	for _, source := range config.Sources() {
		if text, err = os.ReadFile(source); err != nil {
			return err
		}
		if source == string(config) {
			text = append(text, "\nACTION_CONSTRAINT Edge\n"...)
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(source)), text, 0o644); err != nil {
			return err
		}
	}
	tlc := exec.Command("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", jar, "tlc2.TLC", "-deadlock", "-workers", "1",
		"-config", filepath.Base(string(config)), "Replay"+config.Spec())
	tlc.Dir = dir
	output, err := tlc.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w:\n%s", err, output[max(len(output)-2000, 0):])
	}
	g := graphOf(string(output))
	if !strings.Contains(string(output), fmt.Sprintf(" %d distinct states found, 0 states left", g.States)) {
		return fmt.Errorf("TLC did not find the %d states that it printed", g.States)
	}
	g.Warm = strings.Contains(string(text), "StartWarm = TRUE")
	if g.Hash, err = config.Hash(); err != nil {
		return err
	}
	fmt.Printf("%s %s: %d states, %d transitions\n", config.Spec(), config.Name(), g.States, len(g.Edges))
	return config.Save(g)
}

// graphOf gathers the lines that PrintEdge printed.
func graphOf(output string) *replay.Graph {
	g := &replay.Graph{}
	states, texts, seen := map[string]int{}, map[string]int{}, map[string]bool{}
	text := func(text string) int {
		if _, known := texts[text]; !known {
			g.Texts = append(g.Texts, text)
		}
		return number(texts, text)
	}
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.NewReplacer(`\`, "", `"`, "", "|->", "=").Replace(line), "|")
		if fields[0] != "edge" || seen[line] {
			continue
		}
		seen[line] = true
		edge := replay.Edge{From: number(states, fields[1]), To: number(states, fields[2]), Step: text(fields[3])}
		for _, fact := range slices.Sorted(strings.SplitSeq(strings.Trim(fields[4], "{}\n"), ", ")) {
			edge.Facts = append(edge.Facts, text(fact))
		}
		g.Edges = append(g.Edges, edge)
	}
	g.States = len(states)
	return g
}

func number(numbers map[string]int, text string) int {
	if _, known := numbers[text]; !known {
		numbers[text] = len(numbers)
	}
	return numbers[text]
}
