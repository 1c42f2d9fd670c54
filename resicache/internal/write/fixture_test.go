package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

const (
	markTTL   = 3 * time.Second
	refused   = memredis.Refusal("BUSY Redis is busy")
	crossSlot = memredis.Refusal("CROSSSLOT Keys in request don't hash to the same slot")
)

var (
	cache, tags, slots = wire.NewSpace("rc", "c"), wire.TagSpace("rc"), wire.SlotSpace("rc")
	key, other         = cache.Key("key"), cache.Key("other")

	scripts = []*lua.Script{lua.Invalidate, lua.Mark, lua.Unmark, lua.TagRenew, lua.BloomAdd, lua.BloomDiscard}
)

// fixture is a writer in a bubble, and the local tiers that it tells.
type fixture struct {
	*testing.T
	*Writer
	server *memredis.Server

	mu      sync.Mutex
	steps   []string // such as "mark rc:c:key" and "announce rc:c:key"
	refused string   // the beginning of the steps that fail
	before  func(step string)
	forget  func([]wire.Key)
}

func withWriter(t *testing.T, config Config, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, server: memredis.New(t), before: func(string) {}, forget: func([]wire.Key) {}}
		f.server.SetFault(f.onCommand)
		config.Link = newLink(t, f.server.NewClient(&redis.Options{Addr: "127.0.0.1:0"}))
		config.Pool, config.Tiers = work.NewPool(nil), f
		defer config.Pool.Dismiss()
		config.MarkTTL, config.MaxBacklog = markTTL, 1000
		config.SlotOf = func(string) wire.Key { return slots.Key("{1}") }
		config.Postponed = func(string, bool, error) {}
		f.Writer = New(config)
		test(f)
	})
}

// newLink returns a link that ends with the test, as does its client.
func newLink(t *testing.T, rdb redis.UniversalClient) *link.Link {
	t.Cleanup(func() { _ = rdb.Close() })
	l, err := link.New(rdb, link.Config{Namespace: "rc", Timeout: time.Minute, Breaker: func(error) {}, Failover: func(bool) {}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// onStep has a function run before each step.
func (f *fixture) onStep(before func(step string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.before = before
}

func (f *fixture) take(step string) error {
	f.mu.Lock()
	before := f.before
	f.mu.Unlock()
	before(step)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps = append(f.steps, step)
	if f.refused != "" && strings.HasPrefix(step, f.refused) {
		return refused
	}
	return nil
}

func (f *fixture) onCommand(_ context.Context, cmd redis.Cmder) error {
	args := cmd.Args()
	if cmd.Name() == "scan" {
		return f.take("scan")
	}
	i := slices.IndexFunc(scripts, func(s *lua.Script) bool { return cmd.Name() == "evalsha" && args[1] == s.SHA })
	if i < 0 {
		return nil
	}
	var failure error
	for _, id := range args[3 : 3+args[2].(int)] {
		name, _, _ := strings.Cut(fmt.Sprint(id), "canary:") // its token is random
		failure = errors.Join(failure, f.take(scripts[i].Name+" "+name))
	}
	return failure
}

func (f *fixture) Announce(_ context.Context, keys []wire.Key) (failure error) {
	for _, key := range keys {
		failure = errors.Join(failure, f.take("announce "+key.ID))
	}
	return failure
}

func (f *fixture) Forget(keys []wire.Key) { f.forget(keys) }

func (f *fixture) refuse(steps string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refused = steps
}

// oneKeyPerCommand has the server act as a Cluster's would, so that a key can fail alone. It must come before the first call.
func (f *fixture) oneKeyPerCommand() {
	f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && cmd.Args()[2].(int) > 1 {
			return crossSlot
		}
		return f.onCommand(ctx, cmd)
	})
}

// delay holds each run of a script, and leaves it out of the steps.
func (f *fixture) delay(script *lua.Script, d time.Duration) {
	f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && cmd.Args()[1] == script.SHA {
			time.Sleep(d)
			return nil
		}
		return f.onCommand(ctx, cmd)
	})
}

// taken returns the steps since its last call that begin with a text.
func (f *fixture) taken(beginning string) []string {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	steps := f.steps
	f.steps = nil
	return append([]string(nil), slices.DeleteFunc(steps, func(step string) bool { return !strings.HasPrefix(step, beginning) })...)
}
