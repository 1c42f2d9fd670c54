package shop

import (
	"context"
	"errors"
	"slices"

	"github.com/resicache/resicache-go/resicache"
)

// AllTypes is the one key of the list of types. It is cached whole, so its order is never half updated.
const AllTypes = "all"

// Cache is what a read needs of a [resicache.Cache].
type Cache[K comparable, V any] interface {
	Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error)
}

// Service reads through its caches. [NewInstance] makes one on ResiCache, and adds the writes.
type Service struct {
	Origin Origin
	Shops  Cache[int64, Shop]
	Slugs  Cache[string, Shop]
	Pages  Cache[PageKey, Page]
	Types  Cache[string, []Type]
}

func (s Service) shop(ctx context.Context, id int64) (Shop, error) {
	return orNoShop(s.Shops.Get(ctx, id, s.Origin.Shop))
}

func (s Service) shopBySlug(ctx context.Context, slug string) (Shop, error) {
	return orNoShop(s.Slugs.Get(ctx, slug, s.Origin.ShopBySlug))
}

// page looks for the type first, so that made-up ids cost no query, entry or tag.
func (s Service) page(ctx context.Context, key PageKey) (Page, error) {
	types, err := s.types(ctx)
	if err != nil {
		return Page{}, err
	}
	if !slices.ContainsFunc(types, func(t Type) bool { return t.ID == key.TypeID }) {
		return Page{}, errNoType
	}
	return s.Pages.Get(ctx, key, s.Origin.Page)
}

func (s Service) types(ctx context.Context) ([]Type, error) {
	return s.Types.Get(ctx, AllTypes, func(ctx context.Context, _ string) ([]Type, error) { return s.Origin.Types(ctx) })
}

func orNoShop(found Shop, err error) (Shop, error) {
	if errors.Is(err, resicache.ErrNotFound) {
		return found, errNoShop
	}
	return found, err
}
