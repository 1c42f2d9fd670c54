package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/examples/shop"
)

// plain is cache-aside as it is usually written: GET, load, SET; and commit, DEL.
// It carries on without Redis.
type plain[K comparable, V any] struct {
	rdb    *redis.Client
	prefix string
	ttl    time.Duration
	jitter float64
}

func (p plain[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (value V, err error) {
	id := p.prefix + fmt.Sprint(key)
	if cached, err := p.rdb.Get(ctx, id).Bytes(); err == nil && json.Unmarshal(cached, &value) == nil {
		return value, nil
	}
	if value, err = load(ctx, key); err != nil {
		return value, err
	}
	encoded, err := json.Marshal(value)
	if err == nil {
		p.rdb.Set(ctx, id, encoded, p.ttl-time.Duration(rand.Float64()*p.jitter*float64(p.ttl)))
	}
	return value, err
}

func (p plain[K, V]) del(ctx context.Context, key K) { p.rdb.Del(ctx, p.prefix+fmt.Sprint(key)) }

// sweep deletes every key, which takes a scan of all of Redis.
func (p plain[K, V]) sweep(ctx context.Context) {
	for key := range p.rdb.Scan(ctx, 0, p.prefix+"*", 1000).Iterator().Vals(ctx) {
		p.rdb.Del(ctx, key)
	}
}

// plainShop is the shop's reads, and the one write that the stories make, on plain cache-aside.
type plainShop struct {
	origin shop.Origin
	shops  plain[int64, shop.Shop]
	slugs  plain[string, shop.Shop]
	pages  plain[shop.PageKey, shop.Page]
	types  plain[string, []shop.Type]
	// sweeps has an update delete every page. Otherwise pages are left to expire.
	sweeps bool
}

func (p plainShop) routes() http.Handler {
	mux := shop.Service{Origin: p.origin, Shops: p.shops, Slugs: p.slugs, Pages: p.pages, Types: p.types}.Routes()
	mux.HandleFunc("PUT /shops/{id}", func(w http.ResponseWriter, r *http.Request) {
		var fields shop.ShopFields
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil || json.NewDecoder(r.Body).Decode(&fields) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		updated, err := p.update(r.Context(), id, fields)
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(updated) // fails only if the visitor has gone
	})
	return mux
}

func (p plainShop) update(ctx context.Context, id int64, fields shop.ShopFields) (updated shop.Shop, err error) {
	tx, err := p.origin.Begin(ctx)
	if err != nil {
		return updated, err
	}
	defer tx.Rollback()
	old, err := tx.LockShop(ctx, id)
	if err != nil {
		return updated, err
	}
	if updated, err = tx.UpdateShop(ctx, id, fields); err != nil {
		return updated, err
	}
	if err := tx.Commit(ctx); err != nil {
		return updated, err
	}
	p.shops.del(ctx, id)
	p.slugs.del(ctx, old.Slug) // absences are not cached, so the new slug has no entry
	if p.sweeps {
		p.pages.sweep(ctx)
	}
	return updated, nil
}
