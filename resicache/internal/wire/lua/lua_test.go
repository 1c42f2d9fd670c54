package lua_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	alice, bob, inDoubt = "aliceAAAAAA", "bobBBBBBBBB", "-----------"
	long                = "600000" // milliseconds that no test outlasts
)

// bench runs scripts on one key, as a client of one primary.
type bench struct {
	*testing.T
	servers    *server.Deployment
	rdb        redis.UniversalClient
	key        string
	identity   string
	youngUntil int64
}

func newBench(t *testing.T, servers *server.Deployment) *bench {
	rdb := servers.TestClient(t, func(o *redis.UniversalOptions) { o.ReadTimeout = time.Minute })
	return &bench{T: t, servers: servers, rdb: rdb, key: "k", identity: "primary1"}
}

// stories runs each story on a key of its own, on miniredis and on a real server.
func stories(t *testing.T, all map[string]func(*bench)) {
	for name, launcher := range map[string]server.Launcher{"miniredis": server.Miniredis{}, "redis": nil} {
		t.Run(name, func(t *testing.T) {
			shared := newBench(t, server.ForTest(t, server.Options{Launcher: launcher}))
			for name, story := range all {
				t.Run(name, func(t *testing.T) {
					b := *shared
					b.T = t
					b.key = name
					story(&b)
				})
			}
		})
	}
}

func (b *bench) channels() string { return b.key + ":" }

func (b *bench) sharedArgs() []any { return []any{b.identity, "1", b.channels(), b.youngUntil} }

// fillServer has the server refuse whatever takes more memory.
func (b *bench) fillServer() {
	b.Helper()
	if err := b.servers.LimitMemory(b.Context(), 1, "noeviction"); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) run(script *lua.Script, args ...any) string {
	b.Helper()
	keys := []string{b.key}
	if script.Is(lua.Scratch) {
		keys = append(keys, b.key+":a", b.key+":b")
	}
	reply, err := b.rdb.Eval(b.Context(), script.Source, keys, append(b.sharedArgs(), args...)...).Result()
	if err != nil {
		b.Fatal(err)
	}
	if list, many := reply.([]any); many {
		reply = list[0]
	}
	return fmt.Sprint(reply)
}

func (b *bench) stored() string { return b.rdb.Get(b.Context(), b.key).Val() }

func (b *bench) want(got, prefix string) {
	b.Helper()
	if !strings.HasPrefix(got, prefix) || prefix == "" && got != "" {
		b.Fatalf("got %q, want %q", got, prefix)
	}
}

// idle runs a script that must change nothing, and returns its reply.
func (b *bench) idle(script *lua.Script, args ...any) string {
	b.Helper()
	before := b.stored()
	reply := b.run(script, args...)
	if after := b.stored(); after != before {
		b.Fatalf("%s changed %q to %q", script.Name, before, after)
	}
	return reply
}

// twice runs a script, and then a copy that must change nothing and reply the same.
func (b *bench) twice(script *lua.Script, args ...any) string {
	b.Helper()
	reply := b.run(script, args...)
	b.want(b.idle(script, args...), reply)
	return reply
}

func (b *bench) livesAtMost(limit time.Duration) {
	b.Helper()
	if ttl := b.rdb.PTTL(b.Context(), b.key).Val(); ttl <= 0 || ttl > limit {
		b.Fatalf("the TTL is %v, want up to %v", ttl, limit)
	}
}

func (b *bench) livesOver(limit time.Duration) {
	b.Helper()
	if ttl := b.rdb.PTTL(b.Context(), b.key).Val(); ttl <= limit {
		b.Fatalf("the TTL is %v, want over %v", ttl, limit)
	}
}
