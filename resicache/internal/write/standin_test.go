package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
	"github.com/resicache/resicache-go/resicache/internal/work"
)

const (
	roundTrip    = time.Millisecond // long enough for the link to send each batch at once
	announcement = 100 * time.Microsecond
	theCanary    = "the canary" // stands for it in a page
)

// The two stores differ in their times. The second's MarkTTL is the longest that a store may have.
var (
	markTTLs = [...]time.Duration{markTTL, 30 * time.Minute}
	lags     = [...]time.Duration{15 * time.Minute, time.Millisecond}
)

// options are those of both stores.
type options struct{ filters, replicas, tiers bool }

var allOptions = options{filters: true, replicas: true, tiers: true}

func eachSetOfOptions() (sets []options) {
	for bits := range 8 {
		sets = append(sets, options{filters: bits&1 != 0, replicas: bits&2 != 0, tiers: bits&4 != 0})
	}
	return sets
}

func (o options) lag(store int) time.Duration {
	if o.replicas {
		return lags[store]
	}
	return 0
}

// slotByLength has some keys share a slot.
func slotByLength(id string) wire.Key { return slots.Key(fmt.Sprint(len(id))) }

// standIn is two stores whose scripts, scans and announcements go into a transcript. It runs no Lua, so a test
// can afford thousands of writes. As on a Cluster, each key has a command of its own, and can fail alone.
type standIn struct {
	*testing.T
	latency time.Duration
	server  *memredis.Server // for the links' probes
	links   [len(markTTLs)]*link.Link

	// These are new after each restart.
	*transcript
	options
	began  time.Time
	stores [len(markTTLs)]*Writer
	pages  [][]string // what a scan lists, less the prefix

	marksMu sync.Mutex
	marks   map[markInRedis]bool // they do not expire
}

type markInRedis struct{ id, token string }

func withStandIn(t *testing.T, latency time.Duration, test func(*standIn)) {
	synctest.Test(t, func(t *testing.T) {
		s := &standIn{T: t, latency: latency, server: memredis.New(t)}
		for store := range s.links {
			rdb := redis.NewClient(&redis.Options{
				Addr:                     "127.0.0.1:0",
				Dialer:                   func(context.Context, string, string) (net.Conn, error) { return s.server.Dial() },
				MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
			})
			rdb.AddHook(outside{s, store})
			s.links[store] = newLink(t, rdb)
			time.Sleep(time.Hour) // so that no two clocks agree
		}
		defer s.stop()
		test(s)
	})
}

// restart gives each store a new writer, and empties Redis.
func (s *standIn) restart(o options, answer func(event) error) {
	s.stop()
	s.transcript = newTranscript(answer)
	s.options = o
	s.began = time.Now()
	s.marks = map[markInRedis]bool{}
	for store := range s.stores {
		config := Config{
			Link: s.links[store], Pool: work.NewPool(nil), Filters: o.filters, MarkTTL: markTTLs[store],
			ReplicaLag: o.lag(store), SlotOf: slotByLength, MaxBacklog: 10_000, Postponed: outside{s, store}.postponed,
		}
		if o.tiers {
			config.Tiers = outside{s, store}
		}
		s.stores[store] = New(config)
	}
}

func (s *standIn) stop() {
	s.settle()
	for _, w := range s.stores {
		if w != nil {
			w.Pool.Close() // or the end of a doubt would act in a later run
			w.Pool.Dismiss()
		}
	}
}

// settle lets the calls that are on their way end.
func (s *standIn) settle() {
	time.Sleep(10 * roundTrip)
	synctest.Wait()
}

func (s *standIn) now() time.Duration { return time.Since(s.began) }

func (s *standIn) marksLeft() int {
	s.marksMu.Lock()
	defer s.marksMu.Unlock()
	return len(s.marks)
}

// outside is what one store talks to: its local tiers, and a hook in place of Redis.
type outside struct {
	*standIn
	store int
}

func (o outside) Announce(ctx context.Context, keys []wire.Key) (failure error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, key := range keys {
		failure = cmp.Or(failure, o.note(event{at: o.now(), store: o.store, what: "announce " + nameOf(key), isStep: true}))
	}
	if !link.Sleep(ctx, announcement) {
		return ctx.Err()
	}
	return failure
}

func nameOf(key wire.Key) string { return cmp.Or(key.ID, "all of "+key.Space.Name) }

func (o outside) Forget(keys []wire.Key) {
	for _, key := range keys {
		_ = o.note(event{at: o.now(), store: o.store, what: "forget " + nameOf(key)})
	}
}

func (o outside) postponed(cache string, whole bool, cause error) {
	if cause == nil {
		o.Errorf("keys of %s are postponed for no cause", cache)
	}
	_ = o.note(event{at: o.now(), store: o.store, what: "postpone " + cache, detail: fmt.Sprint(whole)})
}

func (outside) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (outside) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (o outside) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		var takes time.Duration
		for _, cmd := range cmds {
			if isStep := o.process(cmd); isStep {
				takes = o.latency
			}
		}
		time.Sleep(takes)
		return nil
	}
}

func (o outside) process(cmd redis.Cmder) (isStep bool) {
	args := cmd.Args()
	if scan, ok := cmd.(*redis.ScanCmd); ok {
		scan.SetErr(o.scan(scan))
		return true
	}
	isScript := cmd.Name() == "evalsha"
	if i := slices.IndexFunc(scripts, func(s *lua.Script) bool { return isScript && args[1] == s.SHA }); i >= 0 {
		cmd.SetErr(o.runScript(scripts[i], cmd.(*redis.Cmd)))
		return true
	}
	if isScript && args[2].(int) > 1 {
		cmd.SetErr(crossSlot)
	} else {
		_ = o.server.Direct.Process(context.Background(), cmd) // it keeps its own error
	}
	return false
}

func (o outside) runScript(script *lua.Script, cmd *redis.Cmd) (failure error) {
	const sharedArgs = 4
	calls := cmd.Args()[2].(int)
	ids, args := cmd.Args()[3:3+calls], cmd.Args()[3+calls+sharedArgs:]
	perCall := len(args) / calls
	replies := make([]any, calls)
	for i, id := range ids {
		call := wire.Call{Script: script, Key: id.(string)}
		for _, arg := range args[i*perCall:][:perCall] {
			call.Args = append(call.Args, *arg.(*string))
		}
		switch answer := o.noteCall(o.now(), o.store, call); {
		case errors.Is(answer, errKeyIsFull):
			replies[i] = "F"
		case fails(answer):
			failure = answer
		case !o.changeMarks(call) || answer != nil:
			replies[i] = "SA"
		default:
			replies[i] = "S"
		}
	}
	cmd.SetVal(replies)
	return failure
}

// changeMarks reports false if the call is about a mark that was not there.
func (s *standIn) changeMarks(call wire.Call) bool {
	if !slices.Contains([]*lua.Script{lua.Mark, lua.Unmark, lua.TagRenew}, call.Script) {
		return true
	}
	s.marksMu.Lock()
	defer s.marksMu.Unlock()
	own := markInRedis{call.Key, call.Args[0]}
	found := s.marks[own]
	delete(s.marks, own)
	if call.Script == lua.Mark {
		delete(s.marks, markInRedis{call.Key, call.Args[2]})
		s.marks[own] = true
	}
	return found
}

func (o outside) scan(cmd *redis.ScanCmd) error {
	cursor, pattern := cmd.Args()[1].(uint64), cmd.Args()[3].(string)
	if err := o.note(event{at: o.now(), store: o.store, what: "scan " + pattern, isStep: true}); err != nil {
		return err
	}
	prefix := strings.TrimSuffix(pattern, "*")
	var ids []string
	for _, text := range o.pages[cursor] {
		if text == theCanary {
			ids = append(ids, o.canaries(prefix)...)
		} else {
			ids = append(ids, prefix+text)
		}
	}
	cmd.SetVal(ids, (cursor+1)%uint64(len(o.pages)))
	return nil
}

func (s *standIn) canaries(prefix string) (ids []string) {
	s.marksMu.Lock()
	defer s.marksMu.Unlock()
	for mark := range s.marks {
		if strings.HasPrefix(mark.id, prefix) && isCanary(mark.id) {
			ids = append(ids, mark.id)
		}
	}
	return ids
}
