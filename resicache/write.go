package resicache

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/lua"
)

// inDoubt is the token of the mark that all failed writes of a key share.
const inDoubt = "-----------"

var errTooManyWriters = fmt.Errorf("%w: the key has 1024 writers at once", ErrOverloaded)

// perform runs a public call that Close must wait for.
func (k *keyspace) perform(ctx context.Context, op Op, keys int, run func(context.Context) error) error {
	if !k.work.enter() {
		return ErrClosed
	}
	defer k.work.leave()
	return k.observe(ctx, op, keys, run)
}

// send runs a script, if any, on each entry. Any write may be a creation, so it
// also adds each key to the Bloom filter, which another instance may be using.
func (k *keyspace) send(ctx context.Context, script *lua.Script, ids []string, args ...string) (failure error) {
	each := 1
	if script != nil {
		each = 2
	}
	k.link.Each(ctx, each*len(ids),
		func(i int) link.Op {
			if i%each == 1 {
				return link.Op{Script: script, Key: ids[i/each], Args: args}
			}
			return k.bloomOp(lua.BloomAdd, ids[i/each])
		},
		func(i int, reply link.Reply) {
			if failure = cmp.Or(failure, reply.Err); failure == nil && i%each == 1 && reply.Text != replyDone {
				failure = errTooManyWriters
			}
		})
	return failure
}

// change is send, after which no local tier has a copy from before it.
func (k *keyspace) change(ctx context.Context, script *lua.Script, ids []string, args ...string) error {
	if err := k.send(ctx, script, ids, args...); err != nil || len(ids) == 0 {
		return err
	}
	return k.roster.Announce(ctx, k.name, ids)
}

// settle makes a change that follows a commit, and so must not be forgotten.
func (k *keyspace) settle(ctx context.Context, script *lua.Script, ids []string, args ...string) error {
	sent := k.backlog.now()
	if err := k.change(ctx, script, ids, args...); err != nil {
		return k.postpone(ids, err)
	}
	k.backlog.remove(ids, sent)
	return nil
}

func (k *keyspace) invalidate(ctx context.Context, ids []string) error {
	return k.settle(ctx, lua.Invalidate, ids)
}

// update marks the entries while write runs. Without the mark, a reader could
// load the committed value, and a later one still hit the old.
func (k *keyspace) update(ctx context.Context, ids []string, write func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	token, lifetime := newToken(), formatMillis(k.options.MarkTTL)
	own := context.WithoutCancel(ctx)
	renewal := renewEvery(k.options.MarkTTL/3, func() {
		_ = k.send(own, lua.Mark, ids, token, lifetime, "") // if the mark is lost, P1 remains
	})
	if err := k.change(ctx, lua.Mark, ids, token, lifetime, ""); err != nil {
		renewal.stop()
		for _, id := range ids {
			k.link.Post(link.Op{Script: lua.Unmark, Key: id, Args: []string{token}})
		}
		return err
	}

	committed := false
	defer func() {
		// A write that failed or panicked may still commit, so its mark is left to expire.
		if !committed {
			renewal.stop()
			_ = k.settle(own, lua.Mark, ids, inDoubt, lifetime, token) // a failure is in the backlog
		}
	}()
	if err := write(ctx); classified(err) {
		return err // from a nested Update, which knows better whether it committed
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrWriteFailed, err)
	}
	committed = true
	renewal.stop()
	return k.settle(own, lua.Unmark, ids, token)
}

// classified reports whether an error already says what became of a write.
func classified(err error) bool {
	return errors.Is(err, ErrNotRun) || errors.Is(err, ErrWriteFailed) || errors.Is(err, ErrNotInvalidated)
}

func (k *keyspace) clear(ctx context.Context) error {
	if err := k.sweep(ctx); err != nil {
		return k.postpone(nil, err)
	}
	return nil
}

// sweep also discards the Bloom filter, which may lack keys that nobody announced.
func (k *keyspace) sweep(ctx context.Context) error {
	sent := k.backlog.now()
	err := k.link.Do(ctx, link.Op{Script: lua.BloomDiscard, Key: k.filter, Args: []string{""}}).Err
	if err == nil {
		err = k.link.Sweep(ctx, k.prefix+"*", func(ids []string) (failure error) {
			k.link.Each(ctx, len(ids),
				func(i int) link.Op { return link.Op{Script: lua.Invalidate, Key: ids[i]} },
				func(_ int, reply link.Reply) { failure = cmp.Or(failure, reply.Err) })
			return failure
		})
	}
	if err == nil {
		err = k.roster.Announce(ctx, k.name, nil)
	}
	if err == nil {
		k.backlog.removeAll(sent)
	}
	return err
}
