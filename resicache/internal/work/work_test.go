package work

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// eachSeed runs a test in a bubble, which also fails if a goroutine is left.
// All times are whole milliseconds, so that many things happen at the same instant.
func eachSeed(t *testing.T, test func(t *testing.T, upTo func(ms int) time.Duration)) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		synctest.Test(t, func(t *testing.T) {
			test(t, func(ms int) time.Duration { return time.Duration(random.IntN(ms+1)) * time.Millisecond })
		})
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Loaders are cancelled at any time, and make nested reads that overlap or outlast them.
func TestSlotsAreNeitherExceededNorLost(t *testing.T) {
	const slots = 3
	eachSeed(t, func(t *testing.T, upTo func(int) time.Duration) {
		limit := NewLimit(slots, 16)
		shares := []*Share{limit.NewShare(), limit.NewShare()}
		var running atomic.Int32
		query := func(d time.Duration) {
			if running.Add(1) > slots {
				t.Error("more loads run than there are slots")
			}
			time.Sleep(d)
			running.Add(-1)
		}

		var loads sync.WaitGroup
		for i := range 40 {
			begin, patience, takes := upTo(10), upTo(12), upTo(3)
			nestedReads, staysFor := []time.Duration{upTo(2), upTo(2)}, upTo(3)
			loads.Go(func() {
				time.Sleep(begin)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				var callers Deadline
				callers.Include(ctx)
				scope := shares[i%2].NewScope(ctx, &callers, []string{strconv.Itoa(i % 6)}, nil)
				loads.Go(func() {
					time.Sleep(patience)
					cancel()
					scope.Abandon()
				})
				if scope.Start() != nil {
					return
				}
				defer scope.Finish()
				query(takes)
				var reads sync.WaitGroup
				reads.Add(len(nestedReads))
				for _, readTakes := range nestedReads {
					scope.Pause()
					loads.Go(func() {
						defer reads.Done()
						time.Sleep(readTakes)
						scope.Resume()
					})
				}
				if staysFor < 2*time.Millisecond { // it does not wait for its reads
					time.Sleep(staysFor)
					return
				}
				reads.Wait()
				if scope.Err() == nil {
					query(takes)
				}
			})
		}
		loads.Wait()
		if limit.held != 0 || limit.queued != 0 || len(limit.waiting) != 0 {
			t.Fatalf("after the last load, %d slots are held, and %d loads of %d caches wait", limit.held, limit.queued, len(limit.waiting))
		}
		for _, s := range shares {
			want(t, "slots of a cache", s.held, 0)
			want(t, "keys with abandoned loaders", len(s.abandoned.since), 0)
		}
	})
}

func TestEveryAdmittedJobRunsAndNoWorkerOutlivesThePool(t *testing.T) {
	eachSeed(t, func(t *testing.T, upTo func(int) time.Duration) {
		pool := NewPool(nil)
		var admitted, done atomic.Int32
		for range 20 {
			takes := upTo(8)
			time.AfterFunc(upTo(10), func() {
				job := func() {
					time.Sleep(takes)
					done.Add(1)
				}
				if pool.Go(job) {
					admitted.Add(1)
				}
			})
		}
		time.Sleep(upTo(15))
		pool.Close()
		pool.Wait(upTo(5))
		pool.Dismiss()

		time.Sleep(time.Second)
		if left := pool.Wait(0); left != 0 || done.Load() != admitted.Load() {
			t.Fatalf("%d of %d jobs are done, and %d are counted as running", done.Load(), admitted.Load(), left)
		}
	})
}
