// Package page turns figures into the performance page and its chart.
package page

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/result"
	"github.com/resicache/resicache-go/bench/internal/rows"
)

// File is the name of the page.
const File = "performance.md"

const chartFile = "performance.svg"

//go:embed *.tmpl
var sources embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"table": markdownTable, "measured": measured, "untuned": untuned, "status": status, "join": strings.Join,
}).ParseFS(sources, "*.tmpl"))

type content struct {
	Goals    []result.Row
	Met, Of  int
	Sections []section
	Runs     []run
	Trial    bool
	Missing  []string
	Fleet    *fleet
}

type section struct {
	Name    string
	IsGoals bool
	Rows    []result.Row
}

// run is a result.Run and the rows that came from it.
type run struct {
	result.Run
	IDs []string
}

// Write draws the page and its chart in a directory. ids are those that a whole run has.
func Write(dir string, ids []string, all []result.Row) error {
	c := arrange(ids, all)
	return errors.Join(render(filepath.Join(dir, File), c), render(filepath.Join(dir, chartFile), newChart(c.Goals)))
}

func render[T any](path string, data T) error {
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, filepath.Base(path)+".tmpl", data); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

func arrange(ids []string, all []result.Row) content {
	c := content{Missing: slices.Clone(ids), Fleet: newFleet(all)}
	for _, row := range all {
		if n := len(c.Sections); n == 0 || c.Sections[n-1].Name != row.Section {
			c.Sections = append(c.Sections, section{Name: row.Section, IsGoals: row.Section == rows.GoalSection})
		}
		last := &c.Sections[len(c.Sections)-1]
		if last.Rows = append(last.Rows, row); last.IsGoals {
			c.Goals = last.Rows
		}
		at := slices.IndexFunc(c.Runs, func(r run) bool { return r.Run == row.Run })
		if at < 0 {
			at, c.Runs = len(c.Runs), append(c.Runs, run{Run: row.Run})
		}
		c.Runs[at].IDs = append(c.Runs[at].IDs, row.ID)
		c.Trial = c.Trial || row.Run.Trial()
		c.Missing = slices.DeleteFunc(c.Missing, func(id string) bool { return id == row.ID })
	}
	for _, row := range c.Goals {
		for _, v := range row.Verdicts() {
			if c.Of++; v.Status == result.Met {
				c.Met++
			}
		}
	}
	return c
}

func markdownTable(row result.Row) string {
	lines := cells(row)
	rule := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(row.Columns))...)
	var text strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(line, " | "))
	}
	return text.String()
}

func status(v result.Verdict) string {
	if v.Status == result.Met {
		return string(v.Status)
	}
	return "**" + string(v.Status) + "**"
}

// untuned is the goal's ratio against the rivals whose clients have default batching.
func untuned(row result.Row, goal result.Goal) string {
	all := len(goal.Rivals)
	goal.Rivals = slices.DeleteFunc(slices.Clone(goal.Rivals), func(name string) bool {
		return name == contender.AsideTuned || name == contender.GoCacheTuned
	})
	if v := row.Judge(goal); len(goal.Rivals) < all && v.Rival != "" {
		return fmt.Sprintf("%.2f times, %s", v.Ours/v.Theirs, v.Status)
	}
	return ""
}
