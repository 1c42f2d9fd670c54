package instance

import (
	"context"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache"
)

// Absent is the row that does not exist, in a [Call] and in a [Reply].
const Absent = "(absent)"

// Call is one call of a cache's method.
type Call struct {
	Op    resicache.Op
	Cache string
	Key   string // as text, which the cache parses into its key type
	Row   string // names the value that Get loads or Set stores
	Hold  bool   // the loader or write stops until Resume
	Fail  bool   // the loader or write fails
}

// Reply is a call's result. It uses labels, since versions may number their constants differently.
type Reply struct {
	Value  string // of a read, spelled out in full, or Absent
	Origin string // the same for the value that the loader or Set was given

	Status, Role, Miss    string
	Local, Stored, Fenced bool
	WriteFailed           bool
}

// cache hides the types of a typedCache.
type cache interface {
	do(ctx context.Context, call Call, visitOrigin func() error) (Reply, error)
}

type typedCache[K comparable, V any] struct {
	*resicache.Cache[K, V]
	parseKey func(string) (K, error)
	row      func(string) V
}

func (c typedCache[K, V]) do(ctx context.Context, call Call, visitOrigin func() error) (Reply, error) {
	key, err := c.parseKey(call.Key)
	if err != nil {
		return Reply{}, err
	}
	switch call.Op {
	case resicache.OpGet:
		return c.get(ctx, key, call.Row, visitOrigin)
	case resicache.OpPeek:
		return readReply(c.Peek(ctx, key))
	case resicache.OpSet:
		value := c.row(call.Row)
		reply, err := writeReply(c.Set(ctx, key, value))
		reply.Origin = describe(value)
		return reply, err
	case resicache.OpUpdate:
		return writeReply(c.Update(ctx, key, func(context.Context) error { return visitOrigin() }))
	case resicache.OpInvalidate:
		return writeReply(c.Invalidate(ctx, key))
	case resicache.OpClear:
		return writeReply(c.Clear(ctx))
	case resicache.OpBuildBloom:
		return Reply{}, c.RebuildBloom(ctx)
	default:
		return Reply{}, fmt.Errorf("no call is named %q", call.Op)
	}
}

func (c typedCache[K, V]) get(ctx context.Context, key K, row string, visitOrigin func() error) (Reply, error) {
	if row == Absent {
		reply, err := readReply(c.Fetch(ctx, key, func(context.Context, K) (none V, _ error) { return none, resicache.ErrNotFound }))
		reply.Origin = Absent
		return reply, err
	}
	reply, err := readReply(c.Fetch(ctx, key, func(context.Context, K) (V, error) { return c.row(row), visitOrigin() }))
	reply.Origin = describe(c.row(row))
	return reply, err
}

func readReply[V any](value V, outcome resicache.Outcome, err error) (Reply, error) {
	reply := Reply{
		Status: outcome.Status.String(), Role: outcome.Role.String(), Miss: outcome.Miss.String(),
		Local: outcome.Local, Stored: outcome.Stored, Fenced: outcome.Fenced,
	}
	switch {
	case err == nil:
		reply.Value = describe(value)
	case errors.Is(err, resicache.ErrNotFound):
		reply.Value = Absent
	case !errors.Is(err, resicache.ErrMiss):
		return reply, err
	}
	if outcome.Fenced {
		return reply, nil
	}
	return reply, outcome.Err
}

func writeReply(err error) (Reply, error) {
	switch {
	case errors.Is(err, resicache.ErrFenced):
		return Reply{Fenced: true}, nil
	case errors.Is(err, resicache.ErrWriteFailed):
		return Reply{WriteFailed: true}, nil
	default:
		return Reply{}, err
	}
}
