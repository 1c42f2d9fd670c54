package main

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/resicache/resicache-go/internal/results"
	"github.com/resicache/resicache-go/mutants/internal/seed"
)

// planted is a bug as a round's file has it. It names no test.
type planted struct {
	Name    string `json:"name"`
	Promise string `json:"promise"`
	Bug     string `json:"bug"`
	File    string `json:"file"`
	Old     string `json:"old"`
	New     string `json:"new"`
}

func readBugs(root, file string) ([]results.PlantedBug, []seed.Edit, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	bugs, edits, err := parseBugs(root, data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	return bugs, edits, nil
}

// parseBugs reports every bug that is wrong, and not just the first.
func parseBugs(root string, data []byte) (bugs []results.PlantedBug, edits []seed.Edit, _ error) {
	var list []planted
	if err := json.Unmarshal(data, &list, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true)); err != nil {
		return nil, nil, err
	}
	if len(list) == 0 {
		return nil, nil, errors.New("it lists no bug")
	}
	var failures []error
	named := map[string]bool{}
	for i, p := range list {
		file := strings.TrimPrefix(p.File, seed.Core+"/")
		e, err := seed.Locate(root, p.Name, file, p.Old, p.New)
		switch {
		case p.Name == "" || p.Promise == "" || p.Bug == "":
			err = fmt.Errorf("bug %d lacks its name, promise or bug", i+1)
		case named[p.Name]:
			err = fmt.Errorf("two bugs are named %s", p.Name)
		case p.Old == p.New:
			err = fmt.Errorf("%s changes nothing", p.Name)
		case strings.HasSuffix(file, "_test.go"):
			err = fmt.Errorf("%s changes a test", p.Name)
		}
		named[p.Name] = true
		failures = append(failures, err)
		bugs = append(bugs, results.PlantedBug{Name: p.Name, Promise: p.Promise, Bug: p.Bug, File: seed.Core + "/" + file})
		edits = append(edits, e)
	}
	return bugs, edits, errors.Join(failures...)
}
