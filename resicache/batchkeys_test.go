package resicache_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache"
)

// Each batch has any three of these keys: two spellings of a row, two of an absence, and two bad keys.
func TestBatchLoadsEachRowOnceAndAnswersEachKeyThatAskedForIt(t *testing.T) {
	inBubble(t, func(w *world) {
		pool := []any{"row", "ROW", "absent", "ABSENT", "overlong", []string{"not comparable"}}
		c := newCache(w.store(storeOptions{NoLocalTiers: true}), resicache.Options[any, string]{
			Key: func(key any) string {
				if key == "overlong" {
					return overlongKey
				}
				return strings.ToLower(key.(string))
			},
		})
		w.plantMark(id("row")) // so that every batch loads, and needs no script
		w.plantMark(id("absent"))
		for mix := range len(pool) * len(pool) * len(pool) {
			asked := []any{pool[mix%len(pool)], pool[mix/len(pool)%len(pool)], pool[mix/len(pool)/len(pool)]}
			var loaded []any
			before := c.Stats()
			found, err := c.GetMany(w.ctx, asked, func(_ context.Context, keys []any) (map[any]string, error) {
				loaded = append(loaded, keys...)
				rows := map[any]string{}
				for _, key := range keys {
					if strings.EqualFold(key.(string), "row") {
						rows[key] = "v"
					}
				}
				return rows, nil
			})
			wantFound, wantLoaded, wantErr := batchOf(asked)
			equal(w, found, wantFound)
			equal(w, loaded, wantLoaded)
			is(w, err, wantErr)
			equal(w, c.Stats().Loaded-before.Loaded, uint64(len(wantLoaded))) // another spelling is no read of its own
		}
	})
}

// batchOf is the reference. Of two spellings, the loader gets the first.
func batchOf(asked []any) (found map[any]string, loaded []any, err error) {
	found = map[any]string{}
	for _, key := range asked {
		text, isText := key.(string)
		switch {
		case !isText:
			err = resicache.ErrInvalid
		case text == "overlong":
			err = cmp.Or(err, resicache.ErrTooLarge)
		case !slices.ContainsFunc(loaded, func(earlier any) bool { return strings.EqualFold(earlier.(string), text) }):
			loaded = append(loaded, key)
		}
		if strings.EqualFold(text, "row") {
			found[key] = "v"
		}
	}
	return found, loaded, err
}
