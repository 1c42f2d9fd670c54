// Package replay ties the TLA+ specs to the code. It keeps TLC's state graphs of
// the specs' replay configurations, and its tests walk every transition against
// the real cache and scripts, comparing the facts in tla/Facts.tla after each.
package replay

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Paths are relative to this package's directory.
const specDir = "../../specs/tla"

// Config is the path of one of the specs' replay configurations.
type Config string

// Configs lists those of one spec, or of all for "*".
func Configs(spec string) (configs []Config) {
	paths, _ := filepath.Glob(filepath.Join(specDir, spec, "replay-*.cfg")) // fails only for a bad pattern
	for _, path := range paths {
		configs = append(configs, Config(path))
	}
	return configs
}

// Spec is the name of the module that the configuration is for.
func (c Config) Spec() string { return filepath.Base(filepath.Dir(string(c))) }

// Name tells it from the spec's others.
func (c Config) Name() string {
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(string(c)), "replay-"), ".cfg")
}

// Sources lists all that its graph depends on. The last is the configuration.
func (c Config) Sources() []string {
	return []string{
		specDir + "/Rules.tla", specDir + "/Redis.tla", specDir + "/" + c.Spec() + ".tla",
		"tla/Facts.tla", "tla/Replay" + c.Spec() + ".tla", string(c),
	}
}

// Hash covers its sources.
func (c Config) Hash() (string, error) {
	hash := sha256.New()
	for _, path := range c.Sources() {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		hash.Write(text)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (c Config) file() string { return "testdata/" + c.Spec() + "-" + c.Name() + ".json.gz" }

// Graph is a state graph. State 0 is the initial one.
type Graph struct {
	Hash   string
	Warm   bool // a value is cached at the start
	States int
	Texts  []string // steps and facts, which edges name by index
	Edges  []Edge
}

// Edge is a transition, and the facts that hold after it.
type Edge struct {
	From, To, Step int
	Facts          []int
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
