package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/subject"
	"github.com/resicache/resicache-go/internal/figure"
)

// features are the configurations that run only some scenarios.
func features() []chaos.Subject {
	return slices.DeleteFunc(subject.All(), func(s chaos.Subject) bool { return len(s.Scenarios) == 0 })
}

// only gathers one subject's results from all runs.
func only(runs []run, subject string) (own run) {
	for _, r := range runs {
		for _, result := range r.Results {
			if result.Subject == subject {
				own.Results = append(own.Results, result)
			}
		}
	}
	return own
}

// Counts lists the sums of the results' counts.
func (r run) Counts() string {
	sums := map[string]int{}
	for _, result := range r.Results {
		for name, n := range result.Counts {
			sums[name] += n
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		parts = append(parts, figure.Grouped(sums[name])+" "+name)
	}
	return strings.Join(parts, "; ")
}
