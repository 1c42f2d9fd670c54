// Command render writes the evidence pages, and the README's headline figures, from the records in docs/evidence/data.
// It runs no check and needs only Go. Run it from the repository's root, as `make evidence-pages` does.
//
// The template pages/NAME.tmpl becomes docs/evidence/NAME. A template's data is the [evidence], and each page has a
// file here that adds a method to it.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/resicache/resicache-go/internal/record"
)

func main() {
	log.SetFlags(0)
	outdated := flag.Bool("outdated", false, "write nothing, and fail if a record is not fit for a release")
	nameCommit := flag.Bool("name-commit", false, "first give the current commit to results of its code that lack a commit in its history")
	flag.Parse()
	if err := write(*outdated, *nameCommit); err != nil {
		log.Fatal(err)
	}
}

func write(outdated, nameCommit bool) error {
	repo, err := record.Open(".")
	if err != nil {
		return err
	}
	e := evidence{repo}
	if outdated {
		return e.demandFresh()
	}
	if nameCommit {
		if err := repo.NameCommit(); err != nil {
			return err
		}
	}
	pages, err := e.render()
	if err != nil {
		return err
	}
	for file, text := range pages {
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
