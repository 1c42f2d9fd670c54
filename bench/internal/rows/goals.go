package rows

import (
	"slices"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/internal/speed"
)

var (
	asides    = []string{contender.Aside, contender.AsideTuned, contender.AsideShipped}
	goCaches  = []string{contender.GoCache, contender.GoCacheTuned, contender.GoCacheShipped}
	sameCodec = []string{contender.Aside, contender.AsideTuned, contender.GoCache, contender.GoCacheTuned}
	baseline  = []string{contender.Bare}
	justOurs  = []string{contender.Ours}
	peers     = slices.Concat(asides, goCaches)
	libraries = slices.Concat(justOurs, peers)
	everyone  = slices.Concat(libraries, baseline)

	// lean is for rows that are too long to run with everyone.
	lean = slices.Concat(justOurs, sameCodec)

	usualColumns = []speed.Metric{speed.Throughput, speed.P50, speed.P99, speed.Allocs, speed.AllocBytes, speed.ClientCPU, speed.RedisCPU}
	mixedColumns = []speed.Metric{speed.Throughput, speed.P50, speed.P99, speed.Allocs, speed.ClientCPU, speed.RedisCPU, loadsPerOp, speed.Reads, speed.StaleReads}
)

// within15 is the throughput of an operation that takes 15% longer.
const within15 = 1 / 1.15

func faster(text string, times float64, rivals []string) speed.Goal {
	return speed.Goal{Text: text, Metric: speed.Throughput, Bound: times, Rivals: rivals}
}

// newRow makes a row with the usual columns.
func newRow(id, title, method string, build func(*env) error, goals ...speed.Goal) Row {
	return Row{ID: id, Title: title, Method: method, Columns: usualColumns, Goals: goals, build: build}
}

func (r Row) with(columns ...speed.Metric) Row {
	r.Columns = columns
	return r
}

func (r Row) runOnce() Row {
	r.once = true
	return r
}

func section(name string, rows ...Row) []Row {
	for i := range rows {
		rows[i].Section = name
	}
	return rows
}

func goalRows() []Row {
	noSlower := faster("no slower than the best peer", 1, peers)
	twice := faster("2 times the best peer", 2, peers)
	return section(speed.GoalSection,
		newRow("hit-1", "Redis hit, 1 caller", "",
			standalone(hits[shop]{value: newShop, callers: 1}.build),
			noSlower, faster("within 15% of bare GET and decode", within15, baseline)),
		newRow("hit-64", "Redis hit, 64 callers", "",
			standalone(hits[shop]{value: newShop, callers: 64}.build),
			faster("2 times the best peer with the same codec", 2, sameCodec),
			speed.Goal{Text: "a quarter of the best peer's Redis CPU", Metric: speed.RedisCPU, Bound: 0.25, Rivals: peers}),
		newRow("hit-256", "Redis hit, 256 callers", "",
			standalone(hits[shop]{value: newShop, callers: 256}.build),
			faster("2.5 times the best peer with the same codec", 2.5, sameCodec)),
		newRow("miss-64", "Miss, load and fill, 64 callers",
			"Each read is of a new key, and the origin answers at once. Redis must then hold every key. go-redis/cache and bare go-redis take no lease, and fill without a fence.",
			standalone(misses(64, everyone)), twice),
		newRow("getmany-100", "GetMany of 100",
			"One caller reads 100 cached keys in each operation. The peers have no batch read. The baseline builds no map.",
			standalone(warmBatches(100)), faster("within 15% of bare MGET and decode", within15, baseline)),
		newRow("local-flat", "Local hit, pointer-free type",
			"One caller. The struct has only numbers, strings and a time. Background work such as heartbeats is counted, so under 0.01 allocations a read means none.",
			standalone(hits[shop]{value: newShop, callers: 1, local: true}.build),
			faster("10 times the best peer", 10, peers), speed.Goal{Text: "0 allocations", Metric: speed.Allocs, Bound: 0.01}),
		newRow("local-other", "Local hit, other types",
			"One caller. The struct has two slices and a map, and each read returns a copy of its own.",
			standalone(hits[order]{value: newOrder, callers: 1, local: true}.build), twice),
		newRow("zipf", "95% reads, Zipf, local tier",
			"4 instances with 16 callers each, and Zipf keys with exponent 0.99. One operation in 20 commits a new revision and invalidates it. A read is stale if it returns a revision older than one whose invalidation had returned when the read began. Bare go-redis has no tier.",
			standalone(mixed(everyone)),
			faster("2 times rueidisaside", 2, asides), faster("2 times go-redis/cache", 2, goCaches),
			speed.Goal{Text: "0 stale reads", Metric: speed.StaleReads}).with(mixedColumns...),
		newRow("stampede", "Stampede, 4 x 64 callers",
			"All callers are released at one cold key, whose load sleeps 5 ms. A round is the median of as many stampedes as fit in it. Times run until the last caller returns: from the release, and from the end of the first load.",
			standalone(stampede),
			speed.Goal{Text: "1 load", Metric: mostLoads, Bound: 1},
			speed.Goal{Text: "last caller no later than with rueidisaside", Metric: lastCaller, Bound: 1, Rivals: asides}).with(lastCaller, afterLoad, mostLoads),
		newRow("value-16k", "16 KiB values",
			"64 callers and 1,024 keys, with no two callers on one key. The value is text of random words, which go-redis/cache compresses as shipped.",
			standalone(hits[article]{value: articles(16 << 10), callers: 64, keys: 1024, pattern: inTurn}.build), noSlower),
		newRow("value-1m", "1 MiB values", "As above, with 8 callers and 32 keys.",
			standalone(hits[article]{value: articles(1 << 20), callers: 8, keys: 32, pattern: inTurn}.build), noSlower),
	)
}
