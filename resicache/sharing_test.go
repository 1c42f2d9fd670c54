package resicache_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

type (
	listOptions = resicache.Options[string, []int]
	listRequest = resicache.Request[string, []int]
)

// A follower needs a copy of a value that has mutable parts, which it gets in another way than a string.
func TestFollowersGetCopiesOfOneLoadWhateverKeepsItOutOfRedis(t *testing.T) {
	expect.Long(t)
	handling := func(order int, handle func(*listRequest) resicache.Verdict) listOptions {
		return listOptions{Handlers: []resicache.Handler[string, []int]{{
			Order:  order,
			Handle: func(_ context.Context, r *listRequest) resicache.Verdict { return handle(r) },
		}}}
	}
	cases := map[string]listOptions{"nothing": {}, "its size": {MaxValueBytes: 2}}
	for _, order := range []int{resicache.OrderSingleFlight + 1, resicache.OrderLoad + 1, resicache.OrderStore - 1} {
		cases[fmt.Sprint("Skip at ", order)] = handling(order, func(*listRequest) resicache.Verdict { return resicache.Skip })
		cases[fmt.Sprint("no TTL at ", order)] = handling(order, func(r *listRequest) resicache.Verdict {
			r.ShortenTTL(0)
			return resicache.Continue
		})
	}
	cases["Terminate after the load"] = handling(resicache.OrderLoad+1, func(*listRequest) resicache.Verdict { return resicache.Terminate })

	t.Parallel()
	for name, o := range cases {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := newCache(w.store(storeOptions{}), o)
				var loads atomic.Int64
				load := func(context.Context, string) ([]int, error) {
					loads.Add(1)
					time.Sleep(10 * time.Millisecond)
					return []int{1, 2, 3}, nil
				}
				var answers []<-chan []int
				for range 4 {
					answers = append(answers, async(func() []int {
						list, _ := c.Get(w.ctx, "k", load) // a failure gives no list
						return list
					}))
					synctest.Wait()
				}
				for _, answer := range answers {
					list := receive(w, answer)
					equal(w, list, []int{1, 2, 3})
					clear(list)
				}
				equal(w, loads.Load(), 1)
			})
		})
	}
}

func TestCallersThatWaitedForAnotherInstanceGetCopiesOfItsValue(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		elsewhere, c := newCache(n, listOptions{}), newCache(n, listOptions{})
		var answers []<-chan []int
		for _, on := range []*resicache.Cache[string, []int]{elsewhere, c, c, c} {
			answers = append(answers, async(func() []int {
				list, _ := on.Get(w.ctx, "k", func(context.Context, string) ([]int, error) { // a failure gives no list
					time.Sleep(10 * time.Millisecond)
					return []int{1, 2, 3}, nil
				})
				return list
			}))
			synctest.Wait()
		}
		for _, answer := range answers {
			list := receive(w, answer)
			equal(w, list, []int{1, 2, 3})
			clear(list)
		}
		equal(w, c.Stats().Loads, 0)
	})
}

// The second caller's lookup comes before the first one's lease, and its acquire after.
func TestCallerThatMeetsALeaseOfItsProcessJoinsThatLoadAndAsksNoMore(t *testing.T) {
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(leasing(time.Second, 1))
		c := n.cache(parkable(options{}))
		asking, parked, loading := w.gate(), w.gate(), w.gate()
		steps.take.Store(new(func(_ string, send func() error) error {
			asking.pass(w.ctx)
			return send()
		}))
		w.put("k", "v")
		leader := c.begin(w.ctx, "k", loading.load)
		receive(w, asking.entered)
		follower := c.begin(context.WithValue(w.ctx, parkedKey{}, parked), "k", failing)
		receive(w, parked.entered)
		asking.open()
		receive(w, loading.entered)

		ledger := n.ledger()
		parked.open()
		synctest.Wait()
		loading.open()
		equal(w, receive(w, leader).gives(w, "v").Role, resicache.Leader)
		equal(w, receive(w, follower).gives(w, "v"), outcome{Status: resicache.Loaded, Role: resicache.Follower, Miss: resicache.MissEmpty, Stored: true})
		equal(w, ledger.of("k"), []string{"0s acquire load 1000", "0s fill"})
	})
}
