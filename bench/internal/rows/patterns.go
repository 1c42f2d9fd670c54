package rows

import (
	"math"

	"github.com/resicache/resicache-go/bench/internal/load"
)

// pattern makes the function that picks a caller's next key.
type pattern func(keys int) func(*load.Caller) int

func uniform(keys int) func(*load.Caller) int {
	return func(c *load.Caller) int { return c.Rand.IntN(keys) }
}

// inTurn keeps callers off each other's keys, so that sharing a read hides no work.
func inTurn(keys int) func(*load.Caller) int {
	return func(c *load.Caller) int { return c.Turn % keys }
}

// zipf has YCSB's exponent of 0.99, which rand.Zipf cannot give. Key 0 is the hottest.
func zipf(keys int) func(*load.Caller) int {
	const slots = 1 << 18
	sums, sum := make([]float64, keys), 0.0
	for key := range sums {
		sum += math.Pow(float64(key+1), -0.99)
		sums[key] = sum
	}
	picks := make([]int32, 0, slots)
	for key, below := range sums {
		for float64(len(picks)) < below/sum*slots {
			picks = append(picks, int32(key))
		}
	}
	return func(c *load.Caller) int { return int(picks[c.Rand.IntN(slots)]) }
}

// consecutive fills keys with first and those after it, wrapping at limit.
func consecutive(keys []int, first, limit int) []int {
	for i := range keys {
		keys[i] = (first + i) % limit
	}
	return keys
}
