package lua_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func (b *bench) begin(token string) (grant string) {
	b.Helper()
	reply := b.twice(lua.BloomBegin, token, "60000", "force", "8192", "3")
	b.want(reply, "G")
	return reply[1:]
}

func (b *bench) check() string { return b.idle(lua.BloomCheck, "12345", "678") }

func TestFilterScriptsTwiceAndLate(t *testing.T) {
	ones := strings.Repeat("\xff", 1024)
	stories(t, map[string]func(*bench){
		"only a ready filter of this primary rejects": func(b *bench) {
			b.want(b.check(), "L")
			grant := b.begin(alice)
			b.want(b.check(), "B")
			b.want(b.twice(lua.BloomFinish, grant, long), "S")
			b.want(b.check(), "A")
			b.want(b.twice(lua.BloomAdd, "12345", "678"), "S")
			b.want(b.check(), "P")
			b.livesOver(time.Minute)
			b.identity = "primary2"
			b.want(b.check(), "L")
		},
		"a merge keeps what writers added": func(b *bench) {
			grant := b.begin(alice)
			b.run(lua.BloomAdd, "12345", "678")
			b.want(b.twice(lua.BloomMerge, grant, long, "0", strings.Repeat("\x00", 1024)), "S")
			b.run(lua.BloomFinish, grant, long)
			b.want(b.check(), "P")
		},
		"late copies leave a finished filter alone": func(b *bench) {
			grant := b.begin(alice)
			b.run(lua.BloomFinish, grant, long)
			b.want(b.idle(lua.BloomBegin, alice, "60000", "force", "8192", "3"), "B")
			b.want(b.idle(lua.BloomBegin, bob, "60000", "load", "8192", "3"), "B")
			b.want(b.idle(lua.BloomMerge, grant, "60000", "0", ones), "F")
			b.want(b.idle(lua.BloomDiscard, grant), "F")
			b.livesOver(time.Minute)
		},
		"late copies never finish a filter that was lost": func(b *bench) {
			grant := b.begin(alice)
			b.twice(lua.BloomDiscard, "")
			b.want(b.idle(lua.BloomAdd, "12345", "678"), "F")
			for range 2 {
				b.want(b.idle(lua.BloomMerge, grant, long, "0", ones), "F")
				b.want(b.idle(lua.BloomFinish, grant, long), "F")
				b.want(b.idle(lua.BloomDiscard, grant), "F")
				b.begin(alice) // a late copy of this, too
			}
			b.want(b.check(), "B")
			b.livesAtMost(time.Minute)
		},
	})
}
