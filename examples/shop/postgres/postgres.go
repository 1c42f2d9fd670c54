// Package postgres puts the shop on PostgreSQL, with an optional replica, and
// follows the writes that other programs make there.
//
// It keeps to the schema resicache_shop, which it creates. All instances on one
// database must share one Redis and one namespace, as they share its outbox.
package postgres

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/resicache/resicache-go/examples/shop"
)

const maxConnections = 16 // to each server

//go:embed schema.sql
var schema string

// DB is the shop's origin. Run [DB.Follow] beside each instance that uses it.
type DB struct {
	*shop.DB
	primary *sql.DB
}

// Open connects to a primary and, unless replicaURL is empty, to a streaming replica of it.
func Open(ctx context.Context, primaryURL, replicaURL string) (*DB, error) {
	primary, err := newPool(primaryURL)
	if err != nil {
		return nil, fmt.Errorf("the primary: %w", err)
	}
	var replica *sql.DB
	if replicaURL != "" {
		if replica, err = newPool(replicaURL); err != nil {
			return nil, errors.Join(fmt.Errorf("the replica: %w", err), primary.Close())
		}
	}
	db := &DB{shop.NewDB(primary, replica), primary}
	if err := db.createSchema(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("the primary: %w", err), db.Close())
	}
	return db, nil
}

func newPool(url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errors.New("its URL is not one of PostgreSQL") // the cause may quote a password
	}
	config.RuntimeParams["search_path"] = "resicache_shop"
	config.RuntimeParams["resicache_shop.uses_commit"] = "on" // see schema.sql
	pool := stdlib.OpenDB(*config)
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	return pool, nil
}

// createSchema leaves an existing schema alone: to replace a trigger it would
// wait for every open write, and hold up all later ones.
func (db *DB) createSchema(ctx context.Context) error {
	tx, err := db.primary.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	// Instances that start together take turns.
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('resicache_shop'))`); err != nil {
		return err
	}
	var exists bool
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'resicache_shop')`).Scan(&exists)
	if err != nil || exists {
		return err
	}
	if _, err := tx.ExecContext(ctx, schema); err != nil {
		return err
	}
	return tx.Commit()
}
