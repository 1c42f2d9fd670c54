package rows

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
)

var (
	peakMemory = speed.Metric{Name: "peak memory", Unit: speed.Bytes}
	keptMemory = speed.Metric{Name: "kept afterwards", Unit: speed.Bytes}
	growth     = speed.Metric{Name: "end / tenth", Unit: speed.Mean}

	checkpoints = []speed.Metric{{Name: "after a tenth", Unit: speed.Bytes}, {Name: "after half", Unit: speed.Bytes}, {Name: "at the end", Unit: speed.Bytes}}
	entrySizes  = []speed.Metric{
		{Name: "struct: string", Unit: speed.Bytes}, {Name: "struct: in all", Unit: speed.Bytes},
		{Name: "integer: string", Unit: speed.Bytes}, {Name: "integer: in all", Unit: speed.Bytes},
	}
)

func memoryRows() []Row {
	return section("Memory",
		newRow("memory-callers", "10,000 concurrent callers",
			"Each makes three reads, the second a miss. The peak is what the heap and the stacks gained, garbage and the callers' own stacks included. What is kept is measured after a collection.",
			standalone(crowd)).with(peakMemory, keptMemory, speed.Throughput),
		newRow("memory-keys", "10 million distinct keys",
			"Each key is read once, in batches of 1,000, with a local tier of 10,000 entries. Nine in ten are Redis hits, which the tier takes in; the tenth is loaded and filled. The figures are the live heap and stacks that the instance added. Run once.",
			standalone(manyKeys), speed.Goal{Text: "at most 1.25 times the memory of the first million", Metric: growth, Bound: 1.25},
		).with(append(checkpoints, growth)...).runOnce(),
		newRow("entry-size", "Bytes of an entry in Redis",
			"The mean length of the stored string, and the mean `MEMORY USAGE`, which adds the key and the allocator's rounding but not the table of expiries.",
			standalone(entries)).with(entrySizes...).runOnce(),
	)
}

func crowd(s *site) error {
	callers, values := s.scaled(10_000), newTable(s.scaled(1000), newShop)
	return s.each([]string{contender.Ours, contender.AsideTuned, contender.GoCacheTuned}, func(name string) error {
		o := newOrigin(s, values.read)
		caches, err := o.open(s.env, name, 1)
		if err != nil {
			return err
		}
		next := len(values)
		s.enter(name, func() (sample speed.Sample, err error) {
			start := load.LiveBytes()
			peak := load.PeakBytes(func() {
				sample, _, err = s.measure(load.Plan{Callers: callers, Turns: 3 * callers, Untimed: true}, func(c *load.Caller) error {
					key := c.Rand.IntN(len(values))
					if c.Turn/callers == 1 {
						key = next + c.Index
					}
					return values.get(c.Ctx, caches[0], key, true)
				})
			})
			if err != nil {
				return nil, err
			}
			next += callers
			sample[peakMemory], sample[keptMemory] = peak-start, max(load.LiveBytes()-start, 0)
			return sample, o.expectLoads(callers)
		})
		return cmp.Or(values.readAll(s.env, caches[0]), o.expectLoads(len(values)))
	})
}

func manyKeys(s *site) error {
	const batch, cached = 1000, 900
	return s.each(justOurs, func(name string) error {
		values := table[number]{0} // copies of one entry can have only one value
		o := newOrigin(s, values.read)
		o.Local = s.scaled(10_000)
		start := load.LiveBytes()
		cache, err := o.openOurs(s.env, contender.Options[int, number]{})
		if err != nil {
			return err
		}
		if err := cmp.Or(values.get(s.ctx, cache, 0, true), o.expectLoads(1)); err != nil {
			return err
		}
		prefix, fill, err := s.copier(o.Name)
		read := func(ctx context.Context, first int) error {
			keys, names := consecutive(make([]int, batch), first, first+batch), make([]string, batch)
			for i, key := range keys {
				names[i] = prefix + strconv.Itoa(key)
			}
			return cmp.Or(fill(ctx, first, cached), values.getMany(ctx, cache, keys), s.admin().Del(ctx, names...).Err())
		}
		s.enter(name, func() (speed.Sample, error) {
			sample, tenth, done := speed.Sample{}, max(s.scaled(10_000_000)/batch/10, 1), 0
			for i, upTo := range []int{tenth, 5 * tenth, 10 * tenth} {
				_, err := load.Plan{Callers: 4, Turns: upTo - done, Untimed: true}.Run(s.ctx, func(c *load.Caller) error { return read(c.Ctx, 1+(done+c.Turn)*batch) })
				if err != nil {
					return nil, err
				}
				sample[checkpoints[i]], done = load.LiveBytes()-start, upTo
			}
			if sample[checkpoints[0]] <= 0 {
				return nil, fmt.Errorf("a full tier added %.0f bytes", sample[checkpoints[0]])
			}
			sample[growth] = sample[checkpoints[2]] / sample[checkpoints[0]]
			return sample, o.expectLoads(done * (batch - cached))
		})
		return err
	})
}

func entries(s *site) error {
	return s.each([]string{contender.Ours, contender.Aside, contender.AsideShipped, contender.GoCache, contender.GoCacheShipped}, func(name string) error {
		s.enter(name, func() (speed.Sample, error) {
			sample := speed.Sample{}
			return sample, cmp.Or(entrySize(s, name, newShop, sample, entrySizes[:2]), entrySize(s, name, newNumber, sample, entrySizes[2:]))
		})
		return nil
	})
}

// entrySize sets the two metrics: the mean length of an entry, and its mean memory.
func entrySize[V value[V]](s *site, name string, build func(int) V, sample speed.Sample, metrics []speed.Metric) error {
	values := newTable(256, build)
	o := newOrigin(s, values.read)
	caches, err := o.open(s.env, name, 1)
	if err != nil {
		return err
	}
	if err := values.readAll(s.env, caches[0]); err != nil {
		return err
	}
	names, err := s.entriesOf(o.Name)
	for _, key := range names {
		length, memory := s.admin().StrLen(s.ctx, key), s.admin().MemoryUsage(s.ctx, key)
		err = cmp.Or(err, length.Err(), memory.Err())
		sample[metrics[0]] += float64(length.Val()) / float64(len(names))
		sample[metrics[1]] += float64(memory.Val()) / float64(len(names))
	}
	return err
}
