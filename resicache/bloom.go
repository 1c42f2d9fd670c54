package resicache

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	minFilterBits, maxFilterBits = 1 << 13, 1 << 31
	mergeChunk                   = 128 << 10
	buildTimeout                 = time.Hour
	buildBackoff                 = 5 * time.Second

	replyAbsent, replyLost = "A", "L"
)

func (b *Bloom[K]) size() (bits, hashes uint64) {
	perKey := -math.Log(b.FalsePositiveRate) / (math.Ln2 * math.Ln2)
	bytes := math.Ceil(min(perKey*float64(b.ExpectedKeys), 2*maxFilterBits) / 8)
	return max(uint64(bytes)*8, minFilterBits), uint64(max(math.Round(perKey*math.Ln2), 1))
}

// bloomHashes have 48 bits, which Lua's numbers hold exactly.
func bloomHashes(id string) (h1, h2 uint64) {
	h := xxhash.Sum64String(id)
	return h >> 16, h * 0x9e3779b97f4a7c15 >> 16
}

func (k *keyspace) bloomOp(script *lua.Script, id string) wire.Call {
	h1, h2 := bloomHashes(id)
	return wire.Call{Script: script, Key: k.filter, Args: []string{strconv.FormatUint(h1, 10), strconv.FormatUint(h2, 10)}}
}

// guarded reports whether the filter must have a key if the origin does. It need not
// if adding the key failed, or if the key is too long for some builders of the filter.
func (k *keyspace) guarded(id string) bool { return !k.digested(id) && !k.backlog.owes(id, allSteps) }

// checkBloom rejects the misses that a ready filter does not have. A key that
// someone is loading or writing passes unchecked.
func (c *Cache[K, V]) checkBloom(ctx context.Context, _ *call[K, V], items []*item[K, V]) {
	items = only(items, func(it *item[K, V]) bool {
		return !it.answered && !it.unleased && it.seen == "" && c.space.guarded(it.id)
	})
	patience, cancel := c.halfOf(ctx)
	defer cancel()
	c.space.link.Each(patience, len(items),
		func(i int) wire.Call { return c.space.bloomOp(lua.BloomCheck, items[i].id) },
		func(i int, reply link.Reply) {
			switch it := items[i]; {
			case reply.Err != nil && ctx.Err() != nil:
				it.fail(Missed, ctx.Err())
			case reply.Err != nil && c.space.link.SamePrimary(ctx, c.space.filter, it.id):
				it.bypass(reply.Err)
			case reply.Text == replyAbsent:
				it.fail(Rejected, ErrNotFound)
			case reply.Text == replyLost:
				c.replaceLostFilter()
			}
		})
}
