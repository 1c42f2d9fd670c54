// Package prices is a small service on SQLite and ResiCache. Its test shows the chaos suite on code that has its own database.
package prices

import (
	"context"
	"database/sql"
	"errors"
	"net/url"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver, in pure Go

	"github.com/resicache/resicache-go/resicache"
)

// ErrNoProduct is the error for a product that has no price.
var ErrNoProduct = resicache.ErrNotFound

const (
	schema = `CREATE TABLE IF NOT EXISTS prices (sku TEXT PRIMARY KEY, price INTEGER NOT NULL, changes INTEGER NOT NULL)`
	// wholeList is the one key of the cache of lists.
	wholeList = "all"
)

// App is one instance of the service.
type App struct {
	db              *sql.DB
	store           *resicache.Store
	prices, changes *resicache.Cache[string, int]
	lists           *resicache.Cache[string, []byte]
}

// Open opens or creates the database in the file at path.
func Open(ctx context.Context, path string, rdb redis.UniversalClient) (*App, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	if err != nil {
		return nil, err
	}
	a := &App{db: db}
	if a.store, err = resicache.NewStore(rdb, resicache.StoreOptions{}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	var errs [4]error
	_, errs[0] = db.ExecContext(ctx, schema)
	a.prices, errs[1] = resicache.New(a.store, resicache.Options[string, int]{Name: "price"})
	a.changes, errs[2] = resicache.New(a.store, resicache.Options[string, int]{Name: "changes"})
	a.lists, errs[3] = resicache.New(a.store, resicache.Options[string, []byte]{Name: "list"})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Close leaves the Redis client open.
func (a *App) Close() error { return errors.Join(a.store.Close(), a.db.Close()) }

// SetPrice changes a product's price, or adds the product.
func (a *App) SetPrice(ctx context.Context, sku string, price int) error {
	var changes resicache.Changes
	changes.Add(a.prices, sku)
	changes.Add(a.changes, sku)
	changes.Add(a.lists, wholeList)
	return a.store.Commit(ctx, &changes, func(ctx context.Context) error {
		_, err := a.db.ExecContext(ctx, `INSERT INTO prices VALUES ($1, $2, 1) ON CONFLICT DO UPDATE SET price = $2, changes = changes + 1`, sku, price)
		return err
	})
}

// Price returns a product's price.
func (a *App) Price(ctx context.Context, sku string) (int, error) {
	return a.prices.Get(ctx, sku, a.loader[int](`SELECT price FROM prices WHERE sku = $1`))
}

// Changes returns how often a product's price was set.
func (a *App) Changes(ctx context.Context, sku string) (int, error) {
	return a.changes.Get(ctx, sku, a.loader[int](`SELECT coalesce(sum(changes), 0) FROM prices WHERE sku = $1`))
}

// List returns every price, as a JSON object.
func (a *App) List(ctx context.Context) ([]byte, error) {
	return a.lists.Get(ctx, wholeList, a.loader[[]byte](`SELECT json_group_object(sku, price) FROM prices`))
}

func (a *App) loader[V any](query string) func(context.Context, string) (V, error) {
	return func(ctx context.Context, key string) (value V, err error) {
		err = a.db.QueryRowContext(ctx, query, key).Scan(&value)
		if errors.Is(err, sql.ErrNoRows) {
			err = ErrNoProduct
		}
		return value, err
	}
}
