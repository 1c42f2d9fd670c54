package resicache_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The times of a scene. They are short, because virtual time costs a store's heartbeats.
const (
	sceneLoad     = 2 * time.Millisecond
	sceneHold     = 15 * time.Millisecond // enough for followers to get as far as they can
	sceneBlocked  = 41 * time.Millisecond // for which someone else's load is in the way
	sceneDeadline = 160 * time.Millisecond
	sceneTimeout  = 200 * time.Millisecond
	sceneLease    = 450 * time.Millisecond
)

// readScene is one call whose steps have names, so that it can be held at any of them.
type readScene struct {
	*world
	c, other *instance // the call is made on c
	keys     []string
	named    []string // the tags that the loader names
	unstored bool     // the loader keeps its rows out of the cache

	holdAt string
	held   *gate
	breaks bool // the held step fails once it goes on
	exits  bool // by runtime.Goexit, if it is a user's code

	mu      sync.Mutex
	begun   bool
	steps   []string
	times   map[string]int // by step
	loadsOf map[string]int // by key
}

// waitingStep stands for wherever a call waits for someone else.
const waitingStep = "waiting"

// reach holds the step if it is the chosen one, and reports whether it is to fail.
func (s *readScene) reach(ctx context.Context, step string) (breaks bool) {
	if s.record(step) != s.holdAt {
		return false
	}
	s.held.pass(ctx)
	return s.breaks
}

// record numbers a step from its second time on.
func (s *readScene) record(step string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.begun {
		return ""
	}
	s.times[step]++
	if s.times[step] > 1 {
		step = fmt.Sprint(step, " ", s.times[step])
	}
	s.steps = append(s.steps, step)
	return step
}

func (s *readScene) beginSteps() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begun = true
	s.times = map[string]int{}
	s.loadsOf = map[string]int{}
}

func (s *readScene) forgetLoads() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.loadsOf)
}

func (s *readScene) stepsSoFar() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.steps)
}

func isRedisStep(step string) bool {
	return strings.HasPrefix(step, "before") || strings.HasPrefix(step, "after")
}

func isUserStep(step string) bool { return !isRedisStep(step) && step != waitingStep }

var scriptsOfCalls = []*lua.Script{
	lua.BloomCheck, lua.Acquire, lua.TagPin, lua.Renew, lua.Fill, lua.Release, lua.Shorten, lua.BloomAdd, lua.Announce,
}

// commandName is empty for what a store sends on its own.
func commandName(cmd redis.Cmder) string {
	switch cmd.Name() {
	case "get", "mget":
		if key := fmt.Sprint(cmd.Args()[1]); strings.HasPrefix(key, id("")) || strings.HasPrefix(key, tagID("")) {
			return "lookup"
		}
	case "eval", "evalsha":
		isSent := func(s *lua.Script) bool { return cmd.Args()[1] == s.SHA || cmd.Args()[1] == s.Source }
		if i := slices.IndexFunc(scriptsOfCalls, isSent); i >= 0 {
			return scriptsOfCalls[i].Name
		}
	}
	return ""
}

// roundTrip has two steps. At the first a request is late or lost, and at the second a reply.
func (s *readScene) roundTrip(cmds []redis.Cmder, send func() error) error {
	at := slices.IndexFunc(cmds, func(cmd redis.Cmder) bool { return commandName(cmd) != "" })
	if at < 0 {
		return send()
	}
	name := commandName(cmds[at])
	resent := cmds[at].Name() == "eval"
	if resent || !s.reach(s.ctx, "before "+name) {
		err := send()
		if redis.HasErrorPrefix(cmds[at].Err(), "NOSCRIPT") || !s.reach(s.ctx, "after "+name) {
			return err
		}
	}
	for _, cmd := range cmds {
		cmd.SetErr(errSevered)
	}
	return errSevered
}

func (s *readScene) userCode(ctx context.Context, step string) {
	if !s.reach(ctx, step) {
		return
	}
	if s.exits {
		runtime.Goexit()
	}
	panic("boom")
}

// parkedKey has the gate at which a caller waits, after its lookup and before it joins a flight.
type parkedKey struct{}

func park(ctx context.Context, _ *request) resicache.Verdict {
	if g, parked := ctx.Value(parkedKey{}).(*gate); parked {
		g.pass(ctx)
	}
	return resicache.Continue
}

func (s *readScene) handlers() []resicache.Handler[string, string] {
	stepAt := func(order int, step string) resicache.Handler[string, string] {
		return handler(order, func(ctx context.Context, r *request) resicache.Verdict {
			if r.Key() == s.keys[len(s.keys)/2] {
				s.userCode(ctx, step)
			}
			return resicache.Continue
		})
	}
	return []resicache.Handler[string, string]{
		handler(resicache.OrderSingleFlight-1, park),
		stepAt(resicache.OrderLoad-1, "first handler"),
		stepAt(resicache.OrderStore-1, "last handler"),
	}
}

// commit gives every key a row that tells its version and its key.
func (s *readScene) commit(version string) {
	for _, key := range s.keys {
		s.put(key, version+" "+key)
	}
}

// query reads the origin first, so that a write at any later step overtakes it.
func (s *readScene) query(ctx context.Context, on *instance, keys []string) (map[string]string, error) {
	rows, err := s.loadAll(ctx, keys)
	s.mu.Lock()
	for _, key := range keys {
		if s.begun {
			s.loadsOf[key]++
		}
	}
	s.mu.Unlock()
	if s.unstored {
		resicache.DoNotCache(ctx)
	}
	if s.named != nil {
		resicache.Tag(ctx, s.named...)
	}
	if on == s.c {
		s.userCode(ctx, "loader")
	}
	time.Sleep(sceneLoad)
	return rows, err
}

func (s *readScene) mostLoadsOfAKey() (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, loads := range s.loadsOf {
		most = max(most, loads)
	}
	return most
}

func (s *readScene) loader(on *instance) loader {
	return func(ctx context.Context, key string) (string, error) {
		rows, err := s.query(ctx, on, []string{key})
		return rows[key], err
	}
}

// read is Get or, for several keys, GetMany.
func (s *readScene) read(ctx context.Context, on *instance) (r batchResult) {
	if len(s.keys) == 1 {
		return s.resultOf(on.Get(ctx, s.keys[0], s.loader(on)))
	}
	r.found, r.err = on.GetMany(ctx, s.keys, func(ctx context.Context, keys []string) (map[string]string, error) {
		return s.query(ctx, on, keys)
	})
	return r
}

func (s *readScene) resultOf(value string, err error) batchResult {
	if err != nil {
		return batchResult{err: err}
	}
	return batchResult{found: map[string]string{s.keys[0]: value}}
}

// hasVersion checks that each row is its key's, of one of these versions, and that none is missing without an error.
func (s *readScene) hasVersion(who string, r batchResult, versions ...string) {
	s.Helper()
	check(s, r.err != nil || len(r.found) == len(s.keys), "%s got only %v", who, r.found)
	for key, row := range r.found {
		version, isOwn := strings.CutSuffix(row, " "+key)
		check(s, isOwn && slices.Contains(versions, version), "%s got %q for %s, want a version of %v", who, row, key, versions)
	}
}

// isGranted reports whether an entry is a lease, or a value that someone has a grant on.
func (w *world) isGranted(key string) bool {
	entry := w.entry(key)
	if len(entry) < 77 {
		return strings.HasPrefix(entry, "1L")
	}
	token, deadline := entry[10:21], entry[37:50]
	return strings.Trim(token, "-") != "" && deadline > fmt.Sprintf("%013d", time.Now().UnixMilli())
}

// plantMark stands for a write that goes on elsewhere.
func (w *world) plantMark(redisKey string) {
	mark := fmt.Sprintf("M%011d%013d", 1, time.Now().Add(time.Minute).UnixMilli())
	ok(w, w.redis.Set(w.ctx, redisKey, mark, time.Minute).Err())
}
