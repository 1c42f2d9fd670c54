package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/linearizability"
)

// historyKey makes each view of a row a key of its own in the history.
func (v View) historyKey(key string) string { return key + " (" + v.Name + ")" }

// row returns the row of a key. With Service.Create there is none until a write has succeeded.
func (in *instance) row(key string) (row Row, exists bool) {
	slot := in.t.rows.slot(key)
	if in.service.Create == nil && slot.row.Load() == nil {
		slot.row.CompareAndSwap(nil, new(newServiceRow()))
	}
	if known := slot.row.Load(); known != nil {
		return *known, true
	}
	return Row{}, false
}

// readViews is read for a Service. It returns the oldest value that a view shows.
func (in *instance) readViews(key string) (oldest string, ok bool) {
	row, exists := in.row(key)
	if !exists {
		return absent, true
	}
	ok = true
	var values []string
	for _, view := range in.service.Views {
		began := time.Now()
		value, err := in.readView(key, row, view)
		in.checkAvailable(began, err)
		ok = ok && err == nil
		if !view.Counts {
			values = append(values, value)
		}
	}
	return slices.MinFunc(values, func(a, b string) int { return versionOf(a) - versionOf(b) }), ok
}

// readView makes a recorded read.
func (in *instance) readView(key string, row Row, view View) (value string, err error) {
	began, op := time.Now(), in.t.recorder.Begin(in.id, linearizability.Read, view.historyKey(key), "")
	var n int
	err = in.call(in.ctx, func(ctx context.Context) (err error) {
		n, err = view.Read(ctx, row)
		return err
	})
	if view.Counts {
		n = row.writes.acknowledgedOf(n)
	}
	switch {
	case errors.Is(err, ErrNotFound), err == nil && view.Counts && n == 0:
		value, err = absent, nil
	case err == nil:
		value = strconv.Itoa(n)
	default:
		err = fmt.Errorf("%s: %w", view.Name, err)
	}
	in.endRead(op, began, value, err)
	return value, err
}

// writeRow is set for a Service, whose values are numbers.
func (in *instance) writeRow(key string) error {
	if created, err := in.createRow(key); created || err != nil {
		return err
	}
	row, _ := in.row(key)
	return in.recordWrite(key, row, linearizability.Unknown, func(ctx context.Context, value int) error {
		return in.service.Write(ctx, row, value)
	})
}

// createRow does nothing for a row that exists. After a failure the next attempt makes another
// row, since this one may have been created under an id that nobody knows.
func (in *instance) createRow(key string) (created bool, err error) {
	slot := in.t.rows.slot(key)
	slot.creating.Lock()
	defer slot.creating.Unlock()
	if _, exists := in.row(key); exists {
		return false, nil
	}
	row := newServiceRow()
	err = in.recordWrite(key, row, linearizability.Failed, func(ctx context.Context, value int) (err error) {
		row.ID, err = in.service.Create(ctx, row, value)
		return err
	})
	if err != nil {
		return false, err
	}
	slot.row.Store(&row)
	return true, nil
}

// recordWrite runs write as an Update of each view. Its commit cannot be seen, and so is not stamped.
func (in *instance) recordWrite(key string, row Row, onError linearizability.Outcome, write func(context.Context, int) error) error {
	value := row.writes.begin()
	begin := func(counts bool, shown int) (ops []linearizability.Pending) {
		for _, view := range in.service.Views {
			if view.Counts == counts {
				ops = append(ops, in.t.recorder.Begin(in.id, linearizability.Update, view.historyKey(key), strconv.Itoa(shown)))
			}
		}
		return ops
	}
	ops := begin(false, value)
	if err := in.call(in.ctx, func(ctx context.Context) error { return write(ctx, value) }); err != nil {
		endAll(ops, onError)
		return err
	}
	endAll(ops, linearizability.OK)
	// Which count a write makes is known only now, as others may have overtaken it.
	row.writes.acknowledge(func(count int) { endAll(begin(true, count), linearizability.OK) })
	in.t.origin.commit(change{key: key, value: strconv.Itoa(value)})
	return nil
}

func endAll(ops []linearizability.Pending, outcome linearizability.Outcome) {
	for _, op := range ops {
		op.End(outcome)
	}
}
