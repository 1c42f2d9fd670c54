package resicache_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
)

// user makes an ACL user with these rules, and returns the client option that logs in as it.
func (w *world) user(rules string) func(*redis.UniversalOptions) {
	command := []any{"ACL", "SETUSER", "app", "on", ">test"}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	for _, n := range w.servers.Nodes() {
		ok(w, n.Admin().Do(w.ctx, command...).Err())
	}
	return asApp
}

func asApp(o *redis.UniversalOptions) { o.Username, o.Password = "app", "test" }

func TestFullServerStillInvalidates(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.cache(options{})
		guarded := w.guarded(options{})
		ok(w, guarded.RebuildBloom(w.ctx))
		for name := range invalidations {
			c.warm(name, "old")
		}
		ok(w, w.servers.LimitMemory(w.ctx, 1, "noeviction"))
		c.hits("Update", "old")

		c.changes("created", "v")
		guarded.bypasses("created", "v")
		guarded.readsAs(resicache.Rejected, "never", "")
		for _, name := range []string{"Invalidate", "Update", "Clear"} {
			invalidations[name](c, name, "new")
			c.bypasses(name, "new")
		}
		ok(w, c.Update(w.ctx, "cold", func(context.Context) error {
			equal(w, c.peek("cold").Miss, resicache.MissMarked)
			return nil
		}))
		is(w, c.Set(w.ctx, "k", "v"), resicache.ErrUnavailable)
		equal(w, c.Health().OpenBreakers, 0)

		ok(w, w.servers.LimitMemory(w.ctx, 0, "noeviction"))
		c.warm("k", "v")
	})
}

func TestFullServerStillReachesLocalTiers(t *testing.T) {
	onReal(t, func(w *world) {
		reader := w.cache(options{LocalEntries: 10})
		reader.holds("k", "old")
		ok(w, w.servers.LimitMemory(w.ctx, 1, "noeviction"))
		w.evict(rosterKey)
		w.cache(options{}).changes("k", "new")
		reader.reads("k", "new")
	})
}

func TestUserWithoutChannelsHasACacheButNoTier(t *testing.T) {
	onReal(t, func(w *world) {
		login := w.user("~* resetchannels +@all")
		a, b := w.store(storeOptions{}, login).cache(options{LocalEntries: 10}), w.store(storeOptions{}, login).cache(options{})
		w.put("k", "old")
		g, leader := a.lead("k")
		waiter := b.begin(w.ctx, "k", failing)
		w.awaitWaiter("k")
		g.open()
		check(w, receive(w, leader).Stored, "the fill failed with its wake-up")
		receive(w, waiter).gives(w, "old")
		for name, invalidate := range invalidations {
			invalidate(b, "k", name)
			a.loads("k", name)
			a.hits("k", name) // a copy would come from this
			check(w, !a.hits("k", name).Local, "a deaf store kept a copy")
		}
		eventually(w, "Health names the ACL", func() bool {
			h := a.Health()
			return h.Subscription != nil && h.LocalTier != nil && strings.Contains(h.LocalTier.Error(), "ACL")
		})
	})
}

func TestWriterWithoutChannelsStillLeavesNoStaleCopy(t *testing.T) {
	onReal(t, func(w *world) {
		reader := w.cache(options{LocalEntries: 10})
		writer := w.store(storeOptions{}, w.user("~* resetchannels +@all")).cache(options{})
		reader.holds("k", "old")
		writer.changes("k", "new")
		reader.reads("k", "new")
	})
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestUserWithoutScriptsIsToldWhyNothingIsCached(t *testing.T) {
	onReal(t, func(w *world) {
		lines := make(lineWriter, 100)
		log := resicache.LogObserver(slog.New(slog.NewTextHandler(lines, nil)))
		c := w.store(storeOptions{Observers: []resicache.Observer{log}}, w.user("~* &* +@all -@scripting")).cache(options{})
		w.put("k", "v")
		c.bypasses("k", "v")
		mentions(w, fmt.Sprintf("%+v", c.Health()), "+eval")
		mentions(w, receive(w, lines), "caching_stopped", "+eval")

		w.user("+@all")
		c.settles("k", "v")
		eventually(w, "Health is clean", func() bool { return c.Health() == resicache.Health{} })
		eventually(w, "observers are told", func() bool { return strings.Contains(receive(w, lines), "caching_resumed") })
	})
}

func TestCommandThatAScriptIsDeniedShowsInHealth(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.store(storeOptions{}, w.user("~* &* +@all -setrange")).cache(options{})
		c.warm("k", "v")
		is(w, c.Set(w.ctx, "k", "v"), resicache.ErrUnavailable)
		mentions(w, fmt.Sprintf("%+v", c.Health()), "denies the script acquire")
	})
}

func TestDeniedKeysAreNotQuoted(t *testing.T) {
	onReal(t, func(w *world) {
		c := w.store(storeOptions{}, w.user("~rc:{* &* +@all")).cache(options{})
		c.unwell = true
		w.put("s3cret", "v")
		for _, err := range []error{c.loads("s3cret", "v").Err, c.Set(w.ctx, "s3cret", "v"), c.Invalidate(w.ctx, "s3cret")} {
			is(w, err, resicache.ErrUnavailable)
			keepsSecret(w, err.Error())
		}
	})
}

func TestReplicaIsNeverRead(t *testing.T) {
	on(t, server.Options{Topology: server.Sentinel}, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		primary, replica := w.servers.Nodes()[0], w.servers.Nodes()[1]
		ok(w, w.servers.Sync(w.ctx, primary))
		w.put("k", "new")
		for _, login := range []func(*redis.UniversalOptions){func(*redis.UniversalOptions) {}, w.user("~* &* +@all -info")} {
			misled := w.store(storeOptions{}, login, func(o *redis.UniversalOptions) {
				o.MasterName, o.Addrs = "", []string{replica.Addr()}
			}).cache(options{})
			misled.bypasses("k", "new")
			err := misled.peek("k").Err
			check(w, strings.Contains(err.Error(), "replica") || strings.Contains(err.Error(), "breaker"), "error %v", err)
			check(w, misled.Health().Redis != nil, "Health is silent")
		}
	})
}

func TestClientProtocolsAndDatabases(t *testing.T) {
	onEach(t, func(w *world) {
		resp2 := w.store(storeOptions{}, func(o *redis.UniversalOptions) { o.Protocol = 2 }).cache(options{LocalEntries: 10, NotFoundTTL: time.Hour})
		elsewhere := w.store(storeOptions{}, func(o *redis.UniversalOptions) { o.DB = 1 }).cache(options{})
		resp2.holds("k", "old")
		resp2.loads("absent", "")
		equal(w, resp2.many("k", "absent", "cold"), map[string]string{"k": "old"})
		elsewhere.loads("k", "old")
		ok(w, elsewhere.Clear(w.ctx))
		resp2.hits("k", "old")
		w.cache(options{}).changes("k", "new")
		resp2.loads("k", "new")
	})
}
