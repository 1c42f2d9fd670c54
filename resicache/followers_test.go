package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// readContext returns the context for a read: if it is nested, that of a loader which runs until done is called.
func (n *node) readContext(nested bool) (ctx context.Context, done func()) {
	if !nested {
		return context.WithCancel(n.w.ctx)
	}
	o := handlers(answering(1, resicache.Skip)) // so that it takes no lease
	o.Name = "outer"
	g := n.w.gate()
	n.cache(o).begin(n.w.ctx, "outer", g.then(failing))
	return receive(n.w, g.entered), g.open
}

// atEachPlace returns the batches that have a key before, between and after the others.
func atEachPlace(key string, others ...string) (batches [][]string) {
	for place := range len(others) + 1 {
		batches = append(batches, slices.Insert(slices.Clone(others), place, key))
	}
	return batches
}

func TestCallersOfAListShareOneLoadAndNoListWhateverTheirAcquireMeets(t *testing.T) {
	type listHandler = resicache.Handler[string, []int]
	skipAt := func(order int) listOptions {
		skip := func(context.Context, *listRequest) resicache.Verdict { return resicache.Skip }
		return listOptions{Handlers: []listHandler{{Order: order, Handle: skip}}}
	}
	parking := listHandler{Order: 1, Handle: func(ctx context.Context, _ *listRequest) resicache.Verdict { return park(ctx, nil) }}
	load := func(context.Context, string) ([]int, error) {
		time.Sleep(5 * time.Millisecond)
		return []int{1, 2, 3}, nil
	}
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		for i, o := range []listOptions{{}, {MaxValueBytes: 2}, skipAt(resicache.OrderSingleFlight + 1), skipAt(resicache.OrderLoad + 1)} {
			o.Handlers = append(o.Handlers, parking)
			for _, meets := range []string{"a mark", "a failure", "a value"} {
				for _, nested := range []bool{false, true} {
					w.Log("options", i, "meets", meets, "nested", nested)
					w.evictKeys("k")
					c, parked := newCache(n, o), w.gate()
					ctx, done := n.readContext(nested)
					var answers []<-chan []int
					for range 3 {
						answers = append(answers, async(func() []int {
							list, _ := c.Get(context.WithValue(ctx, parkedKey{}, parked), "k", load) // a failure gives no list
							return list
						}))
						receive(w, parked.entered)
					}
					loads := uint64(1)
					switch meets {
					case "a mark":
						w.plantMark(id("k"))
					case "a value":
						ok(w, newCache(n, listOptions{}).Set(w.ctx, "k", []int{1, 2, 3}))
						if o.MaxValueBytes == 0 {
							loads = 0
						}
					}
					steps.take.Store(new(func(step string, send func() error) error {
						time.Sleep(time.Millisecond) // in which all of them join
						if meets == "a failure" && step == "acquire" {
							return errSevered
						}
						return send()
					}))
					parked.open()
					for _, answer := range answers {
						list := receive(w, answer)
						equal(w, list, []int{1, 2, 3})
						clear(list)
					}
					equal(w, c.Stats().Loads, loads)
					steps.take.Store(nil)
					done()
				}
			}
		}
	})
}

func TestHungAcquireCostsHalfOfAShortDeadlineWhateverElseTheReadFollows(t *testing.T) {
	const deadline, loadTime = 100 * time.Millisecond, 40 * time.Millisecond
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		c := n.cache(options{})
		for _, keys := range atEachPlace("k", "a", "b") {
			for _, nested := range []bool{false, true} {
				w.Log(keys, "nested", nested)
				w.evictKeys(keys...)
				ctx, done := n.readContext(nested)
				c.beginMany(rowsAfter(loadTime, nil), "a", "b")
				synctest.Wait()
				hung := w.gate()
				steps.take.Store(new(func(step string, send func() error) error {
					if step == "acquire" {
						hung.pass(w.ctx)
					}
					return send()
				}))
				ctx, cancel := context.WithTimeout(ctx, deadline)
				read := c.beginManyIn(ctx, rowsAfter(loadTime, nil), keys...)
				equal(w, expect.Timed(func() { equal(w, receive(w, read), batchResult{found: keysAsRows(keys)}) }), deadline/2+loadTime)
				cancel()
				done()
				hung.open()
				c.isIdle()
			}
		}
	})
}

func TestBatchesOfAnySizeFollowALoadOfTheirProcessPastMaxWait(t *testing.T) {
	const maxWait, loadTime = 5 * time.Millisecond, 20 * time.Millisecond
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		keys := []string{"a", "b", "c"}
		for _, site := range loadSites[:2] {
			for _, deadline := range []time.Duration{0, 3 * loadTime} {
				w.Log(site.name, deadline)
				c := site.on(n, options{MaxWait: maxWait}, keys...)
				ctx, cancel := withinIfSet(w.ctx, deadline)
				sizes := []int{3, 3, 2, 1}
				var reads []<-chan batchResult
				for _, size := range sizes {
					reads = append(reads, c.beginManyIn(ctx, rowsAfter(loadTime, nil), keys[:size]...))
					synctest.Wait()
				}
				for i, read := range reads {
					equal(w, receive(w, read), batchResult{found: keysAsRows(keys[:sizes[i]])})
				}
				cancel()
				loads := uint64(1)
				if site.marked { // the first load began before the other callers
					loads = 2
				}
				equal(w, c.Stats().Loads, loads)
			}
		}
	})
}

func TestEachCallerOfAFlightKeepsItsAnswerWhileRedisHangsAfterTheLoad(t *testing.T) {
	const deadline = 10 * time.Millisecond
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		c := n.cache(options{NotFoundTTL: time.Hour})
		for _, row := range []string{"v", ""} {
			for _, hangsAt := range []string{"fill", "release"} {
				for _, fenced := range []bool{false, true} {
					w.Logf("%q at the %s, fenced: %v", row, hangsAt, fenced)
					w.evictKeys("k")
					w.put("k", row)
					hung, loading := w.gate(), w.gate()
					steps.take.Store(new(func(step string, send func() error) error {
						if step == hangsAt {
							hung.pass(w.ctx)
						}
						return send()
					}))
					load := func(ctx context.Context, key string) (string, error) {
						if hangsAt == "release" && !fenced {
							resicache.DoNotCache(ctx)
						}
						return loading.load(ctx, key)
					}
					ctx, cancel := context.WithTimeout(w.ctx, deadline)
					leader := c.begin(ctx, "k", load)
					receive(w, loading.entered)
					follower := c.begin(ctx, "k", failing)
					synctest.Wait()
					if fenced {
						w.evictKeys("k")
					}
					loading.open()
					receive(w, hung.entered)
					equal(w, receive(w, leader).gives(w, row).Role, resicache.Leader)
					equal(w, receive(w, follower).gives(w, row).Role, resicache.Follower)
					cancel()
					hung.open()
					c.isIdle()
				}
			}
		}
	})
}

// A batch follows the loads of three calls, of which at most one stays.
func TestBatchThatLeavesEndsJustTheLoadsThatNobodyElseWaitsFor(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{})
		keys := []string{"a", "b", "c"}
		for _, stays := range []string{"none", "a", "b", "c"} {
			w.evictKeys(keys...)
			loading, loaders := w.gate(), map[string]context.Context{}
			leaders, leadersLeave := context.WithCancel(w.ctx)
			for _, key := range keys {
				ctx := leaders
				if key == stays {
					ctx = w.ctx
				}
				c.beginManyIn(ctx, loading.loadAll, key, fmt.Sprint("beside ", key))
				loaders[key] = receive(w, loading.entered)
			}
			ctx, leave := context.WithCancel(w.ctx)
			read := c.beginManyIn(ctx, w.loadAll, keys...)
			synctest.Wait()
			leadersLeave()
			synctest.Wait()
			for _, key := range keys {
				ok(w, loaders[key].Err())
			}
			leave()
			is(w, receive(w, read).err, context.Canceled)
			synctest.Wait()
			for _, key := range keys {
				check(w, (loaders[key].Err() == nil) == (key == stays), "%s stays, and the load of %s has %v", stays, key, loaders[key].Err())
				equal(w, w.isGranted(key), key == stays)
			}
			loading.open()
			c.isIdle()
		}
	})
}
