package resicache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// keyFate is what becomes of a key, which is named after it.
type keyFate struct {
	key                     string
	cached, absent, skipped bool
	err                     error
}

var errOverQuota = errors.New("over the quota")

var soundFates = []keyFate{
	{key: "cached absence", cached: true, absent: true},
	{key: "cached", cached: true},
	{key: "skipped absence", skipped: true, absent: true},
	{key: "skipped", skipped: true},
	{key: "missing"},
	{key: "absence", absent: true},
	{key: "marked"},
	{key: "too large to be stored"},
}

var failingFates = []keyFate{
	{key: "terminated", err: resicache.ErrRefused},
	{key: "refused", err: errOverQuota},
	{key: "refused once loaded"}, // which is too late to cost it its answer
	{key: "overlong", err: resicache.ErrTooLarge},
}

func fateOptions() options {
	return options{
		NotFoundTTL: resicache.MaxTTL, MaxValueBytes: len("new too large to be stored") - 1,
		Key: func(key string) string {
			if strings.EqualFold(key, "overlong") {
				return overlongKey
			}
			return strings.ToLower(key)
		},
		Handlers: []resicache.Handler[string, string]{
			handler(1, func(_ context.Context, r *request) resicache.Verdict {
				switch r.Key() {
				case "skipped", "skipped absence":
					return resicache.Skip
				case "terminated":
					return resicache.Terminate
				case "refused":
					return r.Refuse(errOverQuota)
				}
				return resicache.Continue
			}),
			handler(resicache.OrderLoad+1, func(_ context.Context, r *request) resicache.Verdict {
				if r.Key() == "refused once loaded" {
					return r.Refuse(errOverQuota)
				}
				return resicache.Continue
			}),
		},
	}
}

// batchTrouble is what goes wrong for a batch as a whole.
type batchTrouble struct {
	refused   string // the name of a command
	loadFails bool   // but for the skipped keys, which have a load of their own
}

func (trouble batchTrouble) load(ctx context.Context, keys []string) (map[string]string, error) {
	if trouble.loadFails && !strings.HasPrefix(keys[0], "skipped") {
		return nil, errOrigin
	}
	return newRowsOf(ctx, slices.DeleteFunc(keys, func(key string) bool { return strings.HasSuffix(key, "absence") }))
}

// answerOf is the reference: what the key gives if it is read alone.
func (trouble batchTrouble) answerOf(f keyFate) (string, error) {
	hit := f.cached && trouble.refused != "lookup"
	switch {
	case f.err != nil:
		return "", f.err
	case trouble.loadFails && !hit && !f.skipped:
		return "", errOrigin
	case f.absent:
		return "", resicache.ErrNotFound
	case hit:
		return "old " + f.key, nil
	}
	return "new " + f.key, nil
}

// A key that is left out without an error is taken for absent, so no failure may hide behind another key.
func TestKeyFaresInABatchAsItWouldAloneUnderEachSpelling(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]batchTrouble{
		"no trouble": {}, "no lookup": {refused: "lookup"}, "no lease": {refused: lua.Acquire.Name},
		"no fill": {refused: lua.Fill.Name}, "the load fails": {loadFails: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				c := w.store(storeOptions{NoLocalTiers: true}).cache(fateOptions())
				c.warm("cached", "old cached")
				c.loads("cached absence", "")
				w.plantMark(id("marked"))
				c.turnsDown(trouble.refused)
				trouble.checkPeeks(c)
				trouble.checkBatch(c, soundFates)
				for i, f := range failingFates {
					trouble.checkBatch(c, slices.Insert(slices.Clone(soundFates), 2*i+1, f))
				}
				all := slices.Concat(failingFates, soundFates)
				trouble.checkBatch(c, all)
				slices.Reverse(all)
				trouble.checkBatch(c, all)
			})
		})
	}
}

func (trouble batchTrouble) checkPeeks(c *instance) {
	for _, f := range soundFates {
		want, wantErr := "", resicache.ErrMiss
		if f.cached && trouble.refused != "lookup" {
			want, wantErr = trouble.answerOf(f)
		}
		got := c.peek(f.key)
		equal(c.w, got.value, want)
		is(c.w, got.err, wantErr)
	}
}

func (trouble batchTrouble) checkBatch(c *instance, fates []keyFate) {
	var keys []string
	want := batchResult{found: map[string]string{}}
	for _, f := range fates {
		if !f.cached && f.key != "marked" {
			c.w.evict(id(f.key))
		}
		keys = append(keys, f.key, strings.ToUpper(f.key))
		switch value, err := trouble.answerOf(f); {
		case err == nil:
			want.found[f.key], want.found[strings.ToUpper(f.key)] = value, value
		case !errors.Is(err, resicache.ErrNotFound):
			want.err = cmp.Or(want.err, err)
		}
	}
	asked := slices.Clone(keys)
	got := receive(c.w, c.beginMany(trouble.load, asked...))
	equal(c.w, got.found, want.found)
	is(c.w, got.err, want.err)
	equal(c.w, asked, keys)
	c.isIdle()
}

// The kinds take turns, so that each falls on both sides of where a batch is cut. A key's kind is its tag.
func TestEachKeyOfALongBatchGetsItsOwnAnswerFromItsOwnTier(t *testing.T) {
	t.Parallel()
	for name, tags := range map[string]func(string) []string{
		"plain":  nil,
		"tagged": func(key string) []string { return strings.Fields(key)[:1] },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				const keysOfAKind = 60
				c := w.cache(options{LocalEntries: 1000, NotFoundTTL: resicache.MaxTTL, Tags: tags})
				c.awaitTierLease()
				keys, want := c.stageLongBatch(keysOfAKind, tags != nil)
				for _, copiedKinds := range []uint64{1, 3} {
					before := c.Stats()
					equal(w, receive(w, c.beginMany(newRowsOf, keys...)), batchResult{found: want})
					equal(w, c.Stats().Hits-before.Hits, 3*keysOfAKind)
					equal(w, c.Stats().LocalHits-before.LocalHits, copiedKinds*keysOfAKind)
				}
				if tags == nil {
					return
				}
				ok(w, c.InvalidateTags(w.ctx, "cached"))
				for _, key := range keys[len(keys)-10:] {
					equal(w, c.peek(key).Local, strings.HasPrefix(key, "copied") || strings.HasPrefix(key, "absent"))
				}
			})
		})
	}
}

// stageLongBatch returns the keys, and what they must give. Those that miss are being written, which spares the scripts.
func (c *instance) stageLongBatch(keysOfAKind int, tagged bool) (keys []string, want map[string]string) {
	kinds := []string{"copied", "marked", "cached", "absent", "written"}
	ok(c.w, receive(c.w, c.beginMany(oldRows, "copied", "cached", "written")).err)
	c.loads("absent", "")
	c.w.plantMark(id("marked"))
	if tagged {
		c.w.plantMark(tagID("written"))
	} else {
		c.w.plantMark(id("written"))
	}
	want = map[string]string{}
	keysOf := map[string][]string{}
	for i := range keysOfAKind {
		for _, kind := range kinds {
			key := fmt.Sprint(kind, " ", i)
			keys, keysOf[kind] = append(keys, key), append(keysOf[kind], key)
			switch kind {
			case "copied", "cached":
				want[key] = "old " + kind
			case "marked", "written":
				want[key] = "new " + key
			}
		}
	}
	for kind, keys := range keysOf {
		c.w.copyEntry(kind, keys...)
	}
	c.manyHit(keysOf["copied"])
	return keys, want
}
