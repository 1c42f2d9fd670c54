package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/resicache"
)

// read begins a Get, a GetMany, a Peek or a Refresh, whose answers are checked and then handed to got.
func (w *world) read(c *call, got func(result)) {
	w.log(idsOf(c.keys), "%v of %v begins", c, list[*key](c.keys))
	if c.kind == "Refresh" && c.in.hasBacklog() {
		c.in.owed = time.Now()
	}
	promised := each(c.keys, func(k *key) model.Read { return k.BeginRead(c.in.number) })
	sightings := each(c.keys, func(k *key) sighting { return w.sight(c.in, k) })
	cache, names, load := c.in.caches[c.keys[0].cache], namesOf(c.keys), w.loader(c)
	w.begin(c, func(c *call) func() {
		var r result
		switch c.kind {
		case "Get":
			r = cache.fetch(c.ctx, names[0], load)
		case "GetMany":
			r = cache.getMany(c.ctx, names, load)
		case "Peek":
			r = cache.peek(c.ctx, names[0])
		case "Refresh":
			r = cache.refresh(c.ctx, names[0], load)
		}
		return func() {
			w.checkRead(c, promised, r)
			for i, name := range names {
				w.checkVouched(c, w.valueIn(r.texts[name]), sightings[i])
			}
			got(r)
		}
	})
}

func ignore(result) {}

func (w *world) checkRead(c *call, promised []model.Read, r result) {
	failed := r.err != nil && !errors.Is(r.err, resicache.ErrNotFound)
	w.reachOutcome(r.outcome)
	for i, k := range c.keys {
		if text, found := r.texts[k.name]; found || !failed {
			answer := w.answerOf(c.name, c.in, k, text, found)
			w.log([]string{k.id}, "%v returns %v for %v (%v)", c, answer, k, outcome(r.outcome))
			w.checkAnswer(c, k, promised[i], answer, r.outcome)
		}
	}
	w.checkSource(c, c.keys[0], r)
	if failed {
		w.log(idsOf(c.keys), "%v fails: %v", c, firstLine{r.err})
		w.checkFailure(c, r.err)
	}
}

// checkSource checks where the answer to a read of one key came from, even if it happens to be current.
func (w *world) checkSource(c *call, k *key, r result) {
	switch {
	case r.outcome.Local:
		w.checkCopy(c.in, k, r, c.began)
	case r.outcome.Status == resicache.Hit && w.outlivesItsPrimary(w.valueIn(r.texts[k.name]), c.began):
		w.violate("P1", k.id, "%v was served %v from a primary that had been replaced, or had lost writes", c, k)
	case r.outcome.Miss == resicache.MissCorrupt && !k.damaged:
		w.violate("P3", k.id, "%v took the entry of %v for corrupt", c, k)
	}
}

// outlivesItsPrimary reports whether the primary that stored a value, if any, had been replaced before a time.
func (w *world) outlivesItsPrimary(v *value, at time.Time) bool {
	return v != nil && !w.replaced[v.storedOn].IsZero() && w.replaced[v.storedOn].Before(at)
}

// answerOf returns what a text stands for, with all the tags whose writes it must respect.
func (w *world) answerOf(who string, in *instance, k *key, text string, found bool) model.Answer {
	if !found {
		return w.absence(k, w.keyTags(in, k))
	}
	v := w.valueIn(text)
	switch {
	case v == nil:
		w.violate("P1", k.id, "%s got %q for %v, which no loader returned", who, text, k)
	case v.key != k:
		w.violate("P1", k.id, "%s got the value of %v for %v", who, v.key, k)
	case v.by.bytes != in.bytes || w.hasTags(v.by, k.cache) != w.hasTags(in, k.cache):
		w.violate("P1", k.id, "%s got a value of another shape for %v, which %v had loaded", who, k, v.by)
	case len(w.keyTags(v.by, k)) < len(w.keyTags(in, k)):
		w.violate("P1", k.id, "%s got a value for %v that lacks the tags of its key", who, k)
	case v.fromReplica != nil:
		w.checkQuiet(v.fromReplica, k, tagIDs(v.Tags))
	}
	return model.Answer{Version: v.Version, Tags: slices.Concat(w.keyTags(in, k), v.Tags)}
}

// absence has no tags where there may be a filter: a write of a tag adds no key to that.
func (w *world) absence(k *key, tags []string) model.Answer {
	if w.hasBloom(k.cache) {
		tags = nil
	}
	return model.Answer{Absent: true, Tags: tags}
}

func (w *world) checkAnswer(c *call, k *key, promised model.Read, answer model.Answer, o resicache.Outcome) {
	err := promised.Check(answer)
	switch {
	case err == nil:
	case w.mayBeStale(c.began):
		w.reach("stale read under two primaries", true)
	case o.Status == resicache.Rejected:
		w.violate("P6", k.id, "the filter rejected %v for %v: %v", k, c, err)
	default:
		w.violate("P1 or P2", k.id, "%v returned a stale %v: %v", c, k, err)
	}
}

// checkFailure is P5: a read fails only for a cause that is not Redis.
func (w *world) checkFailure(c *call, err error) {
	in := c.in
	is := func(target error) bool { return errors.Is(err, target) }
	_, panicked := errors.AsType[*resicache.PanicError](err)
	cause, excused := "", false
	switch {
	case is(resicache.ErrClosed) || in.closing && is(context.Canceled):
		cause, excused = "Close", in.closing
	case is(resicache.ErrMiss):
		cause, excused = "a miss", c.kind == "Peek"
	case is(errOrigin) || panicked:
		cause, excused = "its loader", slices.ContainsFunc(c.keys, func(k *key) bool { return !in.loadFailed[k].Before(c.began) })
	case is(resicache.ErrOverloaded):
		cause, excused = "the load limit", !in.crowded.Before(c.began) || w.isCrowded(in)
	case is(resicache.ErrLoadTimeout):
		cause, excused = "the load timeout", w.LoadTimeout < time.Minute
	case is(context.DeadlineExceeded) && c.hurried:
		cause, excused = "its deadline", c.contended || !in.heldUp.Before(c.began) || w.isCrowded(in)
	case c.ctx.Err() != nil && is(c.ctx.Err()):
		cause, excused = "its caller", true
	case c.kind == "Refresh":
		cause, excused = "a Refresh that was not stored", is(resicache.ErrFenced) || c.mayFail() || !in.owed.Before(c.began)
	}
	if !excused {
		w.violate("P5", c.keys[0].id, "%v failed with no cause but Redis: %v", c, firstLine{err})
	}
	w.reach("read failed by "+cause, true)
}

// mayFail reports whether a call that needs Redis has had a reason to fail.
func (c *call) mayFail() bool {
	return c.in.harmedSince(c.began) || c.in.closing || c.ctx.Err() != nil || c.kind == "Clear" && c.in.blindScans
}

// checkWaiting is P5's bound on time: while no loader runs, a read waits only for another's lease, and for Redis.
func (w *world) checkWaiting(c *call) {
	isRead := c.kind == "Get" || c.kind == "GetMany" || c.kind == "Peek"
	if !isRead || c.in.crashed || len(w.loadsOn(c.in)) > 0 {
		return
	}
	if waited := time.Since(later(c.began, c.in.loadEnded)); waited > 2*w.MaxWait+8*w.Timeout {
		w.violate("P5", c.keys[0].id, "%v has waited for %v with no loader running", c, waited.Round(ms))
	}
}

// checkBreaker checks that no read waits for a primary which its store has found to be down.
func (w *world) checkBreaker(in *instance) {
	if w.redis.IsCluster() || in.store.Health().OpenBreakers == 0 {
		return
	}
	w.reach("breaker open", true)
	c := w.newCall(step{dice: in.dice, in: in}, "Peek", w.hot[:1])
	w.read(c, func(result) {
		if waited := time.Since(c.began); waited > 0 {
			w.violate("P5", "", "%v waited %v for Redis, though the breaker was open", c, waited)
		}
	})
}

// set gives Set the current value, and keeps writers off the key meanwhile.
func (w *world) set(c *call) {
	k := c.keys[0]
	k.setters++
	text := w.textOf(&value{Answer: k.Origin(), key: k, by: c.in})
	w.log([]string{k.id}, "%v of %v to %v begins", c, k, k.Origin())
	w.begin(c, func(c *call) func() {
		err := c.in.caches[k.cache].set(c.ctx, k.name, text)
		return func() {
			k.setters--
			w.log([]string{k.id}, "%v returns %v", c, err)
		}
	})
}

// firstLine prints an error without the stack of a panic.
type firstLine struct{ error }

func (f firstLine) Error() string {
	line, _, _ := strings.Cut(f.error.Error(), "\n")
	return line
}

// outcome prints how a read was answered.
type outcome resicache.Outcome

func (o outcome) String() string {
	if o.Local {
		return "local hit"
	}
	return fmt.Sprintf("%v, role %v, miss %v", o.Status, o.Role, o.Miss)
}
