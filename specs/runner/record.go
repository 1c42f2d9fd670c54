package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const recordFile = "specs/runs.json"

// record has the last run of each config. It has no times, so a rerun leaves it as it is.
type record map[string]run

type run struct {
	Result      string            `json:"result"`
	States      int               `json:"states"`
	Transitions int               `json:"transitions"`
	Bounds      map[string]string `json:"bounds"`
	Checks      []string          `json:"checks"`
	Trace       []string          `json:"trace,omitempty"`
	TLC         string            `json:"tlc"`
	Hashes      map[string]string `json:"sha256"`
}

func loadRecord(root string) (record, error) {
	runs := record{}
	data, err := os.ReadFile(filepath.Join(root, recordFile))
	if errors.Is(err, os.ErrNotExist) {
		return runs, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &runs)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recordFile, err)
	}
	return runs, nil
}

// save writes one run a line, for readable diffs.
func (runs record) save(root string) error {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		line, err := json.Marshal(record{name: runs[name]})
		if err != nil {
			return err
		}
		lines = append(lines, string(line[1:len(line)-1]))
	}
	return os.WriteFile(filepath.Join(root, recordFile), []byte("{\n"+strings.Join(lines, ",\n")+"\n}\n"), 0o600)
}

// keepCurrent drops, and names, the runs of files that have since changed or gone.
func (runs record) keepCurrent(configs []config) (dropped []string) {
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		if !slices.ContainsFunc(configs, func(c config) bool {
			return c.name == name && c.expect == runs[name].Result && maps.Equal(c.hashes, runs[name].Hashes)
		}) {
			delete(runs, name)
			dropped = append(dropped, name)
		}
	}
	return dropped
}
