package lua_test

import (
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const inVain = "1N"

// loadInVain ends a load of alice's that bob has waited for. The entry that it leaves is then made to last.
func (b *bench) loadInVain() {
	b.Helper()
	grant := b.acquire(alice, "load", "")
	b.want(b.twice(lua.Acquire, bob, long, "load", ""), "B"+grant)
	b.releaseInVain(alice)
}

// releaseInVain is one transaction, so that a slow machine cannot let the entry expire.
func (b *bench) releaseInVain(token string) {
	b.Helper()
	tx := b.rdb.TxPipeline()
	tx.Eval(b.Context(), lua.Release.Source, []string{b.key}, append(b.sharedArgs(), token, "drop", "1")...)
	ttl := tx.PTTL(b.Context(), b.key)
	tx.PExpire(b.Context(), b.key, time.Hour)
	if _, err := tx.Exec(b.Context()); err != nil {
		b.Fatal(err)
	}
	b.want(b.stored(), inVain)
	if ttl.Val() <= 0 || ttl.Val() > time.Second {
		b.Fatalf("the TTL is %v, want up to a second", ttl.Val())
	}
}

func TestReleaseInVain(t *testing.T) {
	stories(t, map[string]func(*bench){
		"with no waiter it leaves nothing": func(b *bench) {
			b.acquire(alice, "load", "")
			b.want(b.run(lua.Release, alice, "drop", "1"), "S")
			b.want(b.stored(), "")
		},
		"the next lease tells its waiters, and passes it on": func(b *bench) {
			b.loadInVain()
			grant := b.acquire(bob, "load", "")
			b.want(b.twice(lua.Acquire, alice, long, "load", ""), "N"+grant)
			b.releaseInVain(bob)
		},
		"a lease that nobody has met passes it on": func(b *bench) {
			b.loadInVain()
			b.acquire(bob, "load", "")
			b.releaseInVain(bob)
		},
		"a copy changes nothing, however late": func(b *bench) {
			b.loadInVain()
			b.want(b.idle(lua.Release, alice, "drop", "1"), "F")
			for _, next := range []func(){
				func() { b.acquire(bob, "load", "") },
				func() { b.run(lua.Acquire, alice, long, "load", "") },
				func() { b.fill(bob) },
				func() { b.run(lua.Mark, bob, long, "") },
			} {
				next()
				b.want(b.idle(lua.Release, alice, "drop", "1"), "F")
			}
		},
		"a write or another release ends it": func(b *bench) {
			for _, end := range []func(){
				func() { b.run(lua.Invalidate) },
				func() { b.run(lua.Unmark, bob) },
				func() {
					b.acquire(bob, "load", "")
					b.run(lua.Acquire, alice, long, "load", "")
					b.run(lua.Release, bob, "drop", "")
				},
			} {
				b.loadInVain()
				end()
				b.want(b.stored(), "")
			}
			b.loadInVain()
			b.run(lua.Mark, bob, long, "")
			b.want(b.writers(), bob+".")
		},
	})
}

func TestReleaseInVainOnAFullServer(t *testing.T) {
	b := newBench(t, server.ForTest(t, server.Options{}))
	b.acquire(alice, "load", "")
	b.run(lua.Acquire, bob, long, "load", "")
	b.fillServer()
	b.want(b.run(lua.Release, alice, "drop", "1"), "S")
	if stored := b.stored(); stored != inVain && stored != "" { // it lasts only a second
		t.Fatalf("the entry is %q", stored)
	}
}
