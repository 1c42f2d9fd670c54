package shop

import (
	"context"
	"errors"
	"net/http"

	"github.com/resicache/resicache-go/resicache"
)

// The list of types is cached whole, under one key, so its order is never half updated.
const allTypes = "all"

var errNoShop = refuse(http.StatusNotFound, "no such shop")

// Cache is what the service needs of a [resicache.Cache].
type Cache[K comparable, V any] interface {
	Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error)
	Update(ctx context.Context, key K, write func(context.Context) error) error
}

// Service reads through its caches and writes inside their Update.
// [NewInstance] makes one on ResiCache.
type Service struct {
	Origin Origin
	Shops  Cache[int64, Shop]
	Types  Cache[string, []Type]
}

func (s Service) shop(ctx context.Context, id int64) (Shop, error) {
	found, err := s.Shops.Get(ctx, id, s.Origin.Shop)
	if errors.Is(err, resicache.ErrNotFound) {
		return found, errNoShop
	}
	return found, err
}

// createShop takes the id first, because Update must know the key: its absence
// may be cached, and the Bloom guard has to learn it before the row exists.
func (s Service) createShop(ctx context.Context, fields ShopFields) (Shop, error) {
	id, err := s.Origin.ReserveShopID(ctx)
	if err != nil {
		return Shop{}, err
	}
	return update(ctx, s.Shops, id, func(ctx context.Context) (Shop, error) { return s.Origin.InsertShop(ctx, id, fields) })
}

func (s Service) updateShop(ctx context.Context, id int64, fields ShopFields) (Shop, error) {
	return update(ctx, s.Shops, id, func(ctx context.Context) (Shop, error) { return s.Origin.UpdateShop(ctx, id, fields) })
}

func (s Service) types(ctx context.Context) ([]Type, error) {
	return s.Types.Get(ctx, allTypes, func(ctx context.Context, _ string) ([]Type, error) { return s.Origin.Types(ctx) })
}

func (s Service) createType(ctx context.Context, fields TypeFields) (Type, error) {
	return update(ctx, s.Types, allTypes, func(ctx context.Context) (Type, error) { return s.Origin.InsertType(ctx, fields) })
}

func (s Service) updateType(ctx context.Context, id int64, fields TypeFields) (Type, error) {
	return update(ctx, s.Types, allTypes, func(ctx context.Context) (Type, error) { return s.Origin.UpdateType(ctx, id, fields) })
}

// update runs a whole transaction, from begin to commit, inside Update.
func update[K comparable, V, Row any](ctx context.Context, cache Cache[K, V], key K, commit func(context.Context) (Row, error)) (Row, error) {
	var row Row
	var refused error
	err := cache.Update(ctx, key, func(ctx context.Context) (err error) {
		row, err = commit(ctx)
		// A refusal is known to have rolled back. Update takes any error for a
		// commit in doubt, and would keep the key out of the cache for MarkTTL.
		if _, ok := errors.AsType[*refusal](err); ok {
			refused, err = err, nil
		}
		return err
	})
	if refused != nil {
		return row, refused
	}
	return row, err
}
