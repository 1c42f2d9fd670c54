package shop

import "context"

// Seed gives a new database three types, and shops with the ids 1 to n. It leaves
// one that has types alone. It tells no cache, so call it before any is in use.
func (db *DB) Seed(ctx context.Context, n int) error {
	tx, err := db.primary.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	var seeded bool
	if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM types)`).Scan(&seeded); err != nil || seeded {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO types (name, position) VALUES ('Bakery', 20), ('Books', 30), ('Coffee', 10)`); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `
		WITH RECURSIVE ids(id) AS (SELECT 1 WHERE $1 > 0 UNION ALL SELECT id + 1 FROM ids WHERE id < $1)
		INSERT INTO shops (slug, name, address, type_id)
		SELECT 'shop-' || id, 'Shop ' || id, id || ' Market Street', (SELECT min(id) FROM types) + id % 3 FROM ids`, n); err != nil {
		return err
	}
	return tx.Commit()
}
