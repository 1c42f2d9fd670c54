package bloom

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A build takes nothing from another: not its wait, its scan or its bits.

func TestABuildAfterOneThatFailedWaitsAndScansForItself(t *testing.T) {
	for _, how := range starters {
		for _, failing := range []string{"merge at 0", "finish"} {
			for _, evicted := range []bool{false, true} {
				withWatched(t, func(t *testing.T, w *watched) {
					what := fmt.Sprintf("a build %+v after one that failed at %q, evicted: %t", how, failing, evicted)
					w.LeaseTTL = time.Hour
					var once sync.Once
					w.disturb = func(step string, _ redis.Cmder) (err error) {
						switch {
						case step != failing:
						case evicted:
							once.Do(func() { w.server.Del(w.Space.Filter) })
						default:
							once.Do(func() { err = memredis.Refusal("OOM command not allowed") })
						}
						return err
					}
					expect.Same(t, "the first has failed", <-w.start(t.Context(), how) != nil, true)
					time.Sleep(2 * buildBackoff)
					w.take()

					w.ids = append(w.ids, "new")
					want := w.schedule(youth)
					expect.Is(t, what, <-w.start(t.Context(), how), nil)
					steps, _ := w.take()
					expect.Same(t, "the steps of "+what, steps, want)
					expect.Same(t, "keys rejected after "+what, w.rejects(w.ids...), 0)
				})
			}
		}
	}
}

func TestCachesThatBuildAtOnceEachGetJustTheirOwnBits(t *testing.T) {
	withFilter(t, nil, func(t *testing.T, shared *Filter, server *memredis.Server) {
		var builds sync.WaitGroup
		for i, name := range []string{"a", "b", "c"} {
			space := wire.NewSpace("rc", name)
			ids := []string{space.Key("first").ID, space.Key("second").ID}
			f := &Filter{
				Link: shared.Link, Pool: shared.Pool, Closing: shared.Closing, Space: space,
				Size: wire.FilterSize{Bits: minBits << (i / 2), Hashes: 3}, TTL: time.Hour, LeaseTTL: time.Hour,
				IDs: func(context.Context) iter.Seq2[string, error] { return slowly(ids) },
			}
			builds.Go(func() {
				want := make([]byte, f.Size.Bits/8)
				for _, id := range ids {
					f.Size.Set(want, id)
				}
				expect.Is(t, "the build of "+name, f.Build(t.Context(), wire.Load), nil)
				stored, _ := server.Get(space.Filter) // a missing one fails below
				expect.Same(t, name+" has just its own bits", strings.HasSuffix(stored, string(want)), true)
			})
			time.Sleep(time.Second)
		}
		builds.Wait()
	})
}

// slowly takes so long for each id that scans overlap.
func slowly(ids []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, id := range ids {
			time.Sleep(time.Minute)
			if !yield(id, nil) {
				return
			}
		}
	}
}
