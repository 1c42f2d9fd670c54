package trial

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A Journal is a map that outlives its process, however that ends: each change is one more line of a file.
// It is safe for concurrent use.
type Journal[V any] struct {
	mu     sync.Mutex
	file   *os.File
	values map[string]V
}

type journalLine[V any] struct {
	Key   string
	Value V
}

// OpenJournal reads a journal, or begins one.
func OpenJournal[V any](name string) (*Journal[V], error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(name), 0o755)
	}
	if err != nil {
		return nil, err
	}
	j := &Journal[V]{values: map[string]V{}}
	for text := range bytes.Lines(data) {
		var line journalLine[V]
		if json.Unmarshal(text, &line) == nil { // one that was cut short is work to do again
			j.values[line.Key] = line.Value
		}
	}
	j.file, err = os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	return j, err
}

// Get returns the last value of a key.
func (j *Journal[V]) Get(key string) (value V, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	value, found = j.values[key]
	return value, found
}

// Put sets the value of a key.
func (j *Journal[V]) Put(key string, value V) error {
	data, err := json.Marshal(journalLine[V]{key, value})
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.values[key] = value
	_, err = j.file.Write(append([]byte("\n"), data...))
	return err
}

// Close closes the file.
func (j *Journal[V]) Close() error { return j.file.Close() }
