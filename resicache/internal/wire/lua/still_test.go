package lua_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The clock of a still server, in milliseconds and as a stamp, and its identity and another's.
// The clock is on no round number, so that any rounding of it shows.
const (
	now             int64 = 1_700_000_000_056
	stamp                 = "1700000000056789"
	here, elsewhere       = "primary1", "primary2"
)

// primary is what a caller tells each script about the server.
type primary struct {
	identity   string
	fenced     bool
	youngUntil int64
}

var mature = primary{identity: here, fenced: true}

func (p primary) trusts(grant string) bool { return !p.fenced || strings.HasPrefix(grant, p.identity) }

// still is a server whose clock stands still, so that a test can put any deadline exactly on it.
type still struct {
	*testing.T
	primary
	mini *miniredis.Miniredis
	rdb  *redis.Client

	full      bool              // it is at its maxmemory, and so takes more only from a script that has written
	migrating bool              // its slots move, so a key that a script has deleted is out of that script's reach
	refusals  map[string]string // errors, by command
	info      map[string]string // by section
	listeners int               // of any channel
	published []string          // each channel and message, in the last run
	written   bool
	deleted   []string
}

func newStill(t *testing.T) *still {
	s := &still{T: t, primary: mature, mini: miniredis.NewMiniRedis()}
	s.mini.SetTime(time.UnixMicro(1000*now + 789))
	s.rdb = redis.NewClient(&redis.Options{
		Addr: "127.0.0.1:0", ReadTimeout: -1, MaxRetries: -1,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return s.mini.Dial() },
	})
	t.Cleanup(s.mini.Close)
	t.Cleanup(func() { _ = s.rdb.Close() })
	if err := s.rdb.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	s.mini.Server().SetPreHook(s.intercept)
	return s
}

// intercept reports whether it has answered a command.
func (s *still) intercept(client *miniserver.Peer, command string, args ...string) bool {
	grows := slices.Contains([]string{"SET", "SETRANGE", "SETBIT", "BITOP", "HSET", "HINCRBY"}, command)
	switch {
	case s.refusals[command] != "":
		client.WriteError(s.refusals[command])
	case grows && s.full && !s.written:
		client.WriteError("OOM command not allowed when used memory > 'maxmemory'")
	case s.migrating && len(args) > 0 && slices.Contains(s.deleted, args[0]):
		client.WriteError("ERR Script attempted to access a non local key in a cluster node")
	case command == "INFO":
		client.WriteBulk(s.info[args[0]])
	case command == "PUBLISH":
		s.published = append(s.published, args[0]+" "+args[1])
		client.WriteInt(s.listeners)
	default:
		s.written = s.written || grows || command == "PEXPIRE" || command == "DEL"
		if command == "DEL" {
			s.deleted = append(s.deleted, args...)
		}
		return false
	}
	return true
}

// try returns a script's replies, whether it gives one or a list.
func (s *still) try(script *lua.Script, keys []string, args ...any) ([]string, error) {
	if script.Is(lua.Scratch) {
		keys = []string{keys[0], "ours", "theirs"}
	}
	s.published = nil
	s.written = false
	s.deleted = nil
	cmd := s.rdb.Eval(s.Context(), script.Source, keys, append([]any{s.identity, s.fenced, "", s.youngUntil}, args...)...)
	if reply, single := cmd.Val().(string); single {
		return []string{reply}, nil
	}
	return cmd.StringSlice()
}

// run joins the replies with commas.
func (s *still) run(script *lua.Script, keys []string, args ...any) string {
	s.Helper()
	replies, err := s.try(script, keys, args...)
	if err != nil {
		s.Fatal(err)
	}
	return strings.Join(replies, ",")
}

// stored is a string, and its TTL in milliseconds or 0 for none.
type stored struct {
	text string
	life int64
}

func (v stored) String() string { return fmt.Sprintf("%q for %d ms", v.text, v.life) }

// otherType stands for a key that is no string.
const otherType = "a list"

func (s *still) put(key string, v stored) {
	s.mini.Del(key)
	switch v.text {
	case "":
		return
	case otherType:
		_, _ = s.mini.Push(key, "item") // the key is missing
	default:
		_ = s.mini.Set(key, v.text)
	}
	if v.life > 0 {
		s.mini.SetTTL(key, time.Duration(v.life)*time.Millisecond)
	}
}

func (s *still) get(key string) stored {
	text, _ := s.mini.Get(key) // a missing key is ""
	if s.mini.Type(key) == "list" {
		text = otherType
	}
	return stored{text, s.mini.TTL(key).Milliseconds()}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func grantOf(identity, token string, at int64) string {
	return fmt.Sprintf("%s%s%013d000", identity, token, at)
}

func TestScriptsPassOnAnyErrorButThatOfAnotherType(t *testing.T) {
	s := newStill(t)
	s.refusals = map[string]string{"GETRANGE": "NOPERM denied", "HMGET": "NOPERM denied"}
	for script, args := range map[*lua.Script][]any{lua.Invalidate: nil, lua.BloomCheck: {1, 1}, lua.Heartbeat: {"", ""}} {
		if replies, err := s.try(script, []string{"k"}, args...); err == nil {
			t.Errorf("%s replied %q without having read its key", script.Name, replies)
		}
	}
}
