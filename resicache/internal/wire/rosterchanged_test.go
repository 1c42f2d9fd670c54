package wire

import (
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestAnAnnouncementOfAnySizeCoversEachOfItsKeys(t *testing.T) {
	spaces := []*Space{NewSpace("rc", "a"), NewSpace("rc", "b"), NewSpace("rc", "c")}
	sizes := []int{1, 2, maxAnnouncedKeys / 2, maxAnnouncedKeys, maxAnnouncedKeys + 1}
	rapid.Check(t, func(t *rapid.T) {
		var keys []Key
		for _, space := range rapid.SliceOfN(rapid.SampledFrom(spaces), 1, 4).Draw(t, "caches") {
			if rapid.Bool().Draw(t, "whole") {
				keys = append(keys, Key{Space: space})
				continue
			}
			for i := range rapid.SampledFrom(sizes).Draw(t, "keys") {
				keys = append(keys, space.Key(strconv.Itoa(i)))
			}
		}
		announced := map[[2]Hash]bool{}
		for cache, key := range NewChanged(keys).All() {
			announced[[2]Hash{cache, key}] = true
		}
		for _, key := range keys {
			cache := HashOf(key.Space.Name)
			if !announced[[2]Hash{cache, WholeCache}] && (key.Whole() || !announced[[2]Hash{cache, HashOf(key.ID)}]) {
				t.Fatalf("%q of the cache %s is not announced", key.ID, key.Space.Name)
			}
		}
	})
}
