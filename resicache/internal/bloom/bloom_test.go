package bloom

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

func TestAFilterIsAsLargeAsItsRateNeeds(t *testing.T) {
	// From the textbook's formulas: 9.585 bits for each key and 6.64 hashes, at 1%.
	for keys, want := range map[int]wire.FilterSize{1: {Bits: 8192, Hashes: 7}, 100_000: {Bits: 958_512, Hashes: 7}} {
		if got := SizeFor(keys, 0.01); got != want {
			t.Errorf("%d keys: got %+v, want %+v", keys, got, want)
		}
	}
	if got := SizeFor(math.MaxInt, 0.01); got.Bits <= MaxBits {
		t.Errorf("too many keys got %+v", got)
	}
}

// What a build waits for before its scan.
const youth, markLifetime, lag = 4 * time.Second, 2 * time.Second, time.Second

// errCrashed is what a scan's panic becomes.
var errCrashed = errors.New("the scan has crashed")

func withFilter(t *testing.T, scan func(yield func(string, error) bool), test func(*testing.T, *Filter, *memredis.Server)) {
	synctest.Test(t, func(t *testing.T) {
		server := memredis.New(t)
		server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
		rdb := server.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
		defer rdb.Close()
		l, err := link.New(rdb, link.Config{
			Namespace: "rc", Timeout: time.Second, Fence: true, SwitchTime: youth,
			Breaker: func(error) {}, Failover: func(bool) {}, Caching: func(error) {},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		pool := work.NewPool(func(any, []byte) error { return errCrashed })
		f := &Filter{
			Link: l, Pool: pool, Closing: t.Context(), Space: wire.NewSpace("rc", "c"), Size: SizeFor(1, 0.01),
			TTL: time.Hour, LeaseTTL: 6 * time.Second, MarkLifetime: markLifetime, ReplicaLag: lag,
			IDs:     func(context.Context) iter.Seq2[string, error] { return scan },
			Observe: func(ctx context.Context, build func(context.Context) error) error { return build(ctx) },
		}
		defer f.Pool.Dismiss()
		test(t, f, server)
	})
}

func (f *Filter) rejects(ids ...string) (n int) {
	f.Check(context.Background(), len(ids), func(i int) string { return ids[i] }, func(_ int, absent bool, _ error) {
		if absent {
			n++
		}
	})
	return n
}

func TestABuildWaitsForEveryEarlierWriteAndMergesEveryChunk(t *testing.T) {
	var ids []string
	for i := range 20 {
		ids = append(ids, fmt.Sprint(i))
	}
	scan := func(yield func(string, error) bool) {
		for _, id := range ids {
			yield(id, nil)
		}
	}
	withFilter(t, scan, func(t *testing.T, f *Filter, server *memredis.Server) {
		f.Size = wire.FilterSize{Bits: 8 * 3 * (128 << 10), Hashes: 1}
		var merges atomic.Int64
		server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "evalsha" && cmd.Args()[1] == lua.BloomMerge.SHA {
				merges.Add(1)
			}
			return nil
		})
		began := time.Now()
		err := f.Build(t.Context(), wire.Load)
		const renewals, chunks = 3, 3
		if took := time.Since(began); err != nil || took != youth+markLifetime+lag || merges.Load() != renewals+chunks {
			t.Errorf("got %v after %v and %d merges", err, took, merges.Load())
		}
		if f.rejects(ids...) != 0 || f.rejects("unknown") != 1 {
			t.Errorf("it rejects %d keys of the origin, and %d other", f.rejects(ids...), f.rejects("unknown"))
		}
	})
}

// The filter is nearly full, so that a byte which is lost or misplaced anywhere shows.
func TestABuildStoresEveryBitThatItsKeysSet(t *testing.T) {
	for _, bytes := range []int{mergeChunk - 1, mergeChunk, 2*mergeChunk + 1} {
		size := wire.FilterSize{Bits: uint64(8 * bytes), Hashes: 16}
		want := make([]byte, bytes)
		scan := func(yield func(string, error) bool) {
			for i := range bytes / 2 {
				size.Set(want, strconv.Itoa(i))
				yield(strconv.Itoa(i), nil)
			}
		}
		withFilter(t, scan, func(t *testing.T, f *Filter, server *memredis.Server) {
			f.Size = size
			err := f.Build(t.Context(), wire.Load)
			if stored, _ := server.Get(f.Space.Filter); err != nil || !strings.HasSuffix(stored, string(want)) {
				t.Errorf("with %d bytes: got %v, and other bits than those of the keys", bytes, err)
			}
		})
	}
}

func TestABuildThatFailsAtAnyStepLeavesNoReadyFilter(t *testing.T) {
	for _, script := range []*lua.Script{lua.BloomBegin, lua.BloomMerge, lua.BloomFinish} {
		withFilter(t, func(func(string, error) bool) {}, func(t *testing.T, f *Filter, server *memredis.Server) {
			f.LeaseTTL = time.Hour
			server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "evalsha" && cmd.Args()[1] == script.SHA {
					return memredis.Refusal("BUSY Redis is busy")
				}
				return nil
			})
			if err := f.Build(t.Context(), wire.Load); !errors.Is(err, link.ErrUnavailable) || server.Exists(f.Space.Filter) {
				t.Errorf("without %s: got %v, and a filter: %t", script.Name, err, server.Exists(f.Space.Filter))
			}
		})
	}
}

func TestOnlyABuildThatFailedByItselfDelaysTheNext(t *testing.T) {
	for failure, pause := range map[error]time.Duration{nil: 0, errs.ErrFenced: 0, errors.New("the origin is down"): 5 * time.Second} {
		withFilter(t, nil, func(t *testing.T, f *Filter, _ *memredis.Server) {
			var builds atomic.Int64
			f.Observe = func(context.Context, func(context.Context) error) error {
				builds.Add(1)
				return failure
			}
			startsABuild := func() bool {
				f.rejects("k")
				synctest.Wait()
				return builds.Swap(0) == 1
			}
			first := startsABuild()
			time.Sleep(pause - 1)
			early := startsABuild()
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			if due := startsABuild(); !first || !due || early != (pause == 0) {
				t.Errorf("after %v, a build started at first: %t, early: %t, when due: %t", failure, first, early, due)
			}
			time.Sleep(pause)
			synctest.Wait()
		})
	}
}

func TestOnlyAForcedBuildReplacesAFilter(t *testing.T) {
	origin := "old"
	withFilter(t, func(yield func(string, error) bool) { yield(origin, nil) }, func(t *testing.T, f *Filter, _ *memredis.Server) {
		for _, step := range []struct {
			mode           wire.Mode
			origin, filter string
		}{{wire.Load, "old", "old"}, {wire.Load, "new", "old"}, {wire.Force, "new", "new"}} {
			origin = step.origin
			if err := f.Build(t.Context(), step.mode); err != nil || f.rejects(step.filter) != 0 || f.rejects("old", "new") != 1 {
				t.Errorf("%+v: got %v, and another filter", step, err)
			}
		}
	})
}

func TestABuildCountsItsWaitFromTheReplyToItsBeginning(t *testing.T) {
	const delay = 500 * time.Millisecond
	var scanned time.Time
	withFilter(t, func(func(string, error) bool) { scanned = time.Now() }, func(t *testing.T, f *Filter, server *memredis.Server) {
		if err := f.Build(t.Context(), wire.Load); err != nil { // which outlasts the primary's youth
			t.Fatal(err)
		}
		var landed time.Time
		server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "evalsha" && cmd.Args()[1] == lua.BloomBegin.SHA {
				time.Sleep(delay)
				landed = time.Now()
			}
			return nil
		})
		if err := f.Build(t.Context(), wire.Force); err != nil || scanned.Sub(landed) != markLifetime+lag {
			t.Errorf("got %v, and a scan %v after the filter began", err, scanned.Sub(landed))
		}
	})
}

func TestNoRenewalOutlastsABuildHoweverItEnds(t *testing.T) {
	for _, failure := range []error{nil, errors.New("the origin is down")} {
		withFilter(t, func(yield func(string, error) bool) { yield("k", failure) }, func(t *testing.T, f *Filter, server *memredis.Server) {
			err := f.Build(t.Context(), wire.Load)
			var renewals atomic.Int64
			server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "evalsha" && cmd.Args()[1] == lua.BloomMerge.SHA {
					renewals.Add(1)
				}
				return nil
			})
			time.Sleep(f.LeaseTTL)
			if !errors.Is(err, failure) || renewals.Load() != 0 {
				t.Errorf("got %v and then %d renewals, want %v and none", err, renewals.Load(), failure)
			}
		})
	}
}
