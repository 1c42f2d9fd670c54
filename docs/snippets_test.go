package docs_test

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// The manual's snippets, which only have to compile.
var _ = []any{setUp, reading, rename, afterImport, sell, tagged, lagging, inLoader, guarded, hot, handled}

type Shop struct {
	ID   int64
	Name string
}

func setUp(rdb redis.UniversalClient) (*resicache.Cache[int64, Shop], error) {
	store, err := resicache.NewStore(rdb, resicache.StoreOptions{
		Observers: []resicache.Observer{resicache.LogObserver(slog.Default())},
	})
	if err != nil {
		return nil, err
	}
	shops, err := resicache.New(store, resicache.Options[int64, Shop]{
		Name:         "shop",
		TTL:          30 * time.Minute,
		NotFoundTTL:  time.Minute, // optional: remember absence
		LocalEntries: 10_000,      // optional: keep copies in the process
	})
	return shops, err
}

func reading(ctx context.Context, db *sql.DB, shops *resicache.Cache[int64, Shop], id int64) (Shop, error) {
	load := func(ctx context.Context, id int64) (Shop, error) {
		shop := Shop{ID: id}
		err := db.QueryRowContext(ctx, "SELECT name FROM shops WHERE id = ?", id).Scan(&shop.Name)
		if errors.Is(err, sql.ErrNoRows) {
			return Shop{}, resicache.ErrNotFound
		}
		return shop, err
	}
	shop, err := shops.Get(ctx, id, load)
	return shop, err
}

func rename(ctx context.Context, db *sql.DB, store *resicache.Store, shops *resicache.Cache[int64, Shop], slugs *resicache.Cache[string, Shop], slug, name string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	var changes resicache.Changes
	var id int64
	var shopType string
	row := tx.QueryRowContext(ctx, "UPDATE shops SET name = ? WHERE slug = ? RETURNING id, type", name, slug)
	if err := row.Scan(&id, &shopType); err != nil {
		return err // Redis has not been touched
	}
	changes.Add(shops, id)
	changes.Add(slugs, slug)
	changes.AddTags("type:" + shopType)

	err = store.Commit(ctx, &changes, func(context.Context) error { return tx.Commit() })
	if errors.Is(err, resicache.ErrNotInvalidated) {
		return nil // the write stands, and the store keeps retrying the invalidation
	}
	return err
}

var errSoldOut = errors.New("sold out")

func sell(ctx context.Context, db *sql.DB, shops *resicache.Cache[int64, Shop], id int64) error {
	return shops.Update(ctx, id, func(ctx context.Context) error {
		result, err := db.ExecContext(ctx, "UPDATE shops SET stock = stock - 1 WHERE id = ? AND stock > 0", id)
		if err != nil {
			return err // it may have taken effect
		}
		if rows, err := result.RowsAffected(); err == nil && rows == 0 {
			return resicache.RolledBack(errSoldOut)
		}
		return nil
	})
}

func afterImport(ctx context.Context, tx *sql.Tx, shops *resicache.Cache[int64, Shop], ids []int64) error {
	commitErr := tx.Commit() // if this fails, the commit may have landed all the same
	return errors.Join(commitErr, shops.Invalidate(ctx, ids...))
}

type PageKey struct {
	Type string
	Page int
}

func tagged(store *resicache.Store) (*resicache.Cache[PageKey, []Shop], error) {
	pages, err := resicache.New(store, resicache.Options[PageKey, []Shop]{
		Name: "shop_pages",
		Tags: func(key PageKey) []string { return []string{"type:" + key.Type} },
	})
	return pages, err
}

func lagging(rdb redis.UniversalClient) (*resicache.Store, error) {
	store, err := resicache.NewStore(rdb, resicache.StoreOptions{ReplicaLag: 2 * time.Second})
	return store, err
}

func inLoader(ctx context.Context, tenant string, primary, replica *sql.DB) *sql.DB {
	resicache.Tag(ctx, "tenant:"+tenant)
	db := replica
	if resicache.MustReadPrimary(ctx) {
		db = primary
	}
	return db
}

func guarded(allShopIDs func(context.Context) iter.Seq2[int64, error]) resicache.Options[int64, Shop] {
	options := resicache.Options[int64, Shop]{
		Name:        "shop",
		NotFoundTTL: time.Minute,
		Bloom:       &resicache.Bloom[int64]{Keys: allShopIDs, ExpectedKeys: 1_000_000},
	}
	return options
}

func hot() resicache.Options[int64, Shop] {
	options := resicache.Options[int64, Shop]{
		Name:  "shop",
		TTL:   time.Minute,
		Early: resicache.Early{Mode: resicache.EarlyLogical, StaleFor: time.Hour},
	}
	return options
}

func handled() resicache.Handler[int64, Shop] {
	noNegativeIDs := resicache.Handler[int64, Shop]{
		Name:  "no_negative_ids",
		Order: resicache.OrderBloom - 1,
		Handle: func(_ context.Context, r *resicache.Request[int64, Shop]) resicache.Verdict {
			if r.Key() < 0 {
				return r.Refuse(resicache.ErrNotFound)
			}
			return resicache.Continue
		},
	}
	return noNegativeIDs
}
