package rows

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
)

// slowFloor is the shortest command that the slow log keeps.
const slowFloor = 50 * time.Microsecond

const stallMethod = " The longest command is from Redis's slow log, and at least 50 µs; the longest PING is what another client waited, scheduling included."

var (
	longestCommand = speed.Metric{Name: "longest command", Unit: speed.Seconds}
	longestPing    = speed.Metric{Name: "longest PING", Unit: speed.Seconds}
)

// admin is a client of the first primary.
func (s *site) admin() *redis.Client { return s.redis.Primaries()[0].Admin() }

// measureStalls is measure, with the longest that Redis kept others waiting.
func (s *site) measureStalls(plan load.Plan, op func(*load.Caller) error) (sample speed.Sample, ops int, err error) {
	admin := s.admin()
	err = cmp.Or(admin.Do(s.ctx, "CONFIG", "SET", "slowlog-log-slower-than", slowFloor.Microseconds(), "slowlog-max-len", 1<<20).Err(),
		admin.Do(s.ctx, "SLOWLOG", "RESET").Err())
	if err != nil {
		return nil, 0, err
	}
	var ping time.Duration
	var pingErr error
	load.Sampling(func() { sample, ops, err = s.measure(plan, op) }, func() {
		began := time.Now()
		pingErr = cmp.Or(pingErr, admin.Ping(s.ctx).Err())
		ping = max(ping, time.Since(began))
	})
	log, logErr := admin.SlowLogGet(s.ctx, -1).Result()
	if err = cmp.Or(err, pingErr, logErr); err != nil {
		return nil, 0, err
	}
	longest := slowFloor
	for _, entry := range log {
		longest = max(longest, entry.Duration)
	}
	sample[longestCommand], sample[longestPing] = longest.Seconds(), ping.Seconds()
	return sample, ops, nil
}

// entriesOf returns the Redis keys of a cache's entries on the first primary, by their number.
func (s *site) entriesOf(cache string) (map[int]string, error) {
	names, err := s.admin().Keys(s.ctx, "*:"+cache+":[0-9]*").Result()
	entries := make(map[int]string, len(names))
	for _, name := range names {
		var key int
		if _, err := fmt.Sscan(name[strings.LastIndex(name, ":")+1:], &key); err != nil {
			return nil, err
		}
		entries[key] = name
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("the server has no entry of cache %s", cache)
	}
	return entries, err
}

var copyScript = redis.NewScript(`
for key = tonumber(ARGV[3]), tonumber(ARGV[4]) do
  redis.call('SET', ARGV[1] .. string.format('%d', key), ARGV[2], 'PX', 600000)
end
return 1`)

// copier makes entries faster than loading would, as copies of that of key 0.
func (s *site) copier(cache string) (prefix string, fill func(ctx context.Context, first, count int) error, err error) {
	entries, err := s.entriesOf(cache)
	if err != nil {
		return "", nil, err
	}
	prefix = strings.TrimSuffix(entries[0], "0")
	entry, err := s.admin().Get(s.ctx, entries[0]).Result()
	return prefix, func(ctx context.Context, first, count int) (err error) {
		const step = 10_000
		for at := first; at < first+count && err == nil; at += step {
			err = copyScript.Run(ctx, s.admin(), nil, prefix, entry, at, min(at+step, first+count)-1).Err()
		}
		return err
	}, err
}
