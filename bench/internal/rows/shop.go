package rows

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	example "github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/internal/speed"
)

const (
	shopCallers = 64
	noCache     = "no cache"
	withTier    = ", local tier"
)

func shopRows() []Row {
	return section("A whole service",
		newRow("shop", "The shop over HTTP",
			"64 clients get Zipf shops, of 2,000, from `examples/shop`, and share its process. Ours is as the shop sets it up, with its Bloom guard and OpenTelemetry metrics; the others take its place behind the same handlers, with neither. The database is embedded SQLite, so a query crosses no network.",
			standalone(serveShop)).with(speed.Throughput, speed.P50, speed.P99, speed.Allocs, speed.ClientCPU, speed.RedisCPU, loadsPerOp))
}

// countedDB counts the queries for a shop.
type countedDB struct {
	*example.DB
	loads atomic.Int64
}

func (db *countedDB) Shop(ctx context.Context, id int64) (example.Shop, error) {
	db.loads.Add(1)
	return db.DB.Shop(ctx, id)
}

// readOnly stands in for the shop's cache.
type readOnly func(context.Context, int) (example.Shop, error)

func (get readOnly) Get(ctx context.Context, id int64, _ func(context.Context, int64) (example.Shop, error)) (example.Shop, error) {
	return get(ctx, int(id))
}

func serveShop(s *site) error {
	shops := make([]example.Shop, s.scaled(2000))
	db, err := seedShops(s.env, shops)
	if err != nil {
		return err
	}
	pick := zipf(len(shops))
	var names []string
	for _, library := range []string{contender.Ours, contender.AsideTuned, contender.GoCacheTuned} {
		names = append(names, library, library+withTier)
	}
	return s.each(append(names, contender.Bare, noCache), func(name string) error {
		handler, err := shopHandler(s, name, db)
		if err != nil {
			return err
		}
		server := httptest.NewServer(handler)
		s.atEnd(func() error { server.Close(); return nil })
		server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = shopCallers
		get := func(ctx context.Context, key int) error { return getShop(ctx, server, shops[key]) }
		s.enter(name, func() (speed.Sample, error) {
			db.loads.Store(0)
			sample, ops, err := s.measure(load.Plan{Callers: shopCallers}, func(c *load.Caller) error { return get(c.Ctx, pick(c)) })
			if err != nil {
				return nil, err
			}
			if sample[loadsPerOp] = float64(db.loads.Load()) / float64(ops); name != noCache && sample[loadsPerOp] > 0 {
				return nil, errors.New("a cached shop was loaded again")
			}
			return sample, nil
		})
		return cmp.Or(s.forKeys(len(shops), get), s.forKeys(len(shops), get))
	})
}

// seedShops makes a database, and fills shops with its rows.
func seedShops(e *env, shops []example.Shop) (*countedDB, error) {
	dir, err := os.MkdirTemp("", "resicache-bench")
	if err != nil {
		return nil, err
	}
	e.atEnd(func() error { return os.RemoveAll(dir) })
	db, err := example.OpenDB(e.ctx, filepath.Join(dir, "shop.db"))
	if err != nil {
		return nil, err
	}
	e.atEnd(db.Close)
	err = db.Seed(e.ctx, len(shops))
	for key := 0; key < len(shops) && err == nil; key++ {
		shops[key], err = db.Shop(e.ctx, int64(key+1))
	}
	return &countedDB{DB: db}, err
}

func shopHandler(s *site, name string, db *countedDB) (http.Handler, error) {
	o := newOrigin[example.Shop](s, nil)
	o.Callers, o.Load = shopCallers, func(ctx context.Context, id int) (example.Shop, error) { return db.Shop(ctx, int64(id)) }
	name, local := strings.CutSuffix(name, withTier)
	if local {
		o.Local = usualKeys
	}
	switch name {
	case noCache:
		return example.Service{Origin: db, Shops: readOnly(o.Load)}.Routes(), nil
	case contender.Ours:
		config := example.Config{LocalEntries: o.Local}
		config.Store.Namespace = o.Name
		rdb := s.redis.Client()
		s.atEnd(rdb.Close)
		instance, err := example.NewInstance(rdb, db, config)
		if err != nil {
			return nil, err
		}
		s.atEnd(instance.Close)
		s.audited = append(s.audited, contender.Audit{Store: instance.Store, Stats: instance.Shops.Stats})
		return instance, s.ready()
	}
	caches, err := o.open(s.env, name, 1)
	if err != nil {
		return nil, err
	}
	return example.Service{Origin: db, Shops: readOnly(caches[0].Get)}.Routes(), nil
}

func getShop(ctx context.Context, server *httptest.Server, want example.Shop) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/shops/"+strconv.FormatInt(want.ID, 10), nil)
	if err != nil {
		return err
	}
	response, err := server.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var got example.Shop
	body, err := io.ReadAll(response.Body)
	if err = cmp.Or(err, json.Unmarshal(body, &got)); err == nil && got != want {
		err = fmt.Errorf("shop %d gave %s and a wrong body", want.ID, response.Status)
	}
	return err
}
