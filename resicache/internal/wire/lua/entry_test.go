package lua_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (b *bench) acquire(token, mode, version string) (grant string) {
	b.Helper()
	reply := b.twice(lua.Acquire, token, long, mode, version)
	b.want(reply, "G"+b.identity+token)
	return reply[1:]
}

func filling(grant string) []any { return []any{grant, "1V", long, "00000600000", "", "the body"} }

func (b *bench) fill(token string) (grant, version string) {
	b.Helper()
	grant = b.acquire(token, "force", "")
	b.want(b.twice(lua.Fill, filling(grant)...), "S")
	return grant, b.stored()[50:66]
}

func (b *bench) writers() (tokens string) {
	for records := strings.TrimPrefix(b.stored(), "M"); records != ""; records = records[24:] {
		tokens += records[:11]
	}
	return tokens + "."
}

func TestEntryScriptsTwiceAndLate(t *testing.T) {
	stories(t, map[string]func(*bench){
		"a late acquire makes another grant": func(b *bench) {
			grant := b.acquire(alice, "load", "")
			b.twice(lua.Invalidate)
			b.acquire(alice, "load", "")
			b.want(b.idle(lua.Fill, filling(grant)...), "F")
		},
		"a late acquire leaves a value, a lease and a mark": func(b *bench) {
			b.fill(alice)
			b.want(b.idle(lua.Acquire, alice, long, "load", ""), "1V")
			b.want(b.idle(lua.Acquire, alice, long, "refresh", "an older version"), "B")
			b.run(lua.Invalidate)
			b.want(b.idle(lua.Acquire, alice, long, "refresh", ""), "B")
			grant := b.acquire(bob, "load", "")
			b.want(b.twice(lua.Acquire, alice, long, "load", ""), "B"+grant)
			b.run(lua.Mark, bob, long, "")
			b.want(b.idle(lua.Acquire, alice, long, "force", ""), "M")
		},
		"a late fill stores nothing": func(b *bench) {
			grant, _ := b.fill(alice)
			for _, next := range []func(){
				func() { b.fill(bob) }, func() { b.run(lua.Invalidate) },
				func() { b.acquire(bob, "load", "") }, func() { b.run(lua.Mark, bob, long, "") },
			} {
				next()
				b.want(b.idle(lua.Fill, filling(grant)...), "F")
			}
		},
		"a late renew or release touches only its own grant": func(b *bench) {
			grant := b.acquire(alice, "load", "")
			b.want(b.twice(lua.Renew, grant, "1200000"), "S")
			b.livesOver(10 * time.Minute)
			for _, next := range []func(){
				func() { b.run(lua.Fill, filling(grant)...) },
				func() { b.run(lua.Invalidate); b.acquire(bob, "load", "") },
			} {
				next()
				b.want(b.idle(lua.Renew, grant, "1200000"), "F")
				b.want(b.idle(lua.Release, alice, "drop"), "F")
				b.livesAtMost(10 * time.Minute)
			}
			b.want(b.run(lua.Release, bob, "drop"), "S")
			b.want(b.idle(lua.Release, bob, "drop"), "F")
			b.want(b.stored(), "")
		},
		"a refresh grant never touches the TTL, and backs off": func(b *bench) {
			_, version := b.fill(alice)
			grant := b.acquire(bob, "refresh", version)
			b.want(b.run(lua.Renew, grant, "1200000"), "S")
			b.livesAtMost(10 * time.Minute)
			b.want(b.run(lua.Release, bob, long), "S")
			b.want(b.idle(lua.Release, bob, "drop"), "F")
			b.want(b.idle(lua.Fill, filling(grant)...), "F")
			b.want(b.idle(lua.Acquire, alice, long, "refresh", version), "B")
		},
		"a late shorten spares a newer value": func(b *bench) {
			_, version := b.fill(alice)
			b.want(b.run(lua.Shorten, version, "60000"), "S")
			b.want(b.idle(lua.Shorten, version, "60000"), "F")
			b.livesAtMost(time.Minute)
			b.fill(bob)
			b.want(b.idle(lua.Shorten, version, "60000"), "F")
			b.livesOver(time.Minute)
		},
		"a late invalidate or unmark keeps other marks": func(b *bench) {
			for _, token := range []string{alice, bob, alice} {
				b.want(b.run(lua.Mark, token, long, ""), "S")
			}
			b.want(b.writers(), alice+bob+".")
			b.twice(lua.Unmark, alice)
			b.idle(lua.Invalidate)
			b.want(b.writers(), bob+".")
			b.twice(lua.Unmark, bob)
			b.want(b.stored(), "")
		},
		"a late mark costs a miss, and shortens no mark": func(b *bench) {
			b.fill(bob)
			b.run(lua.Mark, alice, long, "")
			b.idle(lua.Mark, alice, "1000", "")
			b.livesOver(time.Minute)
			b.livesAtMost(10 * time.Minute)
			b.run(lua.Mark, inDoubt, long, alice)
			b.run(lua.Mark, inDoubt, long, alice)
			b.idle(lua.Unmark, alice)
			b.want(b.writers(), inDoubt+".")
		},
		"a key has at most 1024 writers": func(b *bench) {
			b.together(lua.Mark, operations(1024, marking))
			b.want(b.idle(lua.Mark, bob, long, ""), "F")
		},
		"another primary's value and lease do not count, but its mark does": func(b *bench) {
			b.fill(alice)
			b.identity = "primary2"
			b.acquire(bob, "load", "")
			b.identity = "primary3"
			b.acquire(alice, "load", "")
			b.run(lua.Mark, bob, long, "")
			b.identity = "primary4"
			b.want(b.idle(lua.Acquire, alice, long, "load", ""), "M")
		},
	})
}
