package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/internal/record"
	"github.com/resicache/resicache-go/internal/results"
)

var chaosHarness = record.Paths{"chaos", "linearizability", "internal/resp", "!chaos/report", "!*_test.go"}

// do knows each record's harness, and how its reports make a result.
func (j job) do() error {
	switch j.record {
	case results.Chaos:
		return j.run(chaosHarness, trim)
	case results.Peers:
		return j.run(slices.Concat(chaosHarness, record.Paths{"bench/chaospeers", "bench/go.mod"}), trim)
	case results.Machines:
		return j.run(record.Paths{"model/*.go", "model/machine", "model/internal", "internal/resp"}, addShards)
	case results.Simulation:
		return j.run(record.Paths{"model/*.go", "model/system", "model/internal", "internal/resp"}, addRuns)
	case results.Replays:
		return j.run(record.Paths{"model/replay", "model/internal", "internal/resp"}, slices.Clone[[]results.Replay])
	}
	return fmt.Errorf("there is no record named %q", j.record)
}

// trim keeps what the pages need of a chaos run's one report.
func trim(reports []chaos.Report) chaos.Report {
	report := reports[0]
	report.Results = slices.DeleteFunc(report.Results, func(r chaos.Result) bool { return r.Status == chaos.NotApplicable })
	for i := range report.Results {
		result := &report.Results[i]
		result.Rerun, result.History = "", ""
		for j, f := range result.Findings {
			kind, _, _ := strings.Cut(f.Text, ": ")
			result.Findings[j] = chaos.Finding{Promise: f.Promise, Waived: f.Waived, Text: kind, Count: f.Count}
		}
	}
	return report
}

// shard is what one process of the long run reports of one machine.
type shard struct {
	Name string `json:"machine"`
	results.Machine
}

func addShards(shards []shard) map[string]results.Machine {
	machines := map[string]results.Machine{}
	for _, s := range shards {
		sum := machines[s.Name]
		sum.Add(s.Machine)
		machines[s.Name] = sum
	}
	return machines
}

func addRuns(reports []results.Machine) (total results.Machine) {
	for _, r := range reports {
		total.Add(r)
	}
	return total
}
