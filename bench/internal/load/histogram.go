package load

import (
	"math"
	"math/bits"
	"time"
)

const fineBits = 6 // 64 buckets in each power of two

// Histogram counts durations to within 1%, without allocating.
type Histogram struct {
	counts [36 << fineBits]uint32
	total  int
}

// Add counts a duration. Those over half an hour count as that.
func (h *Histogram) Add(d time.Duration) {
	ns := uint64(min(max(d, 0), 30*time.Minute))
	shift := max(bits.Len64(ns)-fineBits-1, 0)
	h.counts[shift<<fineBits+int(ns>>shift)]++
	h.total++
}

func (h *Histogram) merge(other *Histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.total += other.total
}

// Quantile returns the duration that a share q of those counted do not exceed, or 0 if none were.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := int(math.Ceil(q * float64(h.total)))
	for i, n := range h.counts {
		if rank -= int(n); rank <= 0 {
			shift := max(i>>fineBits-1, 0)
			return time.Duration((i-shift<<fineBits)<<shift + 1<<shift/2)
		}
	}
	return 0
}
