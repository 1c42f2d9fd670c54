// Package record keeps the results behind the evidence pages, each with the commit and a hash of the code that gave it.
//
// A runner takes a stamp before it runs, and saves its result afterwards:
//
//	repo, err := record.Open(".")
//	stamp, err := repo.Stamp(record.Source{Harness: []string{"model/machine"}, Renew: "make record-machines"})
//	err = repo.Put("machines", "long", stamp, run())
package record

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Dir has the records, one in each file.
const Dir = "docs/evidence/data"

// lineWidth is the length over which an object or a list gets a line for each member.
const lineWidth = 400

// A Record has results by the name of their part. Each part can be renewed alone.
type Record[R any] map[string]Part[R]

// A Part is one result, and where it came from.
type Part[R any] struct {
	Stamp  Stamp `json:"stamp"`
	Result R     `json:"result"`
}

// Unread is a result of any type, for reading stamps alone.
type Unread = jsontext.Value

// Results lists the results in the order of their parts' names.
func (r Record[R]) Results() (results []R) {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		results = append(results, r[name].Result)
	}
	return results
}

func (repo *Repo) file(name string) string { return filepath.Join(repo.Root, Dir, name+".json") }

// Names lists the records that exist.
func (repo *Repo) Names() ([]string, error) {
	names, err := fs.Glob(os.DirFS(filepath.Join(repo.Root, Dir)), "*.json")
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".json")
	}
	return names, err
}

// Load reads a record. One that was never saved is empty.
func (repo *Repo) Load[R any](name string) (Record[R], error) {
	record := Record[R]{}
	data, err := os.ReadFile(repo.file(name))
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err != nil {
		return nil, fmt.Errorf("the record %s: %w", name, err)
	}
	return record, nil
}

// Save replaces a whole record.
func (repo *Repo) Save[R any](name string, record Record[R]) error {
	var text bytes.Buffer
	compact, err := json.Marshal(record)
	if err == nil {
		err = layOut(&text, compact, 0)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Join(repo.Root, Dir), 0o755)
	}
	if err != nil {
		return fmt.Errorf("the record %s: %w", name, err)
	}
	return os.WriteFile(repo.file(name), append(text.Bytes(), '\n'), 0o644)
}

// Put saves one part, and keeps the others. Two calls for one record must not overlap.
func (repo *Repo) Put[R any](name, part string, stamp Stamp, result R) error {
	record, err := repo.Load[R](name)
	if err != nil {
		return err
	}
	record[part] = Part[R]{stamp, result}
	return repo.Save(name, record)
}

// layOut writes compact JSON so that a diff shows what changed: a stamp and a result never share a line.
func layOut(text *bytes.Buffer, value jsontext.Value, depth int) error {
	kind := value.Kind()
	if kind != '{' && kind != '[' || depth >= 2 && len(value) <= lineWidth {
		text.Write(value)
		return nil
	}
	members := jsontext.NewDecoder(bytes.NewReader(value))
	if _, err := members.ReadToken(); err != nil {
		return err
	}
	text.WriteByte(value[0])
	for i := 0; members.PeekKind() != '}' && members.PeekKind() != ']'; i++ {
		member, err := members.ReadValue()
		if err != nil {
			return err
		}
		switch {
		case kind == '{' && i%2 == 1:
			text.WriteString(": ")
		case i > 0:
			text.WriteString(",\n" + strings.Repeat(" ", depth+1))
		default:
			text.WriteString("\n" + strings.Repeat(" ", depth+1))
		}
		if err := layOut(text, member, depth+1); err != nil {
			return err
		}
	}
	fmt.Fprintf(text, "\n%s%c", strings.Repeat(" ", depth), value[len(value)-1])
	return nil
}
