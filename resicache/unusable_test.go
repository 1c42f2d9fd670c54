package resicache_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/values"
)

// unusableEntries returns one of each kind, for a cache with the codec brittle, a small limit and no NotFoundTTL.
func (w *world) unusableEntries() map[string]string {
	n := w.store(storeOptions{NoLocalTiers: true})
	c := n.cache(options{Codec: brittle{}, NotFoundTTL: time.Hour})
	for kind, row := range map[string]string{"oversize": strings.Repeat("v", sharedLimit+1), "undecodable": "undecodable", "revived": "old", "absence": ""} {
		w.put(kind, row)
		c.loads(kind, row)
		time.Sleep(time.Millisecond) // an entry's version is the time of its fill
	}
	w.disown(id("revived"))
	n.cache(options{Codec: release("other")}).warm("other shape", "old")
	entries := map[string]string{"foreign": "someone else's"}
	for _, kind := range []string{"oversize", "undecodable", "revived", "absence", "other shape"} {
		entries[kind] = w.entry(kind)
	}
	return entries
}

// The second takes the place of the first between the lookup and the acquire.
func TestUnusableEntryIsReplacedAtOnceEvenIfAnotherTakesItsPlace(t *testing.T) {
	inFencedBubble(t, infoOfFirstPrimary, func(w *world) {
		entries := w.unusableEntries()
		c := w.store(storeOptions{NoLocalTiers: true}).cache(options{Codec: brittle{}, MaxValueBytes: sharedLimit})
		var keys []string
		later := map[string]string{}
		for first, firstEntry := range entries {
			for second, secondEntry := range entries {
				key := first + ", then " + second
				keys = append(keys, key)
				w.plant(key, firstEntry)
				later[key] = secondEntry
			}
		}
		lookup := c.holdReply(keys[0])
		read := c.beginMany(newRowsOf, keys...)
		synctest.Wait()
		for key, entry := range later {
			w.plant(key, entry)
		}
		lookup.open()
		var got batchResult
		equal(w, expect.Timed(func() { got = receive(w, read) }), 0)
		ok(w, got.err)
		for _, key := range keys {
			equal(w, got.found[key], "new "+key)
			check(w, c.peek(key).value == "new "+key, "%s was not replaced", key)
		}
	})
}

// dossier cannot be copied if it has notes.
type dossier struct {
	Pages []string
	notes []string
}

// tooLargeCodec gives up on every value, as a built-in codec does on one that is far over the limit.
type tooLargeCodec struct{}

func (tooLargeCodec) Name() string                       { return "too large" }
func (tooLargeCodec) Marshal(*dossier) ([]byte, error)   { return nil, values.ErrTooLarge }
func (tooLargeCodec) Unmarshal([]byte) (*dossier, error) { return nil, errCodec }

func TestFollowerOfAValueWithNoEncodingGetsAWholeCopyOrLoadsItsOwn(t *testing.T) {
	inBubble(t, func(w *world) {
		const callers = 3
		c := newCache(w.store(storeOptions{NoLocalTiers: true}), resicache.Options[string, *dossier]{Codec: tooLargeCodec{}})
		for key, notes := range map[string][]string{"copyable": nil, "uncopyable": {"private"}} {
			var loads atomic.Int64
			load := func(context.Context, string) (*dossier, error) {
				loads.Add(1)
				time.Sleep(time.Millisecond)
				return &dossier{[]string{"page"}, notes}, nil
			}
			var reads []<-chan *dossier
			for range callers {
				reads = append(reads, async(func() *dossier {
					got, _ := c.Get(w.ctx, key, load) // a failure gives no value
					return got
				}))
				synctest.Wait()
			}
			for _, read := range reads {
				got := receive(w, read)
				equal(w, got, &dossier{[]string{"page"}, notes})
				got.Pages[0] = "scribbled"
			}
			equal(w, loads.Load() == 1, notes == nil)
		}
	})
}
