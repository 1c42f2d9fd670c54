package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/postgres"
	"github.com/resicache/resicache-go/resicache"
)

// ServeOptions configures Serve.
type ServeOptions struct {
	Port     int // the first of two on loopback, or 0 for any two that are free
	Strategy shop.Strategy

	DatabaseURL string // of PostgreSQL, or empty for a temporary SQLite database
	ReplicaURL  string // of its replica, or empty
	ReplicaLag  time.Duration
}

// Serve runs two instances until ctx ends.
func (w *World) Serve(ctx context.Context, out io.Writer, options ServeOptions) (err error) {
	var running closers
	defer func() { err = errors.Join(err, running.close()) }()
	config := shop.Config{Strategy: options.Strategy, Store: resicache.StoreOptions{Namespace: w.newNamespace()}}
	if options.ReplicaURL != "" {
		config.Store.ReplicaLag = options.ReplicaLag
	}
	db, pg, err := w.openServed(ctx, options)
	if err != nil {
		return err
	}
	running.onClose(db.Close)
	if err := db.Seed(ctx, seededShops); err != nil {
		return err
	}
	var urls [2]string
	for i := range urls {
		rdb := w.client(nil)
		running.onClose(rdb.Close)
		instance, err := shop.NewInstance(rdb, db, config)
		if err != nil {
			return err
		}
		running.onClose(instance.Close)
		if pg != nil {
			stop := pg.Follow(ctx, instance)
			running.onClose(func() error {
				stop()
				return nil
			})
		}
		if urls[i], err = running.listen(options.Port, instance); err != nil {
			return err
		}
		if options.Port != 0 {
			options.Port++
		}
	}
	fmt.Fprintf(out, `Two instances are serving with the %[3]s strategy, on %[4]v. Ctrl-C stops them.

  curl %[1]s/shops/1
  curl %[2]s/shops/1 -X PUT --json '{"slug":"corner-cafe","name":"Corner Cafe","address":"1 High Street","type_id":3}'
  curl %[1]s/shops/1
  curl %[1]s/shop-types/3/shops
  curl %[1]s/shops/by-slug/shop-2
  curl %[1]s/shop-types
  curl %[1]s/metrics
  curl %[1]s/healthz
`, urls[0], urls[1], options.Strategy, w)
	if pg != nil {
		fmt.Fprint(out, `  psql "$DATABASE_URL" -c "UPDATE resicache_shop.shops SET name = 'Sold' WHERE id = 1"`+"\n")
	}
	<-ctx.Done()
	return nil
}

// openServed returns the database, and the same again if it is PostgreSQL.
func (w *World) openServed(ctx context.Context, options ServeOptions) (*shop.DB, *postgres.DB, error) {
	if options.DatabaseURL == "" {
		db, err := w.newSQLite(ctx)
		return db, nil, err
	}
	pg, err := postgres.Open(ctx, options.DatabaseURL, options.ReplicaURL)
	if err != nil {
		return nil, nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	return pg.DB, pg, nil
}
