package resicache_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// invalidations are the ways to commit a row and make caches drop it.
var invalidations = map[string]func(c *instance, key, value string){
	"Invalidate": (*instance).changes,
	"Update":     func(c *instance, key, value string) { ok(c.w, c.Update(c.w.ctx, key, c.w.write(key, value))) },
	"Clear": func(c *instance, key, value string) {
		c.w.put(key, value)
		ok(c.w, c.Clear(c.w.ctx))
	},
}

func TestSlowLoadAfterInvalidationIsNotCached(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{NotFoundTTL: time.Hour}), w.cache(options{})
		for name, invalidate := range invalidations {
			for _, old := range []string{"old", ""} {
				key := name + old
				w.put(key, old)
				g, slow := reader.lead(key)
				invalidate(writer, key, "new")
				g.open()
				// Its own caller began before the write, and gets a real answer.
				equal(w, receive(w, slow).gives(w, old), outcome{Status: resicache.Loaded, Role: resicache.Leader, Miss: resicache.MissEmpty, Fenced: true})
				reader.loads(key, "new")
			}
		}
		equal(w, reader.Stats().FencedFills, 6)
	})
}

func TestCallerAfterInvalidationDoesNotJoinTheOldFlight(t *testing.T) {
	onEach(t, func(w *world) {
		for name, o := range map[string]options{"shared": {}, "process only": {ProcessOnly: true}} {
			reader, writer := w.cache(o), w.cache(o)
			w.put(name, "old")
			g, slow := reader.lead(name)
			writer.changes(name, "new")
			reader.loads(name, "new")
			g.open()
			receive(w, slow).gives(w, "old")
			reader.hits(name, "new")
		}
	})
}

func TestCallerThatSawANewerLeaseDoesNotJoinTheOldFlight(t *testing.T) {
	onEach(t, func(w *world) {
		c, other := w.cache(joinable(options{})), w.cache(options{})
		w.put("k", "old")
		oldGate, old := c.lead("k")
		other.changes("k", "new")
		newGate, _ := other.lead("k")
		late := c.join(w.ctx, "k", w.load)
		oldGate.open()
		receive(w, old).gives(w, "old")
		newGate.open()
		receive(w, late).gives(w, "new")
	})
}

func TestOldFlightEndsAfterItsSuccessorBegan(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(joinable(options{}))
		w.put("k", "old")
		oldGate, old := c.lead("k")
		c.changes("k", "new")
		newGate, successor := c.lead("k")
		lease := w.entry("k")
		oldGate.open()
		receive(w, old).gives(w, "old")
		equal(w, w.entry("k"), lease)

		joiner := c.join(w.ctx, "k", failing)
		newGate.open()
		receive(w, successor).gives(w, "new")
		// Had it waited on Redis rather than on the flight, this would be a hit.
		equal(w, receive(w, joiner).gives(w, "new").Status, resicache.Loaded)
	})
}

func TestLookupDoesNotJoinABatchAlreadySent(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		reader.warm("k", "old")
		g := reader.holdReply("k")
		early := reader.begin(w.ctx, "k", w.load)
		receive(w, g.entered)
		writer.changes("k", "new")
		reader.reads("k", "new") // nor does the slow reply hold it up
		g.open()
		receive(w, early).gives(w, "old")
	})
}

func TestLateCopyOfAcquireDoesNotReviveTheGrant(t *testing.T) {
	onEach(t, func(w *world) {
		reader, writer := w.cache(options{}), w.cache(options{})
		w.put("k", "old")
		late := reader.onScript(lua.Acquire, proxy.Duplicate)
		g, slow := reader.lead("k")
		writer.changes("k", "new")
		late.Remove()
		check(w, strings.HasPrefix(w.entry("k"), "1L"), "the late copy did not land")
		g.open()
		check(w, receive(w, slow).Fenced, "the stale fill landed")
		writer.loads("k", "new") // and the stray lease is gone
	})
}

func TestLateCopyOfFillDoesNotReviveTheValue(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		for key, store := range map[string]func(){
			"get": func() { c.warm("get", "old") },
			"set": func() { ok(w, c.Set(w.ctx, "set", "old")) },
		} {
			acquire, fill := c.onScript(lua.Acquire, proxy.Duplicate), c.onScript(lua.Fill, proxy.Duplicate)
			store()
			c.changes(key, "new")
			acquire.Remove()
			fill.Remove()
			equal(w, acquire.Fired()+fill.Fired(), 2)
			is(w, c.peek(key).err, resicache.ErrMiss)
		}
	})
}

func TestResentCommandsRecogniseThemselves(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		for _, script := range []*lua.Script{lua.Acquire, lua.Fill} {
			ok(w, w.redis.ScriptLoad(w.ctx, script.Source).Err())
			lost := c.fault(proxy.Rule{Fault: proxy.DropReply, ScriptSHA: script.SHA, Times: 1})
			c.warm(script.Name, "v")
			equal(w, lost.Fired(), 1)
		}
	})
}

func TestEvictedLeaseRefusesTheFill(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		w.put("k", "v")
		g, slow := c.lead("k")
		w.evict(id("k"))
		g.open()
		check(w, receive(w, slow).gives(w, "v").Fenced, "it filled without a lease")
		equal(w, w.entry("k"), "")
	})
}

func TestRefreshAfterInvalidationIsRefused(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		a.warm("k", "older")
		w.put("k", "old")
		g := w.gate()
		refresh := async(func() (r result) {
			r.value, r.err = a.Refresh(w.ctx, "k", g.load)
			return r
		})
		receive(w, g.entered)
		b.hits("k", "older") // readers keep the current value
		b.changes("k", "new")
		g.open()
		equal(w, receive(w, refresh), result{value: "old", err: resicache.ErrFenced})
		b.loads("k", "new")
	})
}

func TestSetOvertakesASlowLoad(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		w.put("k", "old")
		g, slow := a.lead("k")
		ok(w, b.Set(w.ctx, "k", "new"))
		g.open()
		check(w, receive(w, slow).Fenced, "the slow load replaced the set value")
		a.hits("k", "new")
	})
}

func TestSetOvertakenByAnInvalidationStoresNothing(t *testing.T) {
	onEach(t, func(w *world) {
		a, b := w.cache(options{}), w.cache(options{})
		held := a.onScript(lua.Fill, proxy.Latency)
		set := async(func() error { return a.Set(w.ctx, "k", "old") })
		receive(w, held.FirstFired())
		b.changes("k", "new")
		held.Remove()
		is(w, receive(w, set), resicache.ErrFenced)
		b.loads("k", "new")
	})
}

func TestRefreshKeepsTheValueOnFailureAndDropsItOnAbsence(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "v")
		_, err := c.Refresh(w.ctx, "k", failing)
		is(w, err, errOrigin)
		c.hits("k", "v")

		w.put("k", "")
		_, err = c.Refresh(w.ctx, "k", w.load)
		is(w, err, resicache.ErrNotFound)
		equal(w, w.entry("k"), "")
	})
}

func TestFlushedScriptsResendOnlyTheFailedCommands(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.cache(options{})
		ok(w, c.Invalidate(w.ctx, "k")) // both of its scripts are now cached
		count := func(script *lua.Script) *proxy.Active {
			return c.fault(proxy.Rule{Fault: proxy.Latency, Delay: time.Nanosecond, ScriptSHA: script.SHA})
		}
		c.warm("k", "old")
		unknown := c.fault(proxy.Rule{Fault: proxy.NoScript, ScriptSHA: lua.Invalidate.SHA, Times: 1})
		adds, resent := count(lua.BloomAdd), count(lua.Invalidate)
		c.changes("k", "new")
		equal(w, [3]int{unknown.Fired(), adds.Fired(), resent.Fired()}, [3]int{1, 1, 1})

		ok(w, w.servers.FlushScripts(w.ctx))
		check(w, c.loads("k", "new").Stored, "the fill failed after a real flush")
	})
}
