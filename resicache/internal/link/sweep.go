package link

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

const (
	sweepPasses = 20
	sweepPage   = 1000
	allSlots    = 16384
)

var migrationTarget = regexp.MustCompile(`->-([0-9a-f]+)\]`)

// topology is what must stay the same for a scan to have seen every key.
type topology struct {
	primaries []*redis.Client
	summary   string // each primary's identity and slots
	migrating bool
	unlisted  bool // the map lacks a primary: one that has slots, or to which keys are moving
}

// Sweep visits every key that matches the pattern and exists throughout.
func (l *Link) Sweep(ctx context.Context, pattern string, visit func(keys []string) error) error {
	before, err := l.survey(ctx)
	for pass, steady := 0, 0; pass < sweepPasses && err == nil; pass++ {
		for _, primary := range before.primaries {
			if err := l.scan(ctx, primary, pattern, visit); err != nil {
				return err
			}
		}
		var after topology
		if after, err = l.survey(ctx); err != nil {
			break
		}
		if steady++; after.summary != before.summary || after.unlisted {
			steady = 0
			Sleep(ctx, Beat/5)
		}
		// A migrating key can slip from a primary not yet scanned to one already
		// done. It moves only once, so a second pass finds it.
		if steady > 1 || steady == 1 && !after.migrating {
			return nil
		}
		before = after
	}
	if err == nil {
		err = fmt.Errorf("%w: the topology kept changing, or some slots had no primary, for %d passes", ErrUnavailable, sweepPasses)
	}
	return err
}

func (l *Link) scan(ctx context.Context, primary *redis.Client, pattern string, visit func([]string) error) error {
	for cursor := uint64(0); ; {
		page, err := bounded(ctx, l, func(ctx context.Context) (*redis.ScanCmd, error) {
			cmd := primary.Scan(ctx, cursor, pattern, sweepPage)
			return cmd, cmd.Err()
		})
		if err != nil {
			return err
		}
		var keys []string
		keys, cursor = page.Val()
		if err := visit(keys); err != nil || cursor == 0 {
			return err
		}
	}
}

func (l *Link) survey(ctx context.Context) (topology, error) {
	return bounded(ctx, l, func(ctx context.Context) (t topology, err error) {
		if l.only != nil {
			t.primaries = []*redis.Client{l.only.rdb}
			t.summary, _, err = l.only.describe(ctx)
			return t, err
		}
		var mu sync.Mutex
		var lines []string
		covered := 0
		err = l.cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			s := l.newShard(node, "")
			line, slots, err := s.describe(ctx)
			mu.Lock()
			defer mu.Unlock()
			t.primaries, lines, covered = append(t.primaries, s.rdb), append(lines, line), covered+slots
			return err
		})
		slices.Sort(lines)
		t.summary = strings.Join(lines, "\n")
		t.migrating, t.unlisted = strings.Contains(t.summary, "["), covered < allSlots
		for _, target := range migrationTarget.FindAllStringSubmatch(t.summary, -1) {
			t.unlisted = t.unlisted || !strings.Contains(t.summary, " node "+target[1])
		}
		return t, err
	})
}

// describe gives a primary's identity and, on Cluster, its own account of its slots.
func (s *shard) describe(ctx context.Context) (account string, slots int, _ error) {
	view, err := s.probe(ctx)
	switch {
	case err != nil:
		return "", 0, err
	case view.replica:
		return "", 0, errReplica
	case s.link.cluster == nil:
		return view.identity, allSlots, nil
	}
	nodes, err := s.rdb.ClusterNodes(ctx).Result()
	if err != nil && !strings.Contains(err.Error(), "cluster support disabled") { // a Cluster client over Sentinel
		return "", 0, err
	}
	for line := range strings.Lines(nodes) {
		// id, address, flags, primary, ping, pong, epoch, link, slots...
		if fields := strings.Fields(line); len(fields) >= 8 && strings.Contains(fields[2], "myself") {
			for _, span := range fields[8:] {
				var first, last int
				if n, _ := fmt.Sscanf(span, "%d-%d", &first, &last); n > 0 { // else it is a migration
					slots += max(last-first, 0) + 1
				}
			}
			return fmt.Sprint(view.identity, " node ", fields[0], " ", fields[6], " ", strings.Join(fields[8:], " ")), slots, nil
		}
	}
	return view.identity, allSlots, nil
}

// bounded runs commands that belong to no lane, within the timeout.
func bounded[T any](ctx context.Context, l *Link, run func(context.Context) (T, error)) (none T, _ error) {
	limit, cancel := context.WithTimeout(l.ctx, l.Timeout)
	defer cancel()
	var result T
	done := make(chan error, 1)
	l.joining.Lock() // Close may be waiting for the goroutines already
	if l.ctx.Err() == nil {
		l.running.Go(func() {
			var err error
			result, err = run(limit)
			done <- unavailable(err)
		})
	}
	l.joining.Unlock()
	select {
	case err := <-done:
		return result, err
	case <-limit.Done():
		return none, ErrTimeout
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
