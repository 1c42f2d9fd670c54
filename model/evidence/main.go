// Command evidence gathers the reports that make evidence-model leaves in a
// directory, and writes the figures of docs/evidence/model.md and their data.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	page, data = "docs/evidence/model.md", "docs/evidence/data/model.json"
	marker     = "<!-- `make evidence-model` writes the rest of this page, and data/model.json. -->\n"
)

type machine struct {
	Machine   string         `json:"machine"`
	Sequences int            `json:"sequences"`
	Steps     int            `json:"steps"`
	Calls     int            `json:"calls"`
	Branches  map[string]int `json:"branches"`
}

type replay struct {
	Spec        string `json:"spec"`
	Config      string `json:"config"`
	Server      string `json:"server"`
	States      int    `json:"states"`
	Transitions int    `json:"transitions"`
	Behaviours  int    `json:"behaviours"`
	Steps       int    `json:"steps"`
}

type figures struct {
	Commit   string    `json:"commit"` // of the long run
	Machines []machine `json:"machines"`
	Replays  []replay  `json:"replays"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: evidence directory")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	commit, err1 := os.ReadFile(filepath.Join(dir, "long", "commit"))
	shards, err2 := readAll[machine](filepath.Join(dir, "long"))
	replays, err3 := readAll[replay](filepath.Join(dir, "replay"))
	text, err4 := os.ReadFile(page)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	method, _, found := strings.Cut(string(text), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %q", page, marker)
	}
	f := figures{Commit: strings.TrimSpace(string(commit)), Machines: sum(shards), Replays: replays}
	encoded, err := json.MarshalIndent(f, "", " ")
	return errors.Join(err,
		os.WriteFile(data, append(encoded, '\n'), 0o644),
		os.WriteFile(page, []byte(method+marker+f.replayTable()+f.machineTables()), 0o644))
}

func readAll[T any](dir string) ([]T, error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no reports", dir)
	}
	all := make([]T, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err = errors.Join(err, json.Unmarshal(text, &all[i])); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return all, nil
}

// sum adds up each machine's shards, which come in a row.
func sum(shards []machine) (machines []machine) {
	for _, shard := range shards {
		if len(machines) == 0 || machines[len(machines)-1].Machine != shard.Machine {
			machines = append(machines, machine{Machine: shard.Machine, Branches: map[string]int{}})
		}
		machines[len(machines)-1].add(shard)
	}
	return machines
}

func (m *machine) add(other machine) {
	m.Sequences += other.Sequences
	m.Steps += other.Steps
	m.Calls += other.Calls
	for branch, n := range other.Branches {
		m.Branches[branch] += n
	}
}

func (f figures) replayTable() string {
	text := "\n## Figures\n\n### Replay\n\n| Spec | Config | States | Transitions | Behaviours | Steps | All replayed on |\n|---|---|--:|--:|--:|--:|---|\n"
	var total replay
	var servers []string
	for i, r := range f.Replays {
		servers = append(servers, r.Server)
		if i+1 < len(f.Replays) && f.Replays[i+1].Spec == r.Spec && f.Replays[i+1].Config == r.Config {
			continue
		}
		text += fmt.Sprintf("| %s | %s | %d | %d | %d | %d | %s |\n", r.Spec, r.Config, r.States, r.Transitions, r.Behaviours, r.Steps, strings.Join(servers, ", "))
		total.States += r.States
		total.Transitions += r.Transitions
		total.Behaviours += r.Behaviours
		total.Steps += r.Steps
		servers = nil
	}
	return text + fmt.Sprintf("| Total | | %d | %d | %d | %d | |\n", total.States, total.Transitions, total.Behaviours, total.Steps)
}

func (f figures) machineTables() string {
	text := fmt.Sprintf("\n### Long run\n\nAt commit %s, with no violation.\n\n| Machine | Sequences | Steps | API calls |\n|---|--:|--:|--:|\n", f.Commit)
	total := machine{Machine: "Total", Branches: map[string]int{}}
	for _, m := range f.Machines {
		total.add(m)
	}
	for _, m := range append(f.Machines, total) {
		text += fmt.Sprintf("| %s | %d | %d | %d |\n", m.Machine, m.Sequences, m.Steps, m.Calls)
	}
	text += "\n| Branch | Sequences that reached it |\n|---|--:|\n"
	for _, branch := range slices.Sorted(maps.Keys(total.Branches)) {
		text += fmt.Sprintf("| %s | %d |\n", branch, total.Branches[branch])
	}
	return text
}
