package bloom

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

type answer struct{ absent, failed bool }

// answers wants one answer for each id, in order.
func (f *Filter) answers(ctx context.Context, t *testing.T, ids []string) (all []answer) {
	f.Check(ctx, len(ids), func(i int) string { return ids[i] }, func(i int, absent bool, err error) {
		expect.Same(t, "the index of an answer", i, len(all))
		all = append(all, answer{absent, err != nil})
	})
	expect.Same(t, "the number of answers", len(all), len(ids))
	return all
}

// withKeys has a ready filter of the ids that end in "there", so sparse that it rejects all others.
// They are more than the link sends at a time, and some come twice.
func withKeys(t *testing.T, test func(t *testing.T, w *watched, ids []string)) {
	withWatched(t, func(t *testing.T, w *watched) {
		w.LeaseTTL = time.Hour
		w.Size = wire.FilterSize{Bits: 1 << 15, Hashes: 6}
		var ids []string
		for i := range 1030 {
			id := strconv.Itoa(i % 1001)
			if i%5 == 1 {
				id += " is there"
				w.ids = append(w.ids, id)
			}
			ids = append(ids, id)
		}
		expect.Is(t, "the build", w.Build(t.Context(), wire.Load), nil)
		test(t, w, ids)
	})
}

func TestACheckOfAnySizeRejectsOnlyTheIDsThatTheFilterLacks(t *testing.T) {
	withKeys(t, func(t *testing.T, w *watched, ids []string) {
		w.Size = SizeFor(1, 0.5) // the filter may be that of an instance with other options
		for _, n := range []int{0, 1, 2, 3, len(ids)} {
			for i, got := range w.answers(t.Context(), t, ids[:n]) {
				expect.Same(t, fmt.Sprintf("%q of %d", ids[i], n), got, answer{absent: !strings.HasSuffix(ids[i], "there")})
			}
		}
	})
}

func TestAnIDThatGetsNoReplyIsNeverRejected(t *testing.T) {
	const patience = 100 * time.Millisecond
	for name, fail := range map[string]func() error{
		"fails": func() error { return io.ErrUnexpectedEOF },
		"hangs": func() error { time.Sleep(2 * patience); return io.ErrUnexpectedEOF },
	} {
		withKeys(t, func(t *testing.T, w *watched, ids []string) {
			w.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "evalsha" && cmd.Args()[2] == len(ids)-1024 { // the last window
					return fail()
				}
				return nil
			})
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			began := time.Now()
			got := w.answers(ctx, t, ids)
			expect.Same(t, "the answers of a window that "+name, got[1024:], slices.Repeat([]answer{{failed: true}}, len(ids)-1024))
			expect.Same(t, "the first answers", got[:2], []answer{{absent: true}, {}})
			expect.Same(t, "whether the check outlasts its context", time.Since(began) > patience, false)
			time.Sleep(2 * patience)
		})
	}
}

func TestNoRejectionOutlastsAChangeOfTheFilter(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*interrupted)
		builds int64
	}{
		"the key is added":  {(*interrupted).create, 0},
		"it is evicted":     {func(b *interrupted) { b.server.Del(b.Space.Filter) }, 1},
		"it is overwritten": {func(b *interrupted) { _ = b.server.Set(b.Space.Filter, "junk") }, 1},
		"a build begins":    {func(b *interrupted) { b.run(b.Space.BeginFilter(wire.NewToken(), wire.Force, time.Hour, b.Size)) }, 0},
		"a failover": {func(b *interrupted) {
			b.server.SetInfo("role:master master_replid:primary3 second_repl_offset:42")
		}, 1},
	} {
		withWatched(t, func(t *testing.T, w *watched) {
			w.LeaseTTL = time.Hour
			expect.Is(t, "the build", w.Build(t.Context(), wire.Load), nil)
			var builds atomic.Int64
			w.Observe = func(context.Context, func(context.Context) error) error {
				builds.Add(1)
				<-w.Closing.Done()
				return nil
			}
			expect.Same(t, "rejections at first", w.rejects("new")+w.rejects("new", "new"), 3)
			c.change(&interrupted{Filter: w.Filter, server: w.server})
			expect.Same(t, "rejections after "+name, w.rejects("new")+w.rejects("new", "new"), 0)
			synctest.Wait()
			expect.Same(t, "builds after "+name, builds.Load(), c.builds)
		})
	}
}

// A check that was under way when the key was added may reject it, but one that begins later may not.
func TestACheckNeverSharesTheReplyOfAnEarlierOne(t *testing.T) {
	withWatched(t, func(t *testing.T, w *watched) {
		w.LeaseTTL = time.Hour
		expect.Is(t, "the build", w.Build(t.Context(), wire.Load), nil)
		expect.Same(t, "rejections at first", w.rejects("new"), 1)
		w.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "info" { // which follows the script, and so holds up its reply
				time.Sleep(roundTrip)
			}
			return nil
		})
		earlier := make(chan int)
		go func() { earlier <- w.rejects("new") }()
		synctest.Wait()
		(&interrupted{Filter: w.Filter, server: w.server}).create()
		expect.Same(t, "rejections by the later check", w.rejects("new"), 0)
		expect.Same(t, "rejections by the earlier", <-earlier, 1)
	})
}

func TestAFilterHasExactlyTheBitsOfItsIDsWhateverTheyAre(t *testing.T) {
	long := strings.Repeat("k", 2*wire.MaxLiteralBytes)
	odd := []string{"b", "", "a", "a", "A", " a ", "\x00\xff", long[:wire.MaxLiteralBytes], long[:wire.MaxLiteralBytes+1], long, "last"}
	for i := range 100 { // so that every chunk has some
		odd = append(odd, strconv.Itoa(i))
	}
	for _, c := range []struct {
		ids  []string
		size wire.FilterSize
	}{{nil, SizeFor(1, 0.01)}, {odd[:1], SizeFor(1, 0.5)}, {odd, SizeFor(1, 1e-9)}, {odd, wire.FilterSize{Bits: 8 * (4*mergeChunk + 4096), Hashes: 30}}} {
		withWatched(t, func(t *testing.T, w *watched) {
			w.LeaseTTL, w.Size, w.ids = time.Hour, c.size, c.ids
			want := make([]byte, c.size.Bits/8)
			for _, id := range c.ids {
				c.size.Set(want, id)
			}
			err := w.Build(t.Context(), wire.Force)
			if stored, _ := w.server.Get(w.Space.Filter); err != nil || !strings.HasSuffix(stored, string(want)) {
				t.Errorf("%d ids in %+v: got %v, and other bits than theirs", len(c.ids), c.size, err)
			}
			expect.Same(t, "rejections", w.rejects(c.ids[:min(len(c.ids), 11)]...), 0)
		})
	}
}

// The limit on a key's text does not count its prefix.
func TestAFilterHasTheKeysOfEveryLength(t *testing.T) {
	withWatched(t, func(t *testing.T, w *watched) {
		w.LeaseTTL, w.Size, w.ids = time.Hour, wire.FilterSize{Bits: 1 << 17, Hashes: 2}, nil
		want := make([]byte, w.Size.Bits/8)
		for length := range wire.MaxLiteralBytes + 1 {
			id := w.Space.Key(strings.Repeat("k", length)).ID
			w.ids = append(w.ids, id)
			w.Size.Set(want, id)
		}
		expect.Is(t, "the build", w.Build(t.Context(), wire.Load), nil)
		stored, _ := w.server.Get(w.Space.Filter) // a missing one fails below
		expect.Same(t, "it has just their bits", strings.HasSuffix(stored, string(want)), true)
		expect.Same(t, "rejections of the longest", w.rejects(w.ids[len(w.ids)-10:]...), 0)
	})
}

func TestAScanGoesOnFarPastTheExpectedKeys(t *testing.T) {
	scan := func(yield func(string, error) bool) {
		for range 1 << 20 {
			if !yield("k", nil) {
				return
			}
		}
		yield("last", nil)
	}
	withFilter(t, scan, func(t *testing.T, f *Filter, _ *memredis.Server) {
		f.Size.Hashes = 1
		expect.Is(t, "the build", f.Build(t.Context(), wire.Load), nil)
		expect.Same(t, "keys and others rejected", []int{f.rejects("k", "last"), f.rejects("unknown")}, []int{0, 1})
	})
}

func TestEverySizeFitsTheStoredFormat(t *testing.T) {
	for _, rate := range []float64{1e-9, 1e-4, 0.01, 0.3, 0.5} {
		for keys := 1; keys < 40_000_000; keys = 3*keys + 1 {
			size := SizeFor(keys, rate)
			if size.Bits%8 != 0 || size.Bits < minBits || size.Bits < uint64(keys) || size.Hashes < 1 || size.Hashes > 99 {
				t.Errorf("%d keys at %v get %+v", keys, rate, size)
			}
		}
	}
}
