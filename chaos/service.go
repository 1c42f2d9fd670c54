package chaos

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// A Service is one instance of code that brings its own origin: your database, behind your own reads and writes.
// Subject.Start makes it. Its functions are called from many goroutines.
//
// Each row holds one number, which the suite chooses. It has nine digits and is never used twice, so it can
// stand for a price as well as for a name.
type Service struct {
	// Write commits value to the row, and tells the cache as your application does. It creates a row that is
	// missing, unless Create is set. Once it has returned nil, every view on every instance must show that value
	// or a later one. After an error, the write may or may not have happened.
	Write func(ctx context.Context, row Row, value int) error
	// Create, if set, makes a row's first write, for a database that chooses ids itself. It returns Row.ID.
	Create func(ctx context.Context, row Row, value int) (id string, err error)
	// Views are the reads that show a write, such as the row, a list and a count. Each is checked.
	Views []View
	// Close, if set, ends the instance.
	Close func() error
	// Signal, if set, sends SIGKILL, SIGSTOP or SIGCONT to an instance that is a process of its own.
	Signal func(syscall.Signal) error
}

// A View is one way of reading a row through the cache.
type View struct {
	// Name is what reports call it.
	Name string
	// Read returns the row's value, or ErrNotFound if the view does not show the row.
	Read func(ctx context.Context, row Row) (int, error)
	// Counts says that Read returns a count instead, which starts at 0 and grows by one with each write of the row.
	Counts bool
}

// A Row names one row of a Service. Every row is new, so scenarios and runs can share a database.
type Row struct {
	// Key consists of a-z, 0-9 and '-'.
	Key string
	// Number is for a key that must be an integer. It has nine digits.
	Number int
	// ID is what Service.Create returned.
	ID string

	writes *writeLog
}

var digits = regexp.MustCompile(`[0-9]+`)

// Find returns the value of the row that text shows, in whatever format, or ErrNotFound. Of several it returns the oldest.
func (r Row) Find(text []byte) (int, error) {
	var shown []int
	for _, run := range digits.FindAll(text, -1) {
		if n, err := strconv.Atoi(string(run)); err == nil && r.writes.has(n) {
			shown = append(shown, n)
		}
	}
	if len(shown) == 0 {
		return 0, ErrNotFound
	}
	return slices.Min(shown), nil
}

func (s Service) validate() error {
	if s.Write == nil {
		return errors.New("Service.Write is not set")
	}
	named := map[string]bool{}
	for i, view := range s.Views {
		if view.Name == "" || named[view.Name] || view.Read == nil {
			return fmt.Errorf("Service.Views[%d] needs a Read, and a Name of its own", i)
		}
		named[view.Name] = true
	}
	if !slices.ContainsFunc(s.Views, func(view View) bool { return !view.Counts }) {
		return errors.New("Service.Views needs a view that shows the value")
	}
	return nil
}
