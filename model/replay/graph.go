package replay

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
)

func (c Config) file() string { return "testdata/" + c.Spec() + "-" + c.Name() + ".json.gz" }

// Graph is a state graph. State 0 is the initial one.
type Graph struct {
	Hash   string
	States int
	Texts  []string // steps and facts, which edges name by index
	Edges  []Edge
}

// Edge is a transition, and the facts that hold after it.
type Edge struct {
	From, To, Step int
	Facts          []int
}

// Steps spells out a path of edges.
func (g *Graph) Steps(behaviour []int) []Step {
	steps := make([]Step, len(behaviour))
	for i, edge := range behaviour {
		steps[i] = parseStep(g.Texts[g.Edges[edge].Step])
		for _, fact := range g.Edges[edge].Facts {
			if hint, ok := strings.CutPrefix(g.Texts[fact], "hint "); ok {
				steps[i].Hints = append(steps[i].Hints, hint)
			} else {
				steps[i].Facts = append(steps[i].Facts, g.Texts[fact])
			}
		}
	}
	return steps
}

// Save writes the configuration's graph.
func (c Config) Save(g *Graph) error {
	file, err := os.Create(c.file())
	if err != nil {
		return err
	}
	zip, _ := gzip.NewWriterLevel(file, gzip.BestCompression) // fails only for a bad level
	return errors.Join(json.NewEncoder(zip).Encode(g), zip.Close(), file.Close())
}

// Load reads the configuration's graph, and fails if its sources have changed since.
func (c Config) Load() (*Graph, error) {
	hash, err := c.Hash()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(c.file())
	if err != nil {
		return nil, fmt.Errorf("%w: run make model-graphs", err)
	}
	defer file.Close()
	zip, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	var g Graph
	if err := json.NewDecoder(zip).Decode(&g); err != nil {
		return nil, err
	}
	if g.Hash != hash {
		return nil, fmt.Errorf("%s was made from another version of %s: run make model-graphs", c.file(), c.Spec())
	}
	return &g, nil
}
