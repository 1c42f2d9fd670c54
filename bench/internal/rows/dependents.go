package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/internal/figure"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

const (
	fewDependents, manyDependents = 10, 1_000_000
	sharedTag                     = "tenant:7"
)

func invalidateTagRow() Row {
	sameCost := func(text string, metric speed.Metric, bound float64) speed.Goal {
		return speed.Goal{Text: text, Metric: metric, Bound: bound, Of: variant(having(manyDependents)), Rivals: []string{variant(having(fewDependents))}}
	}
	return newRow("tag-invalidate", "InvalidateTags, by the number of dependents",
		"One caller, and a server for each count. Before each call the tag's first version is put back, untimed, so that every dependent is a hit again. Commands include those that scripts run.",
		invalidatingTags,
		sameCost("the same commands for a million as for 10, within 5%", speed.Commands, 1.05),
		sameCost("the same time for a million as for 10, within 20%", speed.P50, 1.2),
	).with(speed.P50, speed.P99, roundTrips, speed.Commands)
}

func having(dependents int) string { return figure.Grouped(dependents) + " dependents" }

func invalidatingTags(e *env) error {
	counts := []int{fewDependents, manyDependents}
	return e.variants([]string{having(counts[0]), having(counts[1])}, func(i int, name string) error {
		s, err := e.start(server.Standalone)
		if err != nil {
			return err
		}
		d, err := newDependents(s, s.scaled(counts[i]))
		if err != nil {
			return err
		}
		e.enter(name, d.round)
		return nil
	})
}

// dependents are cached values that all have sharedTag.
type dependents struct {
	*site
	cache           contender.Numbered[number]
	count           int
	tagKey, version string // the tag as Redis had it when they were loaded
}

func newDependents(s *site, count int) (d *dependents, err error) {
	s.countRoundTrips()
	values := newTable(1, newNumber)
	o := newOrigin(s, values.read)
	d = &dependents{site: s, count: count, tagKey: "rc:#tag:" + sharedTag}
	d.cache, err = o.openOurs(s.env, contender.Options[int, number]{Cache: resicache.Options[int, number]{
		Tags: func(int) []string { return []string{sharedTag} },
	}})
	if err != nil {
		return nil, err
	}
	if err := values.readAll(s.env, d.cache); err != nil {
		return nil, err
	}
	_, fill, err := s.copier(o.Name)
	if err != nil {
		return nil, err
	}
	d.version, err = s.admin().Get(s.ctx, d.tagKey).Result()
	return d, cmp.Or(err, fill(s.ctx, 0, count), s.expectKeys(count, 8))
}

func (d *dependents) revive(ctx context.Context) error {
	return d.admin().Set(ctx, d.tagKey, d.version, time.Hour).Err()
}

// expect fails unless the last dependent is read with that status.
func (d *dependents) expect(want resicache.Status) error {
	_, outcome, err := d.cache.Cache.Peek(d.ctx, d.count-1)
	if outcome.Status != want {
		return errors.Join(fmt.Errorf("a dependent's status is %v, and should be %v", outcome.Status, want), err)
	}
	return nil
}

func (d *dependents) round() (speed.Sample, error) {
	if err := cmp.Or(d.revive(d.ctx), d.expect(resicache.Hit)); err != nil {
		return nil, err
	}
	var took load.Histogram
	sample, _, err := d.measure(load.Plan{Callers: 1, Untimed: true}, func(c *load.Caller) error {
		if err := d.revive(c.Ctx); err != nil {
			return err
		}
		began := time.Now()
		err := d.cache.Store().InvalidateTags(c.Ctx, sharedTag)
		took.Add(time.Since(began))
		return err
	})
	if err != nil {
		return nil, err
	}
	sample[speed.P50] = took.Quantile(0.5).Seconds()
	sample[speed.P99] = took.Quantile(0.99).Seconds()
	sample[speed.Commands]-- // that of revive
	return sample, d.expect(resicache.Missed)
}
