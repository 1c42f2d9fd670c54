package rows

import (
	"cmp"
	"context"
	"errors"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

const (
	updateOne   = "Update of one key"
	commitThree = "Commit over three caches"

	saysRolledBack = "with RolledBack"
)

var hitShare = speed.Metric{Name: "hits", Unit: speed.Success}

func transactionRows() []Row {
	return section("Transactions",
		newRow("commit", "Commit over three caches",
			"One caller changes a cached key of each cache, which must then be loaded again. The commit does nothing. No instance has a local tier.",
			standalone(commits),
			speed.Goal{Text: "the round trips of one cache, within 5%", Metric: roundTrips, Bound: 1.05, Of: variant(commitThree), Rivals: []string{variant(updateOne)}},
		).with(speed.P50, speed.P99, roundTrips, speed.Allocs, speed.ClientCPU, speed.RedisCPU),
		newRow("rollback", "A hot key after a rollback",
			"An `Update` of a cached key fails, and one caller then reads that key for a round. After a plain error the commit may yet land, so the key stays marked for `MarkTTL`.",
			standalone(rollbacks), speed.Goal{Text: "1 load " + saysRolledBack, Metric: mostLoads, Bound: 1, Of: variant(saysRolledBack)},
		).with(hitShare, speed.Reads, mostLoads),
	)
}

func doNothing(context.Context) error { return nil }

func commits(s *site) error {
	s.countRoundTrips()
	values := newTable(s.scaled(1000), newShop)
	return s.variants([]string{updateOne, commitThree}, func(_ int, name string) error {
		o := newOrigin(s, values.read)
		first, err := o.openOurs(s.env, contender.Options[int, shop]{})
		if err != nil {
			return err
		}
		caches := []contender.Numbered[shop]{first}
		write := func(c *load.Caller) error { return first.Cache.Update(c.Ctx, c.Turn, doNothing) }
		if name == variant(commitThree) {
			for _, suffix := range []string{"b", "c"} {
				cache, err := first.Beside(contender.Config[shop]{Name: o.Name + suffix, Load: o.Load})
				if err != nil {
					return err
				}
				caches = append(caches, cache)
			}
			write = func(c *load.Caller) error { return commitKey(c.Ctx, caches, c.Turn) }
		}
		refill := func() (err error) {
			for _, cache := range caches {
				err = cmp.Or(err, values.readAll(s.env, cache), o.expectLoads(len(values)))
			}
			return err
		}
		s.enter(name, func() (speed.Sample, error) {
			sample, _, err := s.measure(load.Plan{Callers: 1, Turns: len(values)}, write)
			return sample, cmp.Or(err, refill())
		})
		return refill()
	})
}

func commitKey(ctx context.Context, caches []contender.Numbered[shop], key int) error {
	var changes resicache.Changes
	for _, cache := range caches {
		changes.Add(cache.Cache, key)
	}
	return caches[0].Store().Commit(ctx, &changes, doNothing)
}

func rollbacks(s *site) error {
	values := newTable(1, newShop)
	conflict := errors.New("a conflict")
	failures := []error{resicache.RolledBack(conflict), conflict}
	return s.variants([]string{saysRolledBack, "with a plain error"}, func(i int, name string) error {
		o := newOrigin(s, values.read)
		cache, err := o.openOurs(s.env, contender.Options[int, shop]{})
		key := 0
		s.enter(name, func() (speed.Sample, error) {
			key++ // the last may still be marked
			read := func(c *load.Caller) error { return values.get(c.Ctx, cache, key, true) }
			if err := cmp.Or(read(&load.Caller{Ctx: s.ctx}), o.expectLoads(1)); err != nil {
				return nil, err
			}
			err := cache.Cache.Update(s.ctx, key, func(context.Context) error { return failures[i] })
			if !errors.Is(err, conflict) {
				return nil, errors.Join(errors.New("the write's error was not returned"), err)
			}
			_, ops, err := s.measure(load.Plan{Callers: 1}, read)
			reads, loads := float64(ops), float64(o.loads.Swap(0))
			return speed.Sample{hitShare: 1 - loads/reads, speed.Reads: reads, mostLoads: loads}, err
		})
		return err
	})
}
