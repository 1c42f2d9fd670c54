package postgres

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/resicache"
)

const (
	batchRows    = 500
	batchTimeout = 5 * time.Minute // after a TRUNCATE, a batch scans Redis
	pollEvery    = 100 * time.Millisecond
	retryAfter   = time.Second
)

// Follow invalidates what other programs write, until ctx ends or the function
// that it returns is called, which waits for it. Once a write's rows have left
// the outbox, no instance serves what it replaced.
//
// Any number of instances can follow at once. They lock no rows, so one that
// hangs holds up no other. Two may take the same row, which costs a miss.
func (db *DB) Follow(ctx context.Context, in *shop.Instance) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		db.follow(ctx, in)
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func (db *DB) follow(ctx context.Context, in *shop.Instance) {
	for ctx.Err() == nil {
		switch rows, err := db.drainBatch(ctx, in); {
		case err != nil && ctx.Err() == nil:
			slog.WarnContext(ctx, "shop: the outbox will be tried again", "error", err)
			sleep(ctx, retryAfter)
		case rows < batchRows:
			sleep(ctx, pollEvery)
		}
	}
}

// drainBatch deletes rows only after their invalidation has succeeded. The
// store retries a failed one too, but forgets it if the process ends.
func (db *DB) drainBatch(ctx context.Context, in *shop.Instance) (rows int, err error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	b, err := db.readBatch(ctx, in)
	if err != nil || len(b.ids) == 0 {
		return 0, err
	}
	if err := in.Store.Invalidate(ctx, &b.changes); err != nil {
		return 0, err
	}
	if b.truncated {
		if err := errors.Join(in.Shops.Clear(ctx), in.Slugs.Clear(ctx), in.Pages.Clear(ctx)); err != nil {
			return 0, err
		}
	}
	// By id, and never "up to" one: a row with a lower id may have committed since the read.
	_, err = db.primary.ExecContext(ctx, `DELETE FROM outbox WHERE id = ANY($1)`, b.ids)
	return len(b.ids), err
}

// batch is some rows of the outbox, and what they ask for.
type batch struct {
	ids       []int64
	changes   resicache.Changes
	truncated bool
}

func (db *DB) readBatch(ctx context.Context, in *shop.Instance) (*batch, error) {
	rows, err := db.primary.QueryContext(ctx, `SELECT id, changed, shop_id, slug, type_id FROM outbox ORDER BY id LIMIT $1`, batchRows)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var b batch
	for rows.Next() {
		var id int64
		var changed string
		var s shop.Shop
		if err := rows.Scan(&id, &changed, &s.ID, &s.Slug, &s.TypeID); err != nil {
			return nil, err
		}
		b.ids = append(b.ids, id)
		switch changed {
		case "shop":
			in.AddShop(&b.changes, s)
		case "all shops":
			b.truncated = true
		case "types":
			b.changes.Add(in.Types, shop.AllTypes)
		}
	}
	return &b, rows.Err()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
