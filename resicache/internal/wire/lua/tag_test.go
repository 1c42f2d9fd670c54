package lua_test

import (
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (b *bench) pin(token, life string) (version string) {
	b.Helper()
	const stampSize = 16
	version = b.run(lua.TagPin, token, life)[stampSize:]
	b.want(b.stored(), "1T"+version)
	return version
}

func (b *bench) wantAnotherVersion(old string) {
	b.Helper()
	b.want(b.stored(), "1T"+b.identity)
	if b.stored() == "1T"+old {
		b.Fatalf("the tag still has the version %q", old)
	}
}

func TestTagScriptsTwiceAndLate(t *testing.T) {
	stories(t, map[string]func(*bench){
		"a pin keeps the version, and never shortens a life": func(b *bench) {
			version := b.pin(alice, "60000")
			b.want(b.pin(bob, long), version)
			b.want(b.pin(bob, "1000"), version)
			b.livesOver(time.Minute)
		},
		"a late pin brings no version back": func(b *bench) {
			version := b.pin(alice, long)
			b.rdb.Del(b.Context(), b.key)
			b.pin(alice, long)
			b.wantAnotherVersion(version)
		},
		"each copy of a renewal gives a new version": func(b *bench) {
			b.pin(alice, long)
			for range 2 {
				version := b.stored()[2:]
				b.want(b.run(lua.TagRenew, bob, "60000"), "S")
				b.wantAnotherVersion(version)
			}
			b.livesAtMost(time.Minute)
		},
		"a renewal leaves a missing tag missing": func(b *bench) {
			b.want(b.idle(lua.TagRenew, bob, long), "S")
			b.want(b.stored(), "")
		},
		"a tag has no version until its last mark is gone": func(b *bench) {
			version := b.pin(alice, long)
			b.run(lua.Mark, alice, long, "")
			b.run(lua.Mark, bob, long, "")
			b.twice(lua.TagRenew, alice, long)
			b.want(b.idle(lua.TagPin, alice, long), "M")
			b.run(lua.TagRenew, bob, long)
			b.wantAnotherVersion(version)
		},
		"another primary's version does not count": func(b *bench) {
			version := b.pin(alice, long)
			b.identity = "primary2"
			b.pin(alice, long)
			b.wantAnotherVersion(version)
		},
		"a young primary's version lives for a second": func(b *bench) {
			b.youngUntil = b.rdb.Time(b.Context()).Val().Add(time.Hour).UnixMilli()
			for _, script := range []*lua.Script{lua.TagPin, lua.TagPin, lua.TagRenew} {
				b.run(script, alice, long)
				if ttl := b.rdb.PTTL(b.Context(), b.key).Val(); ttl > time.Second {
					b.Fatalf("after %s the TTL is %v", script.Name, ttl)
				}
			}
		},
	})
}

func TestCarryingAnotherShape(t *testing.T) {
	stories(t, map[string]func(*bench){
		"only the acquire that replaces a value replies it": func(b *bench) {
			_, version := b.fill(alice)
			entry := b.stored()
			b.want(b.idle(lua.Acquire, bob, long, "carry", "an older version"), entry)
			reply := b.run(lua.Acquire, bob, long, "carry", version)
			b.want(reply, "R"+b.stored()[2:37]+entry)
			b.want(b.idle(lua.Acquire, bob, long, "carry", version), "G")
			b.run(lua.Invalidate)
			b.want(b.run(lua.Acquire, bob, long, "carry", version), "G")
		},
		"another primary's value is not carried": func(b *bench) {
			_, version := b.fill(alice)
			b.identity = "primary2"
			b.want(b.run(lua.Acquire, bob, long, "carry", version), "G")
		},
		"a fill ends with what it carries": func(b *bench) {
			deadline := b.rdb.Time(b.Context()).Val().Add(time.Minute).UnixMilli()
			b.want(b.twice(lua.Fill, b.acquire(alice, "load", ""), "2V", long, "00000600000", deadline, "sections"), "S")
			b.livesAtMost(time.Minute)
			if fresh := b.stored()[66:77]; fresh > "00000060000" {
				b.Fatalf("it is fresh for %s ms", fresh)
			}
		},
	})
}
