package speed

import (
	"math"
	"strconv"
	"strings"

	"github.com/resicache/resicache-go/internal/figure"
)

// Unit says how a metric is printed, and which way is better.
type Unit string

// The units.
const (
	Rate    Unit = "rate"
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
	Share   Unit = "share"
	Success Unit = "success" // a share that should be high
	Mean    Unit = "mean"    // a count for each operation
	Total   Unit = "total"   // a count that is summed over the rounds
	Most    Unit = "most"    // a count of which the worst round matters
)

// MoreIsBetter reports which way a goal bounds a figure.
func (u Unit) MoreIsBetter() bool { return u == Rate || u == Success }

// Metric is one column of figures.
type Metric struct {
	Name string `json:"name"`
	Unit Unit   `json:"unit"`
}

// The metrics that many rows share.
var (
	Throughput = Metric{"ops/s", Rate}
	P50        = Metric{"p50", Seconds}
	P99        = Metric{"p99", Seconds}
	P999       = Metric{"p99.9", Seconds}
	Allocs     = Metric{"allocs/op", Mean}
	AllocBytes = Metric{"bytes/op", Bytes}
	ClientCPU  = Metric{"client CPU/op", Seconds}
	RedisCPU   = Metric{"Redis CPU/op", Seconds}
	Lookups    = Metric{"Redis lookups/op", Mean}
	Commands   = Metric{"Redis commands/op", Mean}
	RedisLoad  = Metric{"Redis CPU, of one core", Share}
	Reads      = Metric{"reads", Total}
	StaleReads = Metric{"stale reads", Total}
)

// Sample is what one round measured.
type Sample map[Metric]float64

// Format prints a figure to three significant digits, and a count in full.
func (u Unit) Format(v float64) string {
	switch u {
	case Rate:
		return scaled(v, 1000, "", "k", "M")
	case Seconds:
		return scaled(v*1e9, 1000, " ns", " µs", " ms", " s")
	case Bytes:
		return scaled(v, 1024, " B", " KiB", " MiB", " GiB")
	case Share, Success:
		return digits(v*100) + "%"
	case Total, Most:
		return figure.Grouped(int(math.Round(v)))
	}
	return digits(v)
}

func scaled(v, step float64, suffixes ...string) string {
	for len(suffixes) > 1 && math.Abs(v) >= step-0.5 {
		v, suffixes = v/step, suffixes[1:]
	}
	return digits(v) + suffixes[0]
}

func digits(v float64) string {
	if math.Abs(v) < 0.0005 {
		return "0"
	}
	decimals := min(max(2-int(math.Floor(math.Log10(math.Abs(v)))), 0), 3)
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}
