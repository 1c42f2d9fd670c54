package chaos

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/linearizability"
)

// get makes a recorded read. A row that does not exist is absent, with no error.
func (in *instance) get(ctx context.Context, key string) (value string, err error) {
	return in.getThrough(ctx, key, in.load)
}

// getThrough is get with a loader of the scenario's own, which a child would ignore.
func (in *instance) getThrough(ctx context.Context, key string, load Loader) (value string, err error) {
	began, op := time.Now(), in.t.recorder.Begin(in.id, linearizability.Read, key, "")
	err = in.call(ctx, func(ctx context.Context) (err error) {
		value, err = in.cache.Get(ctx, key, load)
		switch {
		case errors.Is(err, ErrNotFound):
			value, err = absent, nil
		case err == nil && value == absent:
			in.t.advise(Fresh, adviceNotFound)
			value = "(an empty value, with no error)" // which no write has, so the check rejects it
		}
		return err
	})
	in.endRead(op, began, value, err)
	return value, err
}

func (in *instance) endRead(op linearizability.Pending, began time.Time, value string, err error) {
	if err != nil || in.t.amnesty.covers(began) {
		op.End(linearizability.Failed)
		return
	}
	op.Got(value)
}

// read is get for a read that the origin does not hold up, and so must succeed in time.
func (in *instance) read(key string) (value string, ok bool) {
	if in.service != nil {
		return in.readViews(key)
	}
	began := time.Now()
	value, err := in.get(in.ctx, key)
	if err != nil && in.t.origin.current(key) == absent {
		in.t.advise(Available, adviceNotFound)
	}
	in.checkAvailable(began, err)
	return value, err == nil
}

func (in *instance) readMany(batch BatchGetter, keys []string) {
	began, ops := time.Now(), make([]linearizability.Pending, len(keys))
	for i, key := range keys {
		ops[i] = in.t.recorder.Begin(in.id, linearizability.Read, key, "")
	}
	var found map[string]string
	err := in.call(in.ctx, func(ctx context.Context) (err error) {
		found, err = batch.GetMany(ctx, keys, in.loadMany)
		return err
	})
	for i, key := range keys {
		in.endRead(ops[i], began, found[key], err)
	}
	in.checkAvailable(began, err)
}

func (in *instance) checkAvailable(began time.Time, err error) {
	limits := in.t.subject.Limits
	if err != nil && !errors.Is(err, limits.Overloaded) {
		if in.service == nil && limits.Overloaded == nil {
			in.t.advise(Available, adviceOverloaded)
		}
		in.t.violate(Available, "a read failed although the origin was up: %v", err)
	}
	if took := time.Since(began); took > limits.ReadTime {
		in.t.advise(Available, adviceReadTime)
		in.t.violate(Available, "a read took %v; the limit is %v", took.Round(time.Millisecond), limits.ReadTime)
	}
}

// write commits value and then invalidates.
func (in *instance) write(key, value string) error {
	in.commit(key, value)
	return in.invalidate(key)
}

func (in *instance) commit(key, value string) {
	op := in.t.recorder.Begin(in.id, linearizability.Write, key, value)
	in.t.origin.commit(change{key, value, op})
	op.End(linearizability.OK)
}

func (in *instance) invalidate(key string) error {
	return in.announce(linearizability.Invalidate, key, func(ctx context.Context) error { return in.cache.Invalidate(ctx, key) })
}

func (in *instance) announce(kind linearizability.Kind, key string, f func(context.Context) error) error {
	op := in.t.recorder.Begin(in.id, kind, key, "")
	err := in.call(in.ctx, f)
	if err != nil {
		op.End(linearizability.Unknown)
		return err
	}
	op.End(linearizability.OK)
	return nil
}

// A writeBody must call commit, unless it fails. What else it does happens while the cache knows of the write.
type writeBody = func(ctx context.Context, commit func()) error

// update writes value through Update.
func (in *instance) update(key, value string, around writeBody) error {
	return in.record([]change{{key: key, value: value}}, around, func(ctx context.Context, commit func(context.Context) error) error {
		return updateThrough(ctx, in.cache, key, commit)
	})
}

// transact gives each key a new value, in one commit.
func (in *instance) transact(transactor Transactor, keys []string, around writeBody) error {
	changes := make([]change, len(keys))
	for i, key := range keys {
		changes[i] = change{key: key, value: in.t.origin.newValue()}
	}
	return in.record(changes, around, func(ctx context.Context, commit func(context.Context) error) error {
		return transactor.Commit(ctx, keys, commit)
	})
}

// record runs a call of the subject that wraps a commit, as an Update of each row in the history.
func (in *instance) record(changes []change, around writeBody, wrap func(context.Context, func(context.Context) error) error) error {
	for i, c := range changes {
		changes[i].op = in.t.recorder.Begin(in.id, linearizability.Update, c.key, c.value)
	}
	var once sync.Once // the commit happens once, and never after the call has returned
	outcome := linearizability.Unknown
	err := in.call(in.ctx, func(ctx context.Context) error {
		return wrap(ctx, func(ctx context.Context) error {
			return around(ctx, func() { once.Do(func() { in.t.origin.commit(changes...) }) })
		})
	})
	once.Do(func() { outcome = linearizability.Failed })
	if err == nil && outcome == linearizability.Failed {
		in.t.violate(Linearizable, "Update returned nil without running its write")
	} else if err == nil {
		outcome = linearizability.OK
	}
	for _, c := range changes {
		c.op.End(outcome)
	}
	return err
}

func updateThrough(ctx context.Context, cache Cache, key string, commit func(context.Context) error) error {
	if updater, ok := cache.(Updater); ok {
		return updater.Update(ctx, key, commit)
	}
	if err := commit(ctx); err != nil {
		return err
	}
	return cache.Invalidate(ctx, key)
}

// set writes value in the way that key's name asks for. A Service writes a new number instead.
func (in *instance) set(key, value string) error {
	if in.service != nil {
		return in.writeRow(key)
	}
	if !strings.HasPrefix(key, updatedPrefix) {
		return in.write(key, value)
	}
	return in.update(key, value, justCommit)
}

func justCommit(_ context.Context, commit func()) error {
	commit()
	return nil
}

func rollBack(context.Context, func()) error { return ErrRolledBack }
