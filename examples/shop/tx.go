package shop

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/resicache/resicache-go/resicache"
)

// Tx is a transaction on the primary. It knows no cache.
type Tx struct{ tx *sql.Tx }

// Begin starts a transaction.
func (db *DB) Begin(ctx context.Context) (Tx, error) {
	tx, err := db.primary.BeginTx(ctx, nil)
	return Tx{tx}, err
}

// Rollback does nothing after a commit.
func (t Tx) Rollback() { _ = t.tx.Rollback() }

// Commit is what [resicache.Store.Commit] runs. A shop's type is checked only
// now, and a commit refused for that surely changed nothing: RolledBack lets its
// keys be cached again at once. After any other error, such as a lost
// connection, the commit may yet land, and they stay uncached for MarkTTL.
func (t Tx) Commit(context.Context) error {
	err := t.tx.Commit()
	if foreignKey.violatedBy(err) {
		return resicache.RolledBack(refuse(http.StatusUnprocessableEntity, "type_id is no shop type"))
	}
	return err
}

// InsertShop adds a shop.
func (t Tx) InsertShop(ctx context.Context, f ShopFields) (Shop, error) {
	return t.writeShop(ctx, `INSERT INTO shops (slug, name, address, type_id) VALUES ($1, $2, $3, $4)`,
		f.Slug, f.Name, f.Address, f.TypeID)
}

// LockShop returns a shop, which nobody else can change until the transaction
// ends. It is SELECT FOR UPDATE, which SQLite lacks.
func (t Tx) LockShop(ctx context.Context, id int64) (Shop, error) {
	return t.writeShop(ctx, `UPDATE shops SET version = version WHERE id = $1`, id)
}

// UpdateShop replaces a shop's fields.
func (t Tx) UpdateShop(ctx context.Context, id int64, f ShopFields) (Shop, error) {
	return t.writeShop(ctx, `UPDATE shops SET slug = $1, name = $2, address = $3, type_id = $4, version = version + 1 WHERE id = $5`,
		f.Slug, f.Name, f.Address, f.TypeID, id)
}

func (t Tx) writeShop(ctx context.Context, statement string, args ...any) (Shop, error) {
	written, err := scanShop(t.tx.QueryRowContext(ctx, statement+` RETURNING `+shopColumns, args...))
	if unique.violatedBy(err) {
		return Shop{}, refuse(http.StatusConflict, "another shop has this slug")
	}
	return written, ifNoRow(err, errNoShop)
}

// InsertType adds a type, up to [MaxTypes].
func (t Tx) InsertType(ctx context.Context, f TypeFields) (Type, error) {
	// Inserts take turns on the first type's lock, or two could count the same free place.
	if _, err := t.tx.ExecContext(ctx, `UPDATE types SET name = name WHERE id = (SELECT min(id) FROM types)`); err != nil {
		return Type{}, err
	}
	written, err := t.writeType(ctx, `INSERT INTO types (name, position) SELECT $1, $2 WHERE (SELECT count(*) FROM types) < $3`,
		f.Name, f.Position, MaxTypes)
	return written, ifNoRow(err, refuse(http.StatusConflict, "there are %d shop types already", MaxTypes))
}

// UpdateType replaces a type's fields.
func (t Tx) UpdateType(ctx context.Context, id int64, f TypeFields) (Type, error) {
	written, err := t.writeType(ctx, `UPDATE types SET name = $1, position = $2 WHERE id = $3`, f.Name, f.Position, id)
	return written, ifNoRow(err, errNoType)
}

func (t Tx) writeType(ctx context.Context, statement string, args ...any) (Type, error) {
	return scanType(t.tx.QueryRowContext(ctx, statement+` RETURNING id, name, position`, args...))
}

func ifNoRow(err, instead error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return instead
	}
	return err
}

// constraint is a kind of constraint, by each database's code for its violation.
type constraint struct {
	sqlite   int
	postgres string
}

var (
	unique     = constraint{sqlite3.SQLITE_CONSTRAINT_UNIQUE, "23505"}
	foreignKey = constraint{sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY, "23503"}
)

// postgresError is pgx's error, which a program on SQLite need not link.
type postgresError interface {
	error
	SQLState() string
}

func (c constraint) violatedBy(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() == c.sqlite
	}
	failure, ok := errors.AsType[postgresError](err)
	return ok && failure.SQLState() == c.postgres
}
