package rows

import (
	"context"
	"errors"
	"strconv"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

// The ways to tag a cache.
const (
	untagged     = "untagged"
	oneKeyTag    = "1 tag from the key"
	threeKeyTags = "3 tags from the key"
	loaderTag    = "1 tag from the loader"
)

func tagRows() []Row {
	columns := []speed.Metric{speed.Throughput, speed.P50, speed.P99, roundTrips, speed.Allocs, speed.ClientCPU, speed.RedisCPU}
	oneTrip := speed.Goal{Text: "one round trip, and under 0.1 of background work, with " + threeKeyTags, Metric: roundTrips, Bound: 1.1, Of: variant(threeKeyTags)}
	return section("Tags",
		newRow("tag-hit-1", "Tagged Redis hit, 1 caller",
			"The first tag is shared by 100 keys, the second by 10, and the third is the key's own. Their texts are built in each call. Rounds are as long as in the goals table.",
			standalone(taggedHits(1, false)), keepsThroughput(oneKeyTag), keepsThroughput(threeKeyTags), oneTrip).with(columns...),
		newRow("tag-hit-64", "Tagged Redis hit, 64 callers", "As above.",
			standalone(taggedHits(64, false)), keepsThroughput(oneKeyTag), keepsThroughput(threeKeyTags)).with(columns...),
		newRow("tag-local", "Tagged local hit", "As above, with one caller and rounds of the usual length.",
			standalone(taggedHits(1, true))).with(speed.Throughput, speed.P50, speed.P99, speed.Allocs, speed.ClientCPU),
		newRow("tag-getmany", "Tagged GetMany of 100", "As for the local hit. No two keys of a call share a tag. Batches that are sent side by side count as a round trip each.",
			standalone(taggedBatches)).with(columns...),
		invalidateTagRow(),
	)
}

func keepsThroughput(tagging string) speed.Goal {
	goal := faster("70% of an untagged hit's throughput with "+tagging, 0.7, []string{variant(untagged)})
	goal.Of = variant(tagging)
	return goal
}

func categoryOf(key int) string { return "category:" + strconv.Itoa(key%100) }

var tagsOfKey = map[string]func(int) []string{
	oneKeyTag: func(key int) []string { return []string{categoryOf(key)} },
	threeKeyTags: func(key int) []string {
		return []string{categoryOf(key), "tenant:" + strconv.Itoa(key%1000), "shop:" + strconv.Itoa(key)}
	},
	loaderTag: func(int) []string { return nil },
}

// eachTagging calls enter with a cache for each way to tag, which has every key.
func eachTagging(s *site, values table[shop], local int, enter func(name string, o *origin[shop], cache contender.Numbered[shop])) error {
	s.countRoundTrips()
	taggings := []string{untagged, oneKeyTag, threeKeyTags, loaderTag}
	return s.variants(taggings, func(i int, name string) error {
		o := newOrigin(s, values.read)
		o.Local = local
		if taggings[i] == loaderTag {
			read := o.Load
			o.Load = func(ctx context.Context, key int) (shop, error) {
				resicache.Tag(ctx, categoryOf(key))
				return read(ctx, key)
			}
		}
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{Cache: resicache.Options[int, shop]{Tags: tagsOfKey[taggings[i]]}})
		if err != nil {
			return err
		}
		enter(name, o, cache)
		return readUntilCached(s.env, o, cache, values)
	})
}

// readUntilCached takes several passes, since a value is not cached if its loader names a new tag.
func readUntilCached[V value[V]](e *env, o *origin[V], cache contender.Cache[V], values table[V]) error {
	const passes = 10
	for range passes {
		if err := values.readAll(e, cache); err != nil {
			return err
		}
		if o.loads.Swap(0) == 0 {
			return nil
		}
	}
	return errors.New("some keys are never cached")
}

func taggedHits(callers int, local bool) func(*site) error {
	return func(s *site) error {
		values := newTable(s.scaled(usualKeys), newShop)
		copies := 0
		if local {
			copies = 2 * len(values)
		} else {
			s.Round *= 2 // goals rest on these
		}
		return eachTagging(s, values, copies, func(name string, o *origin[shop], cache contender.Numbered[shop]) {
			hits[shop]{callers: callers, local: local}.enterWarm(s, name, o, cache, values, uniform(len(values)))
		})
	}
}

func taggedBatches(s *site) error {
	values := newTable(s.scaled(usualKeys), newShop)
	return eachTagging(s, values, 0, func(name string, o *origin[shop], cache contender.Numbered[shop]) {
		enterBatches(s, name, o, cache, values, 100)
	})
}
