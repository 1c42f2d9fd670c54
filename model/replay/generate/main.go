// Command generate runs TLC on each replay configuration and saves its state
// graph, unless that is current. Run it in model/replay, with the path of
// tla2tools.jar and, for one spec alone, its name.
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
	spec := "*"
	switch len(os.Args) {
	case 2:
	case 3:
		spec = os.Args[2]
	default:
		log.Fatal("usage: generate tla2tools.jar [spec]")
	}
	jar, err := filepath.Abs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, config := range replay.Configs(spec) {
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
	if err := writeSources(dir, config); err != nil {
		return err
	}
	tlc := exec.Command("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.io.tmpdir="+dir, "-cp", jar, "tlc2.TLC",
		"-deadlock", "-workers", "1", "-fp", "0", "-fpmem", "0.1", config.Module())
	tlc.Dir = dir
	output, err := tlc.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w:\n%s", err, output[max(len(output)-2000, 0):])
	}
	g, printed := graphOf(string(output))
	if !strings.Contains(string(output), fmt.Sprintf(" %d distinct states found, 0 states left", printed)) {
		return fmt.Errorf("TLC did not find the %d states that it printed", printed)
	}
	if g.Hash, err = config.Hash(); err != nil {
		return err
	}
	fmt.Printf("%s %s: %d states, %d transitions\n", config.Spec(), config.Name(), g.States, len(g.Edges))
	return config.Save(g)
}

// writeSources leaves out the configuration's properties: the specs' runner checks those.
func writeSources(dir string, config replay.Config) error {
	modules, err := config.Modules()
	if err != nil {
		return err
	}
	for name, text := range modules {
		if err := os.WriteFile(filepath.Join(dir, name+".tla"), []byte(text), 0o644); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(string(config))
	if err != nil {
		return err
	}
	settings, _, _ := strings.Cut(string(text), "\nSPECIFICATION")
	defines := func(operator string) bool { return strings.Contains(modules[config.Module()], "\n"+operator+" ==") }
	if defines("ReplaySpec") {
		settings += "\nSPECIFICATION ReplaySpec\nVIEW ReplayView"
	} else {
		settings += "\nSPECIFICATION Spec\nVIEW View"
	}
	if defines("InitialEdge") {
		settings += "\nINVARIANT InitialEdge"
	}
	return os.WriteFile(filepath.Join(dir, config.Module()+".cfg"), []byte(settings+"\nACTION_CONSTRAINT Edge\n"), 0o644)
}

// graphOf gathers the lines that Edges.tla printed, and counts the spec's states among them.
func graphOf(output string) (g *replay.Graph, printed int) {
	g = &replay.Graph{}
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
			if fact != "" {
				edge.Facts = append(edge.Facts, text(fact))
			}
		}
		g.Edges = append(g.Edges, edge)
	}
	g.States = len(states)
	delete(states, "start")
	return g, len(states)
}

func number(numbers map[string]int, text string) int {
	if _, known := numbers[text]; !known {
		numbers[text] = len(numbers)
	}
	return numbers[text]
}
