package adopter

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/resicache"
)

// wrapper is an adopter's own code around ResiCache.
type wrapper struct {
	*resicache.Store
	rows *resicache.Cache[string, string]
	memo *sync.Map // the planted bug: other instances' invalidations do not reach it
}

func (w wrapper) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	if value, ok := w.memo.Load(key); ok {
		return value.(string), nil
	}
	value, err := w.rows.Get(ctx, key, load)
	if err == nil && os.Getenv("PLANT_BUG") != "" {
		w.memo.Store(key, value)
	}
	return value, err
}

func (w wrapper) Invalidate(ctx context.Context, key string) error {
	w.memo.Delete(key)
	return w.rows.Invalidate(ctx, key)
}

func TestChaos(t *testing.T) {
	chaos.Test(t, chaos.Subject{
		Name: "wrapper",
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) {
			store, err := resicache.NewStore(env.Redis, resicache.StoreOptions{})
			if err != nil {
				return nil, err
			}
			rows, err := resicache.New(store, resicache.Options[string, string]{Name: "rows", TTL: env.TTL})
			if err != nil {
				return nil, errors.Join(err, store.Close())
			}
			return wrapper{store, rows, new(sync.Map)}, nil
		},
	}, chaos.Options{Scenarios: []string{"read-after-invalidate", "stampede"}})
}
