package rows

import (
	"cmp"
	"fmt"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/figure"
	"github.com/resicache/resicache-go/internal/speed"
)

var keyRate = speed.Metric{Name: "keys/s", Unit: speed.Rate}

func valueRows() []Row {
	return section("Other values, keys and batches",
		newRow("hit-nested", "Redis hit, slices and a map", "64 callers.",
			standalone(hits[order]{value: newOrder, callers: 64}.build)),
		newRow("hit-text-keys", "Redis hit, an integer under a long string key", "64 callers, and Zipf keys of about 90 bytes.",
			standalone(hits[number]{value: newNumber, callers: 64, pattern: zipf, textKey: pathKey}.build)),
		newRow("hit-hot", "Redis hit, one hot key",
			"64 callers. go-redis/cache lets a caller share a read that was sent before its call began; ours does not, since that read may predate an invalidation.",
			standalone(hits[shop]{value: newShop, callers: 64, keys: 1}.build)),
		newRow("local-64", "Local hit, 64 callers", "Zipf keys.",
			standalone(hits[shop]{value: newShop, callers: 64, pattern: zipf, local: true}.build)),
		newRow("getmany-sizes", "GetMany, cold and warm", "One caller. A cold call loads and fills all its keys."+stallMethod,
			standalone(batchSizes)).with(speed.P50, keyRate, speed.Allocs, speed.RedisCPU, longestCommand, longestPing),
	)
}

func pathKey(key int) string {
	return fmt.Sprintf("/tenants/%08x-7f3a-4c1e-9b2d-5e8f6a0c4d17/catalogue/items/%d?locale=en-GB&page=1", uint32(key)*2654435761, key)
}

func batchSizes(s *site) error {
	values := newTable(s.scaled(usualKeys), newShop)
	for _, size := range []int{10, s.scaled(1000), s.scaled(100_000)} {
		texts := []string{figure.Grouped(size) + " keys, cold", figure.Grouped(size) + " keys, warm"}
		err := s.variants(texts, func(i int, name string) error {
			o := newOrigin(s, values.read)
			cache, err := o.openOurs(s.env, contender.Options[int, shop]{})
			if err != nil {
				return err
			}
			keys, first, fresh := make([]int, size), 0, size*(1-i) // fresh keys in each call
			read := func(c *load.Caller) error {
				first += fresh
				return values.getMany(c.Ctx, cache, consecutive(keys, first, first+size))
			}
			s.enter(name, func() (speed.Sample, error) {
				sample, ops, err := s.measureStalls(load.Plan{Callers: 1}, read)
				if err != nil {
					return nil, err
				}
				sample[keyRate] = sample[speed.Throughput] * float64(size)
				return sample, o.expectLoads(ops * fresh)
			})
			if fresh > 0 {
				return nil
			}
			return cmp.Or(read(&load.Caller{Ctx: s.ctx}), o.expectLoads(size))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
