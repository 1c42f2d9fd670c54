package shop

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"

	_ "modernc.org/sqlite" // the driver, in pure Go

	"github.com/resicache/resicache-go/resicache"
)

//go:embed schema.sql
var schema string

// DB is the [Origin] in a SQLite file.
type DB struct{ pool *sql.DB }

// OpenDB opens or creates a database.
func OpenDB(ctx context.Context, path string) (*DB, error) {
	const settings = "?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_pragma=foreign_keys(on)"
	pool, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+settings)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(8)
	pool.SetMaxIdleConns(8)
	if _, err := pool.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), pool.Close())
	}
	return &DB{pool}, nil
}

// Close closes the database.
func (db *DB) Close() error { return db.pool.Close() }

// Ping checks that the database answers.
func (db *DB) Ping(ctx context.Context) error { return db.pool.PingContext(ctx) }

// transact has committed or rolled back when it returns, as Update requires of
// its write. A transaction left open would commit after the mark is gone, and a
// reader in between would cache the old row.
func transact[T any](ctx context.Context, db *DB, work func(*sql.Tx) (T, error)) (T, error) {
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return *new(T), err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	result, err := work(tx)
	if err != nil {
		return result, err
	}
	return result, tx.Commit()
}

// Seed gives an empty database three types, and shops with the ids 1 to n.
// It tells no cache, so call it before any is in use.
func (db *DB) Seed(ctx context.Context, n int) error {
	_, err := transact(ctx, db, func(tx *sql.Tx) (sql.Result, error) {
		return tx.ExecContext(ctx, `
			INSERT INTO types VALUES (1, 'Bakery', 20), (2, 'Books', 30), (3, 'Coffee', 10);
			WITH RECURSIVE ids(id) AS (SELECT 1 WHERE ?1 > 0 UNION ALL SELECT id + 1 FROM ids WHERE id < ?1)
			INSERT INTO shops (id, name, address, type_id) SELECT id, 'Shop ' || id, id || ' Market Street', 1 + id % 3 FROM ids;
			UPDATE shop_ids SET last = (SELECT count(*) FROM shops)`, n)
	})
	return err
}

// Shop reads a shop. It is the cache's loader, so it reads outside any
// transaction, whose snapshot could be old.
func (db *DB) Shop(ctx context.Context, id int64) (Shop, error) {
	s := Shop{ID: id}
	err := db.pool.QueryRowContext(ctx, `SELECT version, name, address, type_id FROM shops WHERE id = ?`, id).
		Scan(&s.Version, &s.Name, &s.Address, &s.TypeID)
	if errors.Is(err, sql.ErrNoRows) {
		return Shop{}, resicache.ErrNotFound
	}
	return s, err
}

// ShopIDs lists every shop's id, for the Bloom guard.
func (db *DB) ShopIDs(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		rows, err := db.pool.QueryContext(ctx, `SELECT id FROM shops`)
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

// ReserveShopID returns an id that no shop has had.
func (db *DB) ReserveShopID(ctx context.Context) (int64, error) {
	return transact(ctx, db, func(tx *sql.Tx) (id int64, err error) {
		err = tx.QueryRowContext(ctx, `UPDATE shop_ids SET last = last + 1 RETURNING last`).Scan(&id)
		return id, err
	})
}

// InsertShop adds a shop under a reserved id.
func (db *DB) InsertShop(ctx context.Context, id int64, fields ShopFields) (Shop, error) {
	return db.writeShop(ctx, `INSERT INTO shops (name, address, type_id, id) VALUES (?, ?, ?, ?) RETURNING version`, id, fields)
}

// UpdateShop replaces a shop's fields.
func (db *DB) UpdateShop(ctx context.Context, id int64, fields ShopFields) (Shop, error) {
	return db.writeShop(ctx, `UPDATE shops SET name = ?, address = ?, type_id = ?, version = version + 1 WHERE id = ? RETURNING version`, id, fields)
}

func (db *DB) writeShop(ctx context.Context, statement string, id int64, fields ShopFields) (Shop, error) {
	return transact(ctx, db, func(tx *sql.Tx) (Shop, error) {
		s := Shop{ID: id, ShopFields: fields}
		err := tx.QueryRowContext(ctx, `SELECT id FROM types WHERE id = ?`, s.TypeID).Scan(&s.TypeID)
		if err != nil {
			return s, ifNoRow(err, refuse(http.StatusUnprocessableEntity, "type_id %d is no shop type", s.TypeID))
		}
		err = tx.QueryRowContext(ctx, statement, s.Name, s.Address, s.TypeID, id).Scan(&s.Version)
		return s, ifNoRow(err, errNoShop)
	})
}

// Types reads the ordered list of types.
func (db *DB) Types(ctx context.Context) ([]Type, error) {
	rows, err := db.pool.QueryContext(ctx, `SELECT id, name, position FROM types ORDER BY position, id`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	types := []Type{}
	for rows.Next() {
		var t Type
		if err := rows.Scan(&t.ID, &t.Name, &t.Position); err != nil {
			return nil, err
		}
		types = append(types, t)
	}
	return types, rows.Err()
}

// InsertType adds a type, up to [MaxTypes].
func (db *DB) InsertType(ctx context.Context, fields TypeFields) (Type, error) {
	return db.writeType(ctx, `INSERT INTO types (name, position) SELECT ?, ? WHERE (SELECT count(*) FROM types) < ? RETURNING id`,
		MaxTypes, fields, refuse(http.StatusConflict, "there are %d shop types already", MaxTypes))
}

// UpdateType replaces a type's fields.
func (db *DB) UpdateType(ctx context.Context, id int64, fields TypeFields) (Type, error) {
	return db.writeType(ctx, `UPDATE types SET name = ?, position = ? WHERE id = ? RETURNING id`,
		id, fields, refuse(http.StatusNotFound, "no such shop type"))
}

func (db *DB) writeType(ctx context.Context, statement string, where int64, fields TypeFields, noRow error) (Type, error) {
	return transact(ctx, db, func(tx *sql.Tx) (Type, error) {
		t := Type{TypeFields: fields}
		err := tx.QueryRowContext(ctx, statement, t.Name, t.Position, where).Scan(&t.ID)
		return t, ifNoRow(err, noRow)
	})
}

func ifNoRow(err, instead error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return instead
	}
	return err
}
