package resicache_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// arrival is an entry that appears after a read's lookup, and what the read makes of it.
type arrival struct {
	name   string
	writer func(*options) // how the cache that wrote it differs
	absent bool
	spoil  func(c *instance, key string)

	serves              bool
	stores, storesLater bool // a load's answer; the second is after a wait for another's
	isCarried           bool // beside that answer
}

var arrivals = []arrival{
	{name: "a value", serves: true},
	{name: "an absence", absent: true, serves: true},
	{name: "nothing", spoil: func(c *instance, key string) { c.w.evict(id(key)) }, stores: true, storesLater: true},
	{name: "a mark", spoil: func(c *instance, key string) { c.w.plantMark(id(key)) }},
	{name: "another shape", writer: func(o *options) { o.Codec = release("other") }, stores: true, storesLater: true, isCarried: true},
	{
		name: "a damaged value", stores: true, storesLater: true,
		spoil: func(c *instance, key string) { c.w.plant(key, strings.Replace(c.w.entry(key), "old ", "odd ", 1)) },
	},
	{name: "a value without the key's tag", writer: func(o *options) { *o = withTags(*o) }, stores: true},
	{name: "a value whose key's tag was written", spoil: func(c *instance, key string) { c.w.evict(tagID(key)) }, stores: true},
	{name: "an absence whose key's tag was written", absent: true, spoil: func(c *instance, key string) { c.w.evict(tagID(key)) }, stores: true},
	{name: "a value whose loader's tag was written", spoil: func(c *instance, key string) { c.w.evict(tagID("named " + key)) }, stores: true},
	{name: "a value whose loader's tag is being written", spoil: func(c *instance, key string) { c.w.plantMark(tagID("named " + key)) }},
}

// Each entry arrives alone, and in batches with all others. A second caller shares each read.
func TestEntryThatAnAcquireFindsIsJudgedAsALookupWould(t *testing.T) {
	t.Parallel()
	for name, waits := range map[string]bool{"before the first acquire": false, "during a wait": true} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				s := w.arrivalScene()
				var reads []<-chan batchResult
				beginAll := func() *gate {
					parked := w.gate()
					for _, keys := range s.reads {
						reads = append(reads, s.c.beginManyIn(context.WithValue(w.ctx, parkedKey{}, parked), s.query, keys...))
					}
					synctest.Wait()
					return parked
				}
				first := beginAll() // their lookups find nothing
				var poll time.Duration
				if waits {
					poll = 200 * time.Millisecond
					s.leaseAll()
					first.open()
					synctest.Wait()
					beginAll().open()
					synctest.Wait()
					s.arrive()
				} else {
					second := beginAll()
					s.arrive()
					first.open()
					second.open()
				}
				const mostLoads = 3 // in a row: of keys that are free, that have a value to replace, and that get no lease
				between(w, expect.Timed(func() {
					for i, read := range reads {
						s.checkAnswers(s.reads[i%len(s.reads)], receive(w, read))
					}
				}), poll, poll+mostLoads*arrivalLoad)
				s.checkLoadsAndEntries(waits)
				s.c.isIdle()
			})
		})
	}
}

const arrivalLoad = 10 * time.Millisecond

type arrivalScene struct {
	*world
	c         *instance
	reads     [][]string
	arrivalOf map[string]arrival
	writerOf  map[string]*instance
	entries   map[string]string // that are yet to arrive

	mu      sync.Mutex
	loadsOf map[string]int
}

func (w *world) arrivalScene() *arrivalScene {
	s := &arrivalScene{world: w, arrivalOf: map[string]arrival{}, writerOf: map[string]*instance{}, entries: map[string]string{}, loadsOf: map[string]int{}}
	n := w.store(entriesOnly)
	o := options{NotFoundTTL: time.Hour, Tags: tagOfItsOwn}
	var forwards, backwards []string
	for _, a := range arrivals {
		keys := []string{a.name + ", alone", a.name + ", forwards", a.name + ", backwards"}
		s.reads = append(s.reads, keys[:1])
		forwards = append(forwards, keys[1])
		backwards = slices.Insert(backwards, 0, keys[2])

		writing := o
		if a.writer != nil {
			a.writer(&writing)
		}
		s.prepare(a, n.cache(writing), keys)
	}
	s.reads = append(s.reads, forwards, backwards)
	s.c = n.cache(parkable(o))
	return s
}

// prepare makes the entries, and sets them aside. Their tags are as they will be, so all writes precede the reads.
func (s *arrivalScene) prepare(a arrival, writer *instance, keys []string) {
	for range 2 { // the first load makes the loader's tags
		ok(s, receive(s, writer.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
			nameTags(ctx, keys)
			if a.absent {
				return nil, nil
			}
			return oldRows(ctx, keys)
		}, keys...)).err)
	}
	for _, key := range keys {
		check(s, writer.peek(key).Status == resicache.Hit, "%s was not stored", key)
		if a.spoil != nil {
			a.spoil(writer, key)
		}
		s.arrivalOf[key], s.writerOf[key], s.entries[key] = a, writer, s.entry(key)
		s.evict(id(key))
	}
}

// leaseAll gives every key the lease of a load elsewhere.
func (s *arrivalScene) leaseAll() {
	s.c.begin(s.ctx, "leased", taking(time.Millisecond))
	synctest.Wait()
	lease := s.entry("leased")
	for key := range s.entries {
		s.plant(key, lease)
	}
	time.Sleep(time.Millisecond)
}

func (s *arrivalScene) arrive() {
	for key, entry := range s.entries {
		if entry == "" {
			s.evict(id(key))
		} else {
			s.plant(key, entry)
		}
	}
}

func (s *arrivalScene) query(_ context.Context, keys []string) (map[string]string, error) {
	time.Sleep(arrivalLoad)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.loadsOf[key]++
	}
	return sameRow(keys, "new"), nil
}

func (s *arrivalScene) checkAnswers(keys []string, got batchResult) {
	want := map[string]string{}
	for _, key := range keys {
		if a := s.arrivalOf[key]; !a.serves {
			want[key] = "new"
		} else if !a.absent {
			want[key] = "old " + key
		}
	}
	equal(s, got, batchResult{found: want})
}

func (s *arrivalScene) checkLoadsAndEntries(waited bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, a := range s.arrivalOf {
		loads := 1
		if a.serves {
			loads = 0
		}
		check(s, s.loadsOf[key] == loads, "%s was loaded %d times", key, s.loadsOf[key])
		stores := a.stores && !waited || a.storesLater
		check(s, (s.c.peek(key).value == "new") == stores, "%s is left as %q", key, s.entry(key))
		if a.isCarried {
			s.writerOf[key].peek(key).gives(s, "old "+key)
		}
	}
}

func (c *instance) beginManyIn(ctx context.Context, loadAll batchLoader, keys ...string) <-chan batchResult {
	return async(func() (r batchResult) {
		r.found, r.err = c.GetMany(ctx, keys, loadAll)
		return r
	})
}

// exitingCodec ends the goroutine that decodes the row "exit".
type exitingCodec struct{ release }

func (c exitingCodec) Unmarshal(data []byte) (string, error) {
	if string(data) == "exit" {
		runtime.Goexit()
	}
	return c.release.Unmarshal(data)
}

func TestCrashOverAnEntryThatAnAcquireFindsLeavesNoLeaseOfItsBatch(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.store(entriesOnly)
		c, writer := n.cache(parkable(options{Codec: exitingCodec{"a"}})), n.cache(options{Codec: release("a")})
		w.plantMark(id("marked"))
		elsewhere, _ := writer.lead("leased")
		parked, read := c.beginParked(0, w.loadAll, "first", "leased", "filled", "crashes", "marked", "last")
		writer.warm("filled", "v")
		writer.warm("crashes", "exit")
		parked.open()

		r := receive(w, read)
		_, crashed := errors.AsType[*resicache.PanicError](r.err)
		check(w, crashed, "got the error %v", r.err)
		equal(w, r.found, map[string]string{"filled": "v"})
		equal(w, w.entry("first")+w.entry("last"), "")
		check(w, w.isGranted("leased"), "it ended the lease of another")
		elsewhere.open()
		c.isIdle()
	})
}

func TestAcquireWhoseReplyIsLostIsGivenBackWhateverItsLookupFound(t *testing.T) {
	inBubble(t, func(w *world) {
		n, steps := w.steppedStore(entriesOnly)
		c := n.cache(parkable(options{}))
		n.cache(options{Codec: release("other")}).warm("another shape", "v")
		w.plant("foreign", "someone else's")
		g, _ := n.cache(options{}).lead("leased")
		keys := []string{"another shape", "leased", "missing", "foreign"}
		parked, read := c.beginParked(0, rowsAfter(time.Millisecond, nil), keys...)
		g.open() // there is no such row, so the key is free again
		synctest.Wait()
		steps.take.Store(new(func(step string, send func() error) error {
			if err := send(); step != "acquire" {
				return err
			}
			return errSevered
		}))
		parked.open()
		equal(w, receive(w, read), batchResult{found: keysAsRows(keys)})
		w.hasNoEntry("after the read")
	})
}

// Only a read is ever answered with an entry.
func TestOverwriteThatGetsAnEntryForAGrantStoresNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.store(entriesOnly).cache(options{})
		c.warm("k", "old")
		entry := w.entry("k")
		c.tap.watch(func(cmd redis.Cmder) {
			if commandName(cmd) == "acquire" {
				cmd.(*redis.Cmd).SetVal(entry)
			}
		})
		is(w, c.Set(w.ctx, "k", "new"), resicache.ErrFenced)
		_, err := c.Refresh(w.ctx, "k", failing)
		is(w, err, resicache.ErrFenced)
		c.hits("k", "old")
	})
}
