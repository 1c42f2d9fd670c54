package shop

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"log/slog"

	"github.com/resicache/resicache-go/resicache"
)

// DB is the [Origin] in SQLite or PostgreSQL. The same queries serve both.
type DB struct{ primary, replica *sql.DB }

// NewDB takes over pools whose database has the shop's tables. replica may be nil.
// If it is not, set [resicache.StoreOptions.ReplicaLag], or it is never read.
func NewDB(primary, replica *sql.DB) *DB { return &DB{primary, replica} }

// Close closes the pools.
func (db *DB) Close() error {
	if db.replica == nil {
		return db.primary.Close()
	}
	return errors.Join(db.primary.Close(), db.replica.Close())
}

// Ping checks that the primary answers.
func (db *DB) Ping(ctx context.Context) error { return db.primary.PingContext(ctx) }

// Shop reads a shop by its id.
func (db *DB) Shop(ctx context.Context, id int64) (Shop, error) {
	return only(db.load(ctx, scanShop, `SELECT `+shopColumns+` FROM shops WHERE id = $1`, id))
}

// ShopBySlug reads a shop by its slug.
func (db *DB) ShopBySlug(ctx context.Context, slug string) (Shop, error) {
	return only(db.load(ctx, scanShop, `SELECT `+shopColumns+` FROM shops WHERE slug = $1`, slug))
}

// Page reads one page of a type's shops.
func (db *DB) Page(ctx context.Context, key PageKey) (Page, error) {
	shops, err := db.load(ctx, scanShop, `SELECT `+shopColumns+` FROM shops WHERE type_id = $1 ORDER BY id LIMIT $2 OFFSET $3`,
		key.TypeID, PageSize+1, (key.Number-1)*PageSize)
	return Page{Shops: shops[:min(len(shops), PageSize)], More: len(shops) > PageSize}, err
}

// Types reads the ordered list of types.
func (db *DB) Types(ctx context.Context) ([]Type, error) {
	return db.load(ctx, scanType, `SELECT id, name, position FROM types ORDER BY position, id`)
}

// ShopIDs lists every shop's id, for the Bloom guard.
func (db *DB) ShopIDs(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		rows, err := db.primary.QueryContext(ctx, `SELECT id FROM shops`)
		if err != nil {
			yield(0, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			var id int64
			if err := rows.Scan(&id); !yield(id, err) {
				return
			}
		}
		// A scan that broke off in silence would leave real shops out of the filter.
		if err := rows.Err(); err != nil {
			yield(0, err)
		}
	}
}

// load runs a loader's query: on the replica if the cache knows of no recent
// write, and outside any transaction, whose snapshot could be old.
func (db *DB) load[T any](ctx context.Context, scan func(row) (T, error), query string, args ...any) ([]T, error) {
	if db.replica != nil && !resicache.MustReadPrimary(ctx) {
		found, err := collect(ctx, db.replica, scan, query, args...)
		if err == nil || ctx.Err() != nil {
			return found, err
		}
		slog.WarnContext(ctx, "shop: the replica failed, so the primary is read", "error", err)
	}
	return collect(ctx, db.primary, scan, query, args...)
}

func collect[T any](ctx context.Context, pool *sql.DB, scan func(row) (T, error), query string, args ...any) ([]T, error) {
	rows, err := pool.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := []T{}
	for rows.Next() {
		next, err := scan(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, next)
	}
	return found, rows.Err()
}

func only(shops []Shop, err error) (Shop, error) {
	if err != nil {
		return Shop{}, err
	}
	if len(shops) == 0 {
		return Shop{}, resicache.ErrNotFound
	}
	return shops[0], nil
}

// row is a [sql.Row] or [sql.Rows].
type row interface{ Scan(columns ...any) error }

const shopColumns = `id, version, slug, name, address, type_id`

func scanShop(r row) (s Shop, err error) {
	err = r.Scan(&s.ID, &s.Version, &s.Slug, &s.Name, &s.Address, &s.TypeID)
	return s, err
}

func scanType(r row) (t Type, err error) {
	err = r.Scan(&t.ID, &t.Name, &t.Position)
	return t, err
}
