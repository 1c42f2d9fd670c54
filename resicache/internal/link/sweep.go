package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	sweepPasses = 20 // in a row that finish no slot
	sweepPage   = 1000
)

var (
	errUnswept = fmt.Errorf("%w: some slots kept moving, or had no primary, for %d passes", ErrUnavailable, sweepPasses)
	errRouted  = fmt.Errorf("%w: the address is a proxy for several servers, and a scan would see only one", ErrUnavailable)
)

// Sweep visits every key that matches a pattern and exists throughout. It keeps
// track by slot, so neither a slot that moves nor a failure costs the others a second visit.
type Sweep struct {
	link    *Link
	pattern string
	done    [allSlots]bool
	left    int
	// A migrating slot whose source has been scanned has the rest of its keys on its target.
	restAt map[int]target
}

// target is the node to which a slot is migrating.
type target struct {
	id   string
	addr address
}

// NewSweep sends nothing before Run.
func (l *Link) NewSweep(pattern string) *Sweep {
	return &Sweep{link: l, pattern: pattern, left: allSlots, restAt: map[int]target{}}
}

// Run returns nil once every slot is done. After a failure, the next Run goes on with the rest.
func (w *Sweep) Run(ctx context.Context, visit func(keys []string) error) error {
	idlePasses := 0
	for idlePasses < sweepPasses {
		before := w.left
		err := w.pass(ctx, visit)
		if err != nil || w.left == 0 {
			return err
		}
		if w.left < before {
			idlePasses = 0
		} else {
			idlePasses++
		}
		if !Sleep(ctx, Beat/5) {
			return ctx.Err()
		}
		w.link.Remap(ctx)
	}
	return errUnswept
}

// pass scans each primary that has slots left to do. One that fails does not keep it from the others.
func (w *Sweep) pass(ctx context.Context, visit func([]string) error) error {
	primaries, failure := w.primaries(ctx)
	for _, s := range primaries {
		err := w.scan(ctx, s, visit)
		if !errors.Is(err, errUnconfirmed) {
			failure = cmp.Or(failure, err)
		}
	}
	if w.left == 0 {
		return nil
	}
	return failure
}

func (w *Sweep) primaries(ctx context.Context) (primaries []*shard, failure error) {
	if w.link.only != nil {
		return []*shard{w.link.only}, nil
	}
	for slot, key := range slotKeys() {
		if w.done[slot] {
			continue
		}
		s, err := w.link.route(ctx, key)
		if to, migrating := w.restAt[slot]; migrating {
			s, err = withTimeout(ctx, w.link, func(ctx context.Context) (*shard, error) {
				return w.link.shardAt(ctx, to.addr.byIP, to.addr.byName)
			})
			if err != nil {
				delete(w.restAt, slot)
			}
		}
		if err != nil {
			failure = cmp.Or(failure, err)
		} else if !slices.Contains(primaries, s) {
			primaries = append(primaries, s)
		}
	}
	return primaries, failure
}

// scan goes through one primary's keys, and settles the slots that it had throughout.
func (w *Sweep) scan(ctx context.Context, s *shard, visit func([]string) error) error {
	view, err := withTimeout(ctx, w.link, s.probe)
	if err != nil && !errors.Is(err, errNoSlots) { // the target of a first migration has no record to check
		return err
	}
	if view != nil && view.routed {
		return errRouted
	}
	var held *holding
	var cursor uint64
	for {
		page, err := withTimeout(ctx, w.link, func(ctx context.Context) (page, error) {
			return s.scanPage(ctx, view, w.pattern, cursor)
		})
		if err != nil {
			return err
		}
		held = held.narrow(page.before).narrow(page.after)
		wanted := slices.DeleteFunc(page.keys, func(key string) bool { return w.done[slotOf(key)] })
		if err := visit(wanted); err != nil {
			return err
		}
		cursor = page.next
		if cursor == 0 {
			w.settle(held)
			return nil
		}
	}
}

func (w *Sweep) settle(held *holding) {
	for slot := range allSlots {
		to, migrating := w.restAt[slot]
		isTarget := migrating && to.id == held.node
		has := held.slots[slot]
		switch {
		case w.done[slot]:
		case has == owns|keeps, has == keeps && isTarget:
			w.done[slot] = true
			w.left--
		case has == owns:
			w.restAt[slot] = held.targets[slot]
		case isTarget:
			delete(w.restAt, slot)
		}
	}
}

type page struct {
	keys []string
	next uint64
	// CLUSTER NODES on both sides of it, since a pipeline is not atomic; "" from a server that has every key.
	before, after string
}

func (s *shard) scanPage(ctx context.Context, view *View, pattern string, cursor uint64) (page, error) {
	scan := redis.NewScanCmd(ctx, nil, "scan", cursor, "match", pattern, "count", sweepPage)
	before := redis.NewStringCmd(ctx, "cluster", "nodes")
	after := redis.NewStringCmd(ctx, "cluster", "nodes")
	cmds := []redis.Cmder{scan}
	if s.link.cluster != nil {
		cmds = []redis.Cmder{before, scan, after}
	}
	// A cursor means nothing to another server.
	if view == nil || view.embedded || view.witness == nil {
		s.send(ctx, cmds...)
	} else {
		err := s.sendChecked(ctx, view, cmds)
		if err != nil && scan.Err() == nil {
			return page{}, err
		}
	}
	err := cmp.Or(before.Err(), after.Err())
	if err != nil && !withoutCluster(err) {
		return page{}, err
	}
	keys, next, err := scan.Result()
	return page{keys, next, before.Val(), after.Val()}, err
}

// Remap loads a Cluster's map of slots again, and waits for it. If that fails, the old one stays.
func (l *Link) Remap(ctx context.Context) {
	if l.cluster != nil {
		_, _ = withTimeout(ctx, l, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, l.cluster.ForEachMaster(ctx, func(context.Context, *redis.Client) error { return nil })
		})
	}
}
