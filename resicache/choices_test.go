package resicache_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// unsaid stands for a TTL that nobody chooses.
const unsaid time.Duration = -7

// ttlCase is one key's share in a load.
type ttlCase struct {
	absent        bool
	chosen        time.Duration // by the loader
	before, after time.Duration // the limits of two handlers
}

func ttlCases() (all []ttlCase) {
	limits := []time.Duration{unsaid, 0, time.Minute}
	for _, absent := range []bool{false, true} {
		for _, chosen := range []time.Duration{unsaid, time.Millisecond - 1, time.Millisecond, 30 * time.Minute, 3 * time.Hour} {
			for _, before := range limits {
				for _, after := range []time.Duration{unsaid, -time.Hour, 2 * time.Minute, 30 * time.Second} {
					// The handlers' limits need not meet each TTL of the loader.
					if chosen == unsaid || chosen == 3*time.Hour || before == unsaid {
						all = append(all, ttlCase{absent, chosen, before, after})
					}
				}
			}
		}
	}
	return all
}

// kept is how long Redis is to keep the answer, where 0 is not at all.
func (c ttlCase) kept(o options, forAll, forReplica time.Duration) time.Duration {
	said := func(ttls ...time.Duration) []time.Duration {
		return slices.DeleteFunc(ttls, func(ttl time.Duration) bool { return ttl == unsaid })
	}
	ttl := said(c.chosen, forAll, o.TTL)[0]
	if slices.Min(said(ttl, c.before, c.after, forReplica)) < time.Millisecond {
		return 0
	}
	ttl += o.Early.StaleFor
	if c.absent {
		ttl = min(said(c.chosen, forAll, o.NotFoundTTL)[0], o.NotFoundTTL)
	}
	return slices.Min(said(ttl, c.before, c.after, forReplica))
}

func TestAnswerLivesAsItsLoaderChoseAndWithinEveryLimit(t *testing.T) {
	inBubble(t, func(w *world) {
		cases := map[string]ttlCase{}
		limiting := func(order int, limit func(ttlCase) time.Duration) resicache.Handler[string, string] {
			return handler(order, func(_ context.Context, r *request) resicache.Verdict {
				if ttl := limit(cases[r.Key()]); ttl != unsaid {
					r.ShortenTTL(ttl)
				}
				return resicache.Continue
			})
		}
		for i, round := range []struct {
			before, after                 int // the handlers' orders
			lag, took, forAll, forReplica time.Duration
		}{
			{50, 450, 0, 0, unsaid, unsaid},
			{260, 280, 0, 0, 0, unsaid},
			{50, 350, time.Second, 100 * time.Millisecond, 15 * time.Minute, 900 * time.Millisecond},
			{260, 450, shortLag, shortLag, unsaid, 0},
		} {
			o := handlers(
				limiting(round.before, func(c ttlCase) time.Duration { return c.before }),
				limiting(round.after, func(c ttlCase) time.Duration { return c.after }),
			)
			o.TTL, o.NotFoundTTL, o.Disable = 10*time.Minute, time.Hour, resicache.Jitter
			o.Early = resicache.Early{Mode: resicache.EarlyLogical, StaleFor: 5 * time.Minute}
			var keys []string
			for _, c := range ttlCases() {
				keys = append(keys, fmt.Sprintf("%d %+v", i, c))
				cases[keys[len(keys)-1]] = c
			}
			_, err := w.plainStore(round.lag).cache(o).GetMany(w.ctx, keys, func(ctx context.Context, keys []string) (map[string]string, error) {
				rows := map[string]string{}
				for _, key := range keys {
					if cases[key].chosen != unsaid {
						resicache.SetKeyTTL(ctx, key, cases[key].chosen)
					}
					if !cases[key].absent {
						rows[key] = "v"
					}
				}
				if round.forAll != unsaid {
					resicache.SetTTL(ctx, round.forAll)
				}
				time.Sleep(round.took)
				return rows, nil
			})
			ok(w, err)
			for _, key := range keys {
				got, want := max(w.ttl(key), 0), cases[key].kept(o, round.forAll, round.forReplica)
				check(w, got == want, "%s is kept for %v, want %v", key, got, want)
			}
		}
	})
}

func TestJitterShortensAChosenTTLAndThatOfAnAbsence(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(options{NotFoundTTL: time.Hour, Jitter: 0.5})
		present, _ := w.putMany(8)
		absent := numberedTags("absent", 8)
		ok(w, receive(w, c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
			resicache.SetTTL(ctx, 2*time.Hour)
			return w.loadAll(ctx, keys)
		}, slices.Concat(present, absent)...)).err)
		for longest, keys := range map[time.Duration][]string{2 * time.Hour: present, time.Hour: absent} {
			distinct := map[time.Duration]bool{}
			for _, key := range keys {
				between(w, w.ttl(key), longest/2, longest)
				distinct[w.ttl(key)] = true
			}
			between(w, len(distinct), 4, 8)
		}
	})
}

func TestEachKeyKeepsItsOwnTagsThoughTheLoaderReusesItsSlice(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(withTags(options{}))
		// A list of three or five tags has room for more.
		for _, counts := range [][2]int{{0, 1}, {1, 2}, {3, 1}, {5, 3}} {
			keys, common := numberedTags(fmt.Sprint(counts), 3), numberedTags("common", counts[0])
			for range 2 { // the first makes the tags
				ok(w, receive(w, c.beginMany(func(ctx context.Context, keys []string) (map[string]string, error) {
					buffer := append(make([]string, 0, 8), common...)
					resicache.Tag(ctx, buffer...)
					for _, key := range keys {
						buffer = append(buffer[:0], numberedTags("of "+key, counts[1])...)
						resicache.TagKey(ctx, key, buffer...)
					}
					clear(buffer)
					return oldRows(ctx, keys)
				}, keys...)).err)
			}
			for _, key := range keys {
				found, err := c.Inspect(w.ctx, key)
				ok(w, err)
				var listed []string
				for _, tag := range found.Tags {
					listed = append(listed, tag.Name)
				}
				equal(w, listed, slices.Concat(common, numberedTags("of "+key, counts[1])))
			}
		}
	})
}

func TestBadChoiceFailsTheLoadWhateverIsChosenAroundIt(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(withTags(options{NotFoundTTL: time.Hour}))
		good := func(ctx context.Context) {
			resicache.Tag(ctx, "t")
			resicache.TagKey(ctx, "k", "t")
			resicache.SetKeyTTL(ctx, "k", time.Hour)
		}
		for name, bad := range map[string]func(context.Context){
			"tag":          func(ctx context.Context) { resicache.Tag(ctx, "t", "", "t") },
			"tag of a key": func(ctx context.Context) { resicache.TagKey(ctx, "k", "") },
			"tagged key":   func(ctx context.Context) { resicache.TagKey(ctx, 7, "t") },
			"timed key":    func(ctx context.Context) { resicache.SetKeyTTL(ctx, 7, 0) },
			"long key":     func(ctx context.Context) { resicache.TagKey(ctx, strings.Repeat("k", resicache.MaxKeyBytes+1), "t") },
		} {
			for _, load := range []loader{giving[string]("v"), findingNothing} {
				r := c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
					good(ctx)
					bad(ctx)
					good(ctx)
					return load(ctx, key)
				})
				check(w, r.Status == resicache.LoadFailed && w.entry("k") == "", "after a bad %s: got %+v", name, r)
				is(w, r.err, resicache.ErrInvalid)
			}
		}

		// These tags are bad only beside another, or in a cache that has none.
		toTheLimit := func(ctx context.Context, key string) (string, error) {
			resicache.TagKey(ctx, key, numberedTags("t", resicache.MaxTags)...)
			return "v", nil
		}
		is(w, c.fetch(w.ctx, "k", naming(toTheLimit, "one more")).err, resicache.ErrTooLarge)
		is(w, c.cache(options{}).fetch(w.ctx, "k", toTheLimit).err, resicache.ErrInvalid)
		equal(w, w.entry("k"), "")
	})
}

// The Key function runs within a choice, so it can give way to the others there.
func TestChoicesOfSeveralGoroutinesAreMadeOneAtATime(t *testing.T) {
	inBubble(t, func(w *world) {
		var choosing gauge
		c := w.plainStore(0).cache(withTags(options{Key: func(key string) string {
			choosing.add(1)
			defer choosing.add(-1)
			runtime.Gosched()
			return key
		}}))
		c.fetch(w.ctx, "k", func(ctx context.Context, key string) (string, error) {
			var all sync.WaitGroup
			for _, tag := range numberedTags("t", 8) {
				all.Go(func() { resicache.TagKey(ctx, key, tag) })
				all.Go(func() { resicache.SetKeyTTL(ctx, key, time.Hour) })
			}
			all.Wait()
			return "v", nil
		}).gives(w, "v")
		equal(w, choosing.most(), 1)
	})
}

// A key's choices are found by its id, which may be shared by several spellings, or be a digest.
func TestChoiceForAKeyAppliesToItsEntry(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(0).cache(withTags(options{Key: strings.ToLower}))
		for _, key := range []string{"Key", strings.Repeat("Long", 500)} {
			load := func(ctx context.Context, _ string) (string, error) {
				resicache.TagKey(ctx, strings.ToUpper(key), "t")
				return "v", nil
			}
			eventually(w, "it is a hit", func() bool { return c.fetch(w.ctx, key, load).Status == resicache.Hit })
			ok(w, c.InvalidateTags(w.ctx, "t"))
			equal(w, c.peek(key).Miss, resicache.MissTag)
		}
	})
}
