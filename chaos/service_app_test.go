package chaos_test

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos"
)

// An app is a Service whose database is a map. It caches three views of each row, and is correct but for its flaws.
type app struct {
	forgets      string // a view that writes do not invalidate
	plainFill    bool   // a fill does not check that no write came between
	lateFill     bool   // a plain fill is sent after the answer
	locks        bool   // a miss takes a lock first, with the same command as a plain fill
	writeThrough bool   // a write stores the row
	choosesIDs   bool

	rows sync.Map // every value of a row, by its key or id
	mu   sync.Mutex
}

func (a *app) subject() chaos.Subject {
	return chaos.Subject{Name: "app", Start: func(_ context.Context, env chaos.Env) (chaos.Service, error) {
		service := chaos.Service{Write: func(ctx context.Context, row chaos.Row, value int) error {
			return a.write(ctx, env.Redis, cmp.Or(row.ID, row.Key), value)
		}}
		if a.choosesIDs {
			service.Create = func(ctx context.Context, row chaos.Row, value int) (string, error) {
				id := strconv.Itoa(row.Number)
				return id, a.write(ctx, env.Redis, id, value)
			}
		}
		for _, name := range []string{"row", "list", "count"} {
			service.Views = append(service.Views, chaos.View{Name: name, Counts: name == "count", Read: func(ctx context.Context, row chaos.Row) (int, error) {
				return a.read(ctx, env.Redis, name, cmp.Or(row.ID, row.Key))
			}})
		}
		return service, nil
	}}
}

func (a *app) values(id string) []int {
	stored, _ := a.rows.Load(id)
	values, _ := stored.([]int)
	return values
}

func (a *app) write(ctx context.Context, rdb redis.UniversalClient, id string, value int) error {
	a.mu.Lock()
	a.rows.Store(id, append(a.values(id), value))
	a.mu.Unlock()
	_, err := rdb.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.Incr(ctx, "version:"+id)
		for _, view := range []string{"row", "list", "count"} {
			if view != a.forgets {
				tx.Del(ctx, view+":"+id)
			}
		}
		if a.writeThrough {
			tx.Set(ctx, "row:"+id, value, 0)
		}
		return nil
	})
	return err
}

func (a *app) load(view, id string) (int, error) {
	values := a.values(id)
	switch {
	case len(values) == 0:
		return 0, chaos.ErrNotFound
	case view == "count":
		return len(values), nil
	}
	return values[len(values)-1], nil
}

// read ignores a failure to fill, which only costs a miss.
func (a *app) read(ctx context.Context, rdb redis.UniversalClient, view, id string) (int, error) {
	name := view + ":" + id
	if n, err := rdb.Get(ctx, name).Int(); err == nil {
		return n, nil
	}
	if a.plainFill && view == "row" {
		return a.fillPlainly(ctx, rdb, name, id)
	}
	_ = rdb.Watch(ctx, func(tx *redis.Tx) error {
		n, err := a.load(view, id)
		if err != nil {
			return err
		}
		_, err = tx.TxPipelined(ctx, func(fill redis.Pipeliner) error { return fill.Set(ctx, name, n, 0).Err() })
		return err
	}, "version:"+id)
	return a.load(view, id)
}

func (a *app) fillPlainly(ctx context.Context, rdb redis.UniversalClient, name, id string) (int, error) {
	if a.locks {
		rdb.Set(ctx, "lock:"+name, 1, time.Second)
		defer rdb.Del(ctx, "lock:"+name)
	}
	n, err := a.load("row", id)
	switch {
	case errors.Is(err, chaos.ErrNotFound):
	case a.lateFill:
		time.AfterFunc(20*time.Millisecond, func() { rdb.Set(context.WithoutCancel(ctx), name, n, 0) })
	default:
		rdb.Set(ctx, name, n, 0)
	}
	return n, err
}
