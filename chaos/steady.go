package chaos

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"
)

// steadyTraffic is reads and writes in which each key has one writer. Unlike a workload it never clears the
// cache, and it knows at once whether a read is stale, so it can measure staleness that an amnesty excuses.
type steadyTraffic struct {
	t *trial

	mu        sync.Mutex
	written   map[string]int // by key, the version of the last write that returned nil
	stale     int
	lastStale time.Time // when the last stale read began
}

func (t *trial) newSteadyTraffic() *steadyTraffic {
	return &steadyTraffic{t: t, written: map[string]int{}}
}

// versionOf orders the values that the origin hands out. An absence comes first.
func versionOf(value string) int {
	version, _ := strconv.Atoi(strings.TrimPrefix(value, "v"))
	return version
}

// noteWritten makes it stale to return anything older than what the keys hold now.
func (s *steadyTraffic) noteWritten(keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.written[key] = versionOf(s.t.origin.current(key))
	}
}

func (s *steadyTraffic) write(in *instance, key string) {
	if in.set(key, s.t.origin.newValue()) == nil {
		s.noteWritten(key)
	}
}

func (s *steadyTraffic) read(in *instance, key string) {
	s.mu.Lock()
	oldest := s.written[key]
	s.mu.Unlock()
	began := time.Now()
	got, ok := in.read(key)
	if !ok || versionOf(got) >= oldest {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale++
	if began.After(s.lastStale) {
		s.lastStale = began
	}
}

// staleReads returns how many reads were stale, and when the last of them began.
func (s *steadyTraffic) staleReads() (count int, last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stale, s.lastStale
}

// startWrites gives each instance keys of its own, which it writes in turn.
func (s *steadyTraffic) startWrites(instances []*instance) (keys []string, stop func()) {
	const keysEach = 6
	keys = numbered(updatedPrefix+"steady-", keysEach*len(instances))
	instances[0].putAll(keys)
	return keys, s.every(20*time.Millisecond, len(instances), func(i, turn int) {
		s.write(instances[i], keys[i*keysEach+turn%keysEach])
	})
}

// startReads has each instance read all keys in turn, with several callers.
func (s *steadyTraffic) startReads(instances []*instance, keys []string) (stop func()) {
	const callersEach = 3
	callers := callersEach * len(instances)
	return s.every(8*time.Millisecond, callers, func(i, turn int) {
		first := i * len(keys) / callers
		s.read(instances[i%len(instances)], keys[(first+turn)%len(keys)])
	})
}

// every runs step again and again in each of n goroutines. stop returns once every step has.
func (s *steadyTraffic) every(interval time.Duration, n int, step func(i, turn int)) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.ctx)
	running := s.t.startMany(n, func(i int) {
		for turn := 0; pause(ctx, interval) == nil; turn++ {
			step(i, turn)
		}
	})
	return func() {
		cancel()
		s.t.await("the steady calls to return", running)
	}
}
