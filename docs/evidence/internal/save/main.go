// Command save runs a check that only writes reports, and saves those as one part of a record.
// Run it from the repository's root, as the record-* targets do:
//
//	save RENEW RECORD/PART REPORTS COMMAND...
//
// RENEW is the command that records the part again, and REPORTS a pattern of the files that COMMAND writes.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/resicache/resicache-go/internal/record"
)

// job is the command's arguments.
type job struct {
	root, renew, record, part, reports string
	command                            []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 5 || !strings.Contains(os.Args[2], "/") {
		log.Fatal("usage: save RENEW RECORD/PART REPORTS COMMAND...")
	}
	j := job{root: ".", renew: os.Args[1], reports: os.Args[3], command: os.Args[4:]}
	j.record, j.part, _ = strings.Cut(os.Args[2], "/")
	if err := j.do(); err != nil {
		log.Fatal(err)
	}
}

// run stamps the code before the check starts, since it may be edited meanwhile. A check that fails saves nothing.
func (j job) run[Report, Result any](harness record.Paths, gather func([]Report) Result) error {
	repo, err := record.Open(j.root)
	if err != nil {
		return err
	}
	stamp, err := repo.Stamp(record.Source{Harness: harness, Renew: j.renew})
	if err != nil {
		return err
	}
	check := exec.Command(j.command[0], j.command[1:]...)
	check.Stdout, check.Stderr = os.Stdout, os.Stderr
	if err := check.Run(); err != nil {
		return fmt.Errorf("%s: %w; nothing is saved", check, err)
	}
	reports, err := read[Report](j.reports)
	if err != nil {
		return err
	}
	return repo.Put(j.record, j.part, stamp, gather(reports))
}

func read[Report any](pattern string) ([]Report, error) {
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		return nil, fmt.Errorf("the check left no report at %s", pattern)
	}
	reports := make([]Report, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &reports[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return reports, nil
}
