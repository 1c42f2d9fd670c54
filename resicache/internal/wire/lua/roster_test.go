package lua_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (b *bench) heartbeat(known, member string) []string {
	return strings.Fields(b.run(lua.Heartbeat, known, member))
}

// list keeps a member listed for longer than any heartbeat would, so that no pause of the machine matters.
func (b *bench) list(member string) {
	b.heartbeat("", member)
	b.rdb.HSet(b.Context(), b.key, "@"+member, "1 9000000000000")
}

func (b *bench) listen(channel string) (next func() string) {
	sub := b.rdb.Subscribe(b.Context(), b.channels()+channel)
	b.Cleanup(func() { _ = sub.Close() })
	if _, err := sub.Receive(b.Context()); err != nil {
		b.Fatal(err)
	}
	return func() string {
		message, err := sub.ReceiveMessage(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		return message.Payload
	}
}

func (b *bench) wantSettled(want bool) {
	b.Helper()
	if settled := b.rdb.HGet(b.Context(), b.key, "settled").Val(); (settled == "0") != want {
		b.Fatalf("settled is %s", settled)
	}
}

func TestRosterScriptsTwiceAndLate(t *testing.T) {
	stories(t, map[string]func(*bench){
		"an idle roster stays idle": func(b *bench) {
			first := b.run(lua.Heartbeat, "", "")
			b.want(first[24:], " 0 0 0")
			b.want(b.run(lua.Heartbeat, "", ""), first)
			b.want(b.run(lua.Announce, "", bob, "a change"), first[:24]+" 0 0")
		},
		"a copy of an announcement is one more, with no gap": func(b *bench) {
			b.list(alice)
			incarnation, next := b.heartbeat("", "")[0], b.listen("changes")
			for sequence := 1; sequence <= 2; sequence++ {
				b.want(b.run(lua.Announce, incarnation, bob, "a change"), fmt.Sprint(incarnation, " ", sequence, " 0 ", alice))
				b.want(next(), fmt.Sprintf("%s%016d%sa change", incarnation, sequence, bob))
			}
		},
		"a copy of an acknowledgement says the same": func(b *bench) {
			next := b.listen("acks:" + bob)
			for range 2 {
				b.run(lua.Acknowledge, bob, "a position")
				b.want(next(), "a position")
			}
		},
		"leave removes only its member": func(b *bench) {
			b.list(alice)
			b.list(bob)
			b.twice(lua.Leave, alice)
			reply := strings.Fields(b.run(lua.Announce, "", alice, "a change"))
			b.want(fmt.Sprint(len(reply), reply[3]), "5"+bob)
		},
		"leave tells a member that listens": func(b *bench) {
			b.want(b.run(lua.Leave, alice), "U")
			next := b.listen("acks:" + alice)
			b.want(b.run(lua.Leave, alice), "S")
			b.want(next(), "left")
		},
		"a late leave makes no roster": func(b *bench) {
			b.run(lua.Leave, alice)
			b.want(b.rdb.Type(b.Context(), b.key).Val(), "none")
		},
		"a late heartbeat unsettles a roster that it does not know": func(b *bench) {
			old := b.heartbeat("", alice)[0]
			b.rdb.Del(b.Context(), b.key)
			b.heartbeat("", "")
			b.wantSettled(true)
			b.heartbeat(old, alice)
			b.wantSettled(false)
		},
		"a listener unsettles a new roster": func(b *bench) {
			b.listen("changes")
			b.heartbeat("", "")
			b.wantSettled(false)
		},
		"another primary's roster is born again, unsettled": func(b *bench) {
			b.list(alice)
			b.identity = "primary2"
			b.want(b.heartbeat("", "")[0], "primary2")
			b.wantSettled(false)
		},
		"a key of another type is replaced": func(b *bench) {
			b.rdb.Set(b.Context(), b.key, "junk", 0)
			b.want(b.heartbeat("", alice)[0], "primary1")
		},
	})
}
