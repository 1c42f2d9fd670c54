package resicache_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

type shop struct {
	ID   int64
	Tags []string
}

type shopOptions = resicache.Options[string, *shop]

func TestEmptyNilAndZeroValuesAreHits(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		ok(w, c.fetch(w.ctx, "empty", giving[string]("")).err)
		equal(w, c.peek("empty"), result{Status: resicache.Hit})

		shops := newCache(c.node, shopOptions{Name: "shops"})
		for key, value := range map[string]*shop{"nil": nil, "zero": {}, "no tags": {Tags: []string{}}, "large": {math.MaxInt64, []string{"\xff"}}} {
			_, err := shops.Get(w.ctx, key, giving[string](value))
			ok(w, err)
			got, _, err := shops.Peek(w.ctx, key)
			ok(w, err)
			equal(w, got, value)
		}
	})
}

// customJSON is a user's codec, of which the cache knows nothing.
type customJSON struct{ codec.Codec[*shop] }

func TestCallersNeverShareAValue(t *testing.T) {
	expect.Long(t)
	inBubble(t, func(w *world) {
		cloned := false
		for name, o := range map[string]shopOptions{
			"redis": {}, "tier": {LocalEntries: 10}, "codec": {LocalEntries: 10, Codec: customJSON{codec.JSON[*shop]()}},
			"oversize": {MaxValueBytes: 1},
			"clone": {LocalEntries: 10, Clone: func(s *shop) *shop {
				cloned = true
				return &shop{s.ID, append([]string(nil), s.Tags...)}
			}},
		} {
			o.Name = name
			c := newCache(w.store(storeOptions{}), o)
			readAndScribble := func() string {
				s, err := c.Get(w.ctx, "k", func(context.Context, string) (*shop, error) {
					time.Sleep(2 * time.Second) // for followers to come, and the tier to start
					return &shop{Tags: []string{"original"}}, nil
				})
				if err != nil {
					return err.Error()
				}
				defer func() { s.Tags[0] = "scribbled" }()
				return s.Tags[0]
			}
			for _, caller := range []<-chan string{async(readAndScribble), async(readAndScribble), async(readAndScribble)} {
				equal(w, receive(w, caller), "original")
			}
			equal(w, c.Stats().Loads, 1)
			for range 3 {
				equal(w, readAndScribble(), "original")
			}
			equal(w, c.Stats().LocalHits > 0, o.LocalEntries > 0)
		}
		check(w, cloned, "Options.Clone was not used")
	})
}

// countingJSON counts the values that it decodes.
type countingJSON struct {
	customJSON
	decoded *atomic.Int64
}

func (c countingJSON) Unmarshal(data []byte) (*shop, error) {
	c.decoded.Add(1)
	return c.customJSON.Unmarshal(data)
}

func TestLocalHitOfATypeThatCanBeClonedIsNotDecoded(t *testing.T) {
	inBubble(t, func(w *world) {
		counting := countingJSON{customJSON{codec.JSON[*shop]()}, new(atomic.Int64)}
		c := newCache(w.store(storeOptions{}), shopOptions{LocalEntries: 10, Codec: counting})
		eventually(w, "the tier serves the key", func() bool {
			counting.decoded.Store(0)
			_, outcome, _ := c.Fetch(w.ctx, "k", giving[string](&shop{ID: 1}))
			return outcome.Local
		})
		equal(w, counting.decoded.Load(), 0)
	})
}

func TestDeployThatChangesTheTypeMissesAndStillInvalidates(t *testing.T) {
	onEach(t, func(w *world) {
		old := w.cache(tiered)
		deployed := newCache(w.store(storeOptions{}), shopOptions{})
		old.holds("k", "v")
		got, o, err := deployed.Fetch(w.ctx, "k", giving[string](&shop{ID: 1}))
		ok(w, err)
		equal(w, got, &shop{ID: 1})
		equal(w, o, outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissType, Stored: true})

		ok(w, deployed.Update(w.ctx, "k", w.write("k", "new")))
		old.loads("k", "new")
		equal(w, old.cache(options{Codec: codec.JSON[string]()}).loads("k", "new").Miss, resicache.MissType)
	})
}

func TestOversizeValueIsReturnedButNotCached(t *testing.T) {
	onEach(t, func(w *world) {
		c, roomy := w.cache(options{MaxValueBytes: 100}), w.cache(options{})
		large := strings.Repeat("s3cret", 100)
		w.put("k", large)
		err := c.readsAs(resicache.WriteBackFailed, "k", large).Err
		is(w, err, resicache.ErrTooLarge)
		keepsSecret(w, err.Error())
		is(w, c.Set(w.ctx, "k", large), resicache.ErrTooLarge)
		equal(w, w.entry("k"), "")

		roomy.loads("k", large)
		equal(w, c.peek("k").Miss, resicache.MissOversize)
		roomy.warm("megabytes", strings.Repeat("x", 2<<20))
		equal(w, len(roomy.peek("megabytes").value), 2<<20)
	})
}

// brittle is a codec that fails on values of its choice.
type brittle struct{}

var errCodec = errors.New("cannot handle s3cret")

func (brittle) Name() string { return "brittle" }

func (brittle) Marshal(value string) ([]byte, error) {
	if value == "unencodable" {
		return nil, errCodec
	}
	return []byte(value), nil
}

func (brittle) Unmarshal(data []byte) (string, error) {
	if string(data) == "undecodable" {
		panic(errCodec)
	}
	return string(data), nil
}

func TestCodecFailureNeverLosesTheOriginsValue(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{Codec: brittle{}})
		w.put("k", "unencodable")
		err := c.readsAs(resicache.WriteBackFailed, "k", "unencodable").Err
		is(w, err, errCodec)
		keepsSecret(w, err.Error())

		c.warm("k", "undecodable")
		equal(w, c.loads("k", "undecodable").Miss, resicache.MissCorrupt)
	})
}

func TestUnusableEntriesAreReportedMissesThatALoadRepairs(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{NotFoundTTL: time.Hour})
		c.warm("k", "value")
		good := w.entry("k")
		with := func(at int, text string) string { return good[:at] + text + good[at+len(text):] }
		cases := map[resicache.Miss][]string{
			resicache.MissFormat:  {`{"json":1}`, "1", "1L", with(0, "3"), with(1, "X"), with(1, "L"), good[:76]},
			resicache.MissCorrupt: {good[:77], good[:len(good)-1], good + "x", with(91, "X"), with(1, "A"), with(40, "x"), with(55, "x"), with(70, "-")},
			resicache.MissType:    {with(77, "\x00\x00")},
			resicache.MissEmpty:   {"", "M", "Mary had a little lamb, its fleece was white", "Mxxxxxxxxxxx0000000000001", "Mxxxxxxxxxxx9000000000000"},
		}
		for want, entries := range cases {
			for _, entry := range entries {
				w.plant("k", entry)
				if got := c.loads("k", "value"); got.Miss != want || !got.Stored {
					w.Errorf("%q: got %+v, want the miss %v", entry, got, want)
				}
			}
		}
		equal(w, c.Stats().Unusable, 16)

		// A lease that has lost its TTL would otherwise hold up every reader for ever.
		ok(w, w.redis.Set(w.ctx, id("k"), "1L"+good[2:37]+"-", 0).Err())
		check(w, c.loads("k", "value").Stored, "not stored")
	})
}

func TestKeyOfAnotherRedisTypeIsReplaced(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		keys, rows := w.putMany(2)
		for _, use := range []func(){
			func() { check(w, c.loads("k0", "k0").Stored, "not stored") },
			func() { equal(w, c.many(keys...), rows) },
			func() { ok(w, c.Set(w.ctx, "k0", "k0")) },
			func() { ok(w, c.Update(w.ctx, "k0", w.write("k0", "k0"))) },
			func() { ok(w, c.Clear(w.ctx)) },
		} {
			w.evict(id("k0"))
			ok(w, w.redis.HSet(w.ctx, id("k0"), "field", "x").Err())
			use()
			c.reads("k0", "k0")
			c.hits("k0", "k0")
		}
	})
}
