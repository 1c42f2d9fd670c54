package resicache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache"
)

// An answer that is never stored still goes to callers, so its tags count as much as a stored one's.
// Each key is named for what becomes of its answer.
var fatesOfAnAnswer = []string{
	"stored", "skipped before the load", "skipped after it", "terminated after it", "cut to nothing before it", "cut to nothing after it",
	"kept out by its loader", "too large", "absent",
}

func fatefulOptions() options {
	deciding := func(order int, when string) resicache.Handler[string, string] {
		return handler(order, func(_ context.Context, r *request) resicache.Verdict {
			switch key := r.Key(); {
			case !strings.Contains(key, when):
			case strings.HasPrefix(key, "skipped"):
				return resicache.Skip
			case strings.HasPrefix(key, "terminated"):
				return resicache.Terminate
			default:
				r.ShortenTTL(0)
			}
			return resicache.Continue
		})
	}
	o := handlers(deciding(resicache.OrderLoad-1, "before"), deciding(resicache.OrderLoad+1, "after"))
	o.MaxValueBytes = 100
	return o
}

// fatefulRows returns a version of the row of each fate. The absent one is absent in the version "old".
func fatefulRows(version string) map[string]string {
	rows := map[string]string{}
	for _, key := range fatesOfAnAnswer {
		rows[key] = version
	}
	rows["too large"] = strings.Repeat(version, 100)
	if version == "old" {
		delete(rows, "absent")
	}
	return rows
}

// loadingFates gives each key a tag of its own name, and reads the version that it is told to.
func loadingFates(cachesNothing bool, version func(context.Context) string) batchLoader {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		if cachesNothing {
			resicache.DoNotCache(ctx)
		}
		resicache.SetKeyTTL(ctx, "kept out by its loader", 0)
		for _, key := range keys {
			resicache.TagKey(ctx, key, key)
		}
		rows := fatefulRows(version(ctx))
		maps.DeleteFunc(rows, func(key, _ string) bool { return !slices.Contains(keys, key) })
		return rows, nil
	}
}

func inVersion(version string) func(context.Context) string {
	return func(context.Context) string { return version }
}

func TestCallerAfterAWriteOfATagTakesNoOldAnswerWhateverBecomesOfIt(t *testing.T) {
	const giver = "giver" // a key that gives all the tags which the loader names for the others
	inBubble(t, func(w *world) {
		o := fatefulOptions()
		o.Tags = func(key string) []string {
			if key == giver {
				return fatesOfAnAnswer
			}
			return nil
		}
		c := w.plainStore(0).cache(o)
		for i, keys := range [][]string{
			fatesOfAnAnswer,
			slices.Concat([]string{giver}, fatesOfAnAnswer),
			slices.Concat(fatesOfAnAnswer, []string{giver}),
		} {
			g := w.gate()
			first := c.beginMany(loadingFates(i == 2, func(ctx context.Context) string {
				g.pass(ctx)
				return "old"
			}), keys...)
			receive(w, g.entered)
			ok(w, c.InvalidateTags(w.ctx, fatesOfAnAnswer...))
			late := c.beginMany(loadingFates(false, inVersion("new")), fatesOfAnAnswer...)
			synctest.Wait()
			g.open()
			equal(w, receive(w, first), batchResult{found: fatefulRows("old")})
			equal(w, receive(w, late), batchResult{found: fatefulRows("new")})
			synctest.Wait()
			equal(w, w.entry("stored"), "")
		}
	})
}

func TestReplicaIsNotBelievedPastAWriteOfATagWhateverBecomesOfItsAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.plainStore(shortLag).cache(withTags(fatefulOptions()))
		ok(w, receive(w, c.beginMany(loadingFates(true, inVersion("old")), fatesOfAnAnswer...)).err) // makes the tags
		time.Sleep(shortLag * 11 / 10)
		ok(w, c.InvalidateTags(w.ctx, fatesOfAnAnswer...))
		for _, cachesNothing := range []bool{true, false} {
			var read []string
			got := receive(w, c.beginMany(loadingFates(cachesNothing, func(ctx context.Context) string {
				version := "old"
				if resicache.MustReadPrimary(ctx) {
					version = "new"
				}
				read = append(read, version)
				return version
			}), fatesOfAnAnswer...))
			equal(w, got, batchResult{found: fatefulRows("new")})
			equal(w, read, []string{"old", "new"})
		}
	})
}

// laggedKey is a key that is read again and again within the lag of its write.
type laggedKey struct {
	mode    resicache.EarlyMode
	written string
	quirk   string
}

func laggedKeys() (all []laggedKey) {
	for _, mode := range []resicache.EarlyMode{resicache.EarlyOff, resicache.EarlySync, resicache.EarlyLogical} {
		all = append(all,
			laggedKey{mode, writtenKey, ""}, laggedKey{mode, writtenKey, "in a batch"}, laggedKey{mode, writtenKey, "beside a write in its slot"},
			laggedKey{mode, writtenKeyTag, ""}, laggedKey{mode, writtenNamedTag, ""},
		)
	}
	return all
}

// The other times are all shorter than the lag, so that none can stand in for it.
func TestEveryLoadAndReloadWithinTheLagOfAWriteReadsThePrimary(t *testing.T) {
	expect.Long(t)
	const ttl, due = shortLag / 3, shortLag / 4
	withReplica(t, func(p pair) {
		so := entriesOnly
		so.ReplicaLag, so.LeaseTTL, so.MarkTTL, so.Timeout, so.SwitchTime = shortLag, ttl, 2*ttl, ttl, ttl
		n := p.store(so)
		for i, lagged := range laggedKeys() {
			key, load := fmt.Sprintf("{%d}", i), p.asking
			o := early(lagged.mode, ttl)
			o.MaxWait, o.NotFoundTTL = ttl, ttl
			if lagged.written == writtenKey {
				o.LoadTimeout = ttl // with which a tag would not outlast the lag
			} else {
				o.Tags = tagOfItsOwn
				load = naming(load, "named "+key)
			}
			c := n.cache(o)
			p.replica.put(key, "old")
			c.fetch(p.ctx, key, load)
			time.Sleep(shortLag * 11 / 10)
			p.put(key, "new")
			announceAll(c, rowWrite{key: key, written: lagged.written})

			before := p.loads()
			reads := func(context.Context) error {
				for range 4 {
					got := ""
					if lagged.quirk == "in a batch" {
						got = receive(p, c.beginMany(p.askingAll, key)).found[key]
					} else {
						got = c.fetch(p.ctx, key, load).value
					}
					check(p, got == "new", "%+v gave %q", lagged, got)
					synctest.Sleep(due)
				}
				return nil
			}
			if lagged.quirk == "beside a write in its slot" {
				ok(p, c.Update(p.ctx, key+" neighbour", reads))
			} else {
				ok(p, reads(p.ctx))
			}
			want := 4
			if lagged.mode == resicache.EarlyOff {
				want = 2
			}
			check(p, p.loads()-before == want, "%+v read the primary %d times", lagged, p.loads()-before)
		}
	})
}

func TestDueHitKeepsItsValueWhateverItsReloadFailsWith(t *testing.T) {
	inBubble(t, func(w *world) {
		var refusal error
		o := early(resicache.EarlySync, time.Hour)
		o.Handlers = append(o.Handlers, handler(resicache.OrderLoad-1, func(_ context.Context, r *request) resicache.Verdict {
			if refusal != nil {
				return r.Refuse(refusal)
			}
			return resicache.Continue
		}))
		c := w.plainStore(0).cache(o)
		c.warm("k", "v")
		w.makeDue("k")
		due := w.entry("k")
		for _, cause := range []error{
			resicache.ErrOverloaded, resicache.ErrLoadTimeout, resicache.ErrUnavailable, resicache.ErrClosed, resicache.ErrInvalid,
			resicache.ErrTooLarge, context.Canceled, context.DeadlineExceeded,
		} {
			for _, refusal = range []error{nil, cause} {
				w.plant("k", due)
				got := c.fetch(w.ctx, "k", func(context.Context, string) (string, error) { return "", cause }).gives(w, "v")
				check(w, got.Status == resicache.Hit && errors.Is(got.Err, cause), "after %v: got %+v", cause, got)
			}
		}
	})
}
