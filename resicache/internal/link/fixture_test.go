package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	firstPrimary  = "role:master master_replid:primary1 second_repl_offset:-1"
	secondPrimary = "role:master master_replid:primary2 second_repl_offset:42"

	noScript memredis.Refusal = "NOSCRIPT No matching script"
	notYours memredis.Refusal = "NOPERM this user has no permissions to run the 'x' command"
	busy     memredis.Refusal = "BUSY Redis is busy"
)

var errReset = errors.New("connection reset")

// fixture is a link in a bubble. It is not started, so it sends only what a test asks for.
type fixture struct {
	*testing.T
	link   *Link
	server *memredis.Server // the first, on a Cluster

	mu     sync.Mutex
	events []string
}

// onPrimary runs a test on one server that has INFO, which the link has not met yet.
func onPrimary(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, server: memredis.New(t)}
		f.server.SetInfo(firstPrimary)
		f.open(f.server.NewClient(&redis.Options{Addr: "127.0.0.1:0"}))
		test(f)
	})
}

func (f *fixture) open(rdb redis.UniversalClient) {
	var err error
	f.link, err = New(rdb, Config{
		Namespace: "rc", Timeout: testTimeout, Fence: true,
		Breaker:  func(err error) { f.note("breaker open", err != nil) },
		Failover: func(certain bool) { f.note("failover certain", certain) },
		Caching:  func(err error) { f.note("caching", err == nil) },
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		expect.Same(f, "Close", f.link.Close(), nil)
		_ = rdb.Close()
		time.Sleep(time.Second) // for what go-redis does in the background
	})
}

func (f *fixture) note(event string, value bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprintf("%s: %t", event, value))
}

// told checks what the store was told since the last check.
func (f *fixture) told(want ...string) {
	f.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	expect.Same(f, "the events", f.events, want)
	f.events = nil
}

func (f *fixture) lookUp(key string) Reply { return f.link.Do(f.Context(), wire.Lookup(key, 0)) }

func (f *fixture) invalidate(key string) Reply {
	return f.link.Do(f.Context(), wire.Invalidate.OfEntry(key))
}

func (f *fixture) probe() *View {
	f.Helper()
	view, err := f.link.only.probe(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	return view
}

// sent lists the commands of each pipeline since the last call.
func sent(server *memredis.Server) (pipelines []string) {
	for _, cmds := range server.TakeLog() {
		var names []string
		for _, cmd := range cmds {
			names = append(names, cmd.Name())
		}
		pipelines = append(pipelines, strings.Join(names, " "))
	}
	return pipelines
}

// failing fails the commands that have a text in them.
func failing(text string, err error) memredis.Fault {
	return func(_ context.Context, cmd redis.Cmder) error {
		if strings.Contains(fmt.Sprintln(cmd.Args()...), text) {
			return err
		}
		return nil
	}
}

// hang is a server that never answers.
func hang(ctx context.Context, _ redis.Cmder) error {
	<-ctx.Done()
	return ctx.Err()
}
