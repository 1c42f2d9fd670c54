package resicache_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/resicache/resicache-go/resicache"
)

// While write runs, no instance caches the key.
func ExampleCache_Update() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))
	row := "Ada"
	load := func(context.Context, int) (string, error) { return row, nil }
	fmt.Println(names.Get(ctx, 1, load))

	err := names.Update(ctx, 1, func(context.Context) error {
		row = "Grace"
		return nil
	})
	switch {
	case errors.Is(err, resicache.ErrNotRun):
		fmt.Println("nothing was written: it is safe to retry")
	case errors.Is(err, resicache.ErrWriteFailed):
		fmt.Println("write returned an error, which err wraps")
	case errors.Is(err, resicache.ErrNotInvalidated):
		fmt.Println("committed: do not repeat it")
	}
	fmt.Println(names.Get(ctx, 1, load))
	// Output:
	// Ada <nil>
	// Grace <nil>
}

// The whole transaction, from begin to commit, goes inside write. Update inside
// a transaction would return before the commit, and a reader could cache the old row.
func ExampleCache_Update_transaction() {
	var (
		db    *sql.DB                       // your database
		names *resicache.Cache[int, string] // and its cache
	)
	ctx, id, name := context.Background(), 1, "Grace"

	err := names.Update(ctx, id, func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // does nothing after a commit
		if _, err := tx.ExecContext(ctx, `UPDATE users SET name = $1 WHERE id = $2`, name, id); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO renames (id, name) VALUES ($1, $2)`, id, name); err != nil {
			return err
		}
		return tx.Commit()
	})
	fmt.Println(err)
}

// Invalidate comes after the commit. It also fences out a load that read the old row before it.
func ExampleCache_Invalidate() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))
	row := "Ada"

	name, outcome, err := names.Fetch(ctx, 1, func(context.Context, int) (string, error) {
		old := row
		// While this slow load is on its way back, someone else commits and invalidates.
		row = "Grace"
		return old, names.Invalidate(ctx, 1)
	})
	fmt.Println(name, err, "fenced:", outcome.Fenced)
	fmt.Println(names.Get(ctx, 1, func(context.Context, int) (string, error) { return row, nil }))
	// Output:
	// Ada <nil> fenced: true
	// Grace <nil>
}

// Refresh pre-warms a key, or replaces its value with no miss in between.
func ExampleCache_Refresh() {
	ctx, store, stop := exampleStore()
	defer stop()
	names := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "name"}))

	fmt.Println(names.Refresh(ctx, 1, exampleLoad))
	fmt.Println(names.Get(ctx, 1, exampleLoad))
	// Output:
	// loading 1
	// name 1 <nil>
	// name 1 <nil>
}

// Set suits a value that never changes. For any other, Refresh is safer.
func ExampleCache_Set() {
	ctx, store, stop := exampleStore()
	defer stop()
	receipts := exampleMust(resicache.New(store, resicache.Options[int, string]{Name: "receipt"}))

	_, _, err := receipts.Peek(ctx, 1)
	fmt.Println(err)
	exampleCheck(receipts.Set(ctx, 1, "2 coffees"))
	receipt, outcome, err := receipts.Peek(ctx, 1)
	fmt.Println(receipt, outcome.Status, err)
	// Output:
	// resicache: not cached
	// 2 coffees hit <nil>
}
