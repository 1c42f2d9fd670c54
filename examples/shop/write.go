package shop

import (
	"context"
	"fmt"

	"github.com/resicache/resicache-go/resicache"
)

// typeTag is on every page of a type's list. One shop that joins or leaves shifts them all.
func typeTag(typeID int64) string { return fmt.Sprint("type:", typeID) }

// AddShop adds to changes all that shows a shop: its row, its slug and its type's list.
// Call it with the shop as it was, and as it is now.
func (in *Instance) AddShop(changes *resicache.Changes, s Shop) {
	changes.Add(in.Shops, s.ID)
	changes.Add(in.Slugs, s.Slug)
	changes.AddTags(typeTag(s.TypeID))
}

// transact runs work in a transaction, and commits it with what work changed
// marked in every cache. If work fails, Redis has heard nothing.
func (in *Instance) transact[T any](ctx context.Context, work func(Tx, *resicache.Changes) (T, error)) (result T, err error) {
	tx, err := in.origin.Begin(ctx)
	if err != nil {
		return result, err
	}
	defer tx.Rollback()
	var changes resicache.Changes
	if result, err = work(tx, &changes); err != nil {
		return result, err
	}
	return result, in.Store.Commit(ctx, &changes, tx.Commit)
}

func (in *Instance) createShop(ctx context.Context, fields ShopFields) (Shop, error) {
	return in.transact(ctx, func(tx Tx, changes *resicache.Changes) (Shop, error) {
		created, err := tx.InsertShop(ctx, fields)
		if err != nil {
			return Shop{}, err
		}
		in.AddShop(changes, created) // its absence may be cached, and the Bloom guard must learn its id
		return created, nil
	})
}

func (in *Instance) updateShop(ctx context.Context, id int64, fields ShopFields) (Shop, error) {
	return in.transact(ctx, func(tx Tx, changes *resicache.Changes) (Shop, error) {
		// Without the lock, another write could give the shop a slug or a type that this one never sees.
		old, err := tx.LockShop(ctx, id)
		if err != nil {
			return Shop{}, err
		}
		in.AddShop(changes, old)
		updated, err := tx.UpdateShop(ctx, id, fields)
		if err != nil {
			return Shop{}, err
		}
		in.AddShop(changes, updated)
		return updated, nil
	})
}

func (in *Instance) createType(ctx context.Context, fields TypeFields) (Type, error) {
	return in.transact(ctx, func(tx Tx, changes *resicache.Changes) (Type, error) {
		changes.Add(in.Types, AllTypes)
		return tx.InsertType(ctx, fields)
	})
}

func (in *Instance) updateType(ctx context.Context, id int64, fields TypeFields) (Type, error) {
	return in.transact(ctx, func(tx Tx, changes *resicache.Changes) (Type, error) {
		changes.Add(in.Types, AllTypes)
		return tx.UpdateType(ctx, id, fields)
	})
}
