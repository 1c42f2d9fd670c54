package migrate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/migrate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var phases = map[string]migrate.Phase{"shadow": migrate.ShadowRead, "dual": migrate.DualWrite, "cutover": migrate.Cutover}

type row struct{ Version int }

// world is an origin and a Redis. Its oldGet and oldPut are an old instance,
// which shares no code with the package: JSON under "row:<id>", and "" for absent.
type world struct {
	*testing.T
	redis  *server.Deployment
	rdb    redis.UniversalClient
	faults *proxy.Proxy // between new instances and the old format

	mu       sync.Mutex
	versions map[int]int
}

func newWorld(t *testing.T, options server.Options) *world {
	w := &world{T: t, redis: server.ForTest(t, options), faults: proxy.New(proxy.Options{}), versions: map[int]int{}}
	w.rdb = w.redis.TestClient(t)
	t.Cleanup(func() { w.must(w.faults.Close()) })
	return w
}

func miniWorld(t *testing.T) *world { return newWorld(t, server.Options{Launcher: server.Miniredis{}}) }

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) load(_ context.Context, id int) (row, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.versions[id] == 0 {
		return row{}, resicache.ErrNotFound
	}
	return row{w.versions[id]}, nil
}

func (w *world) commit(id int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.versions[id]++
	return w.versions[id]
}

func oldKey(id int) string { return fmt.Sprint("row:", id) }

// oldGet returns a version, which is 0 for an absence.
func (w *world) oldGet(id int) int {
	w.Helper()
	var r row
	text, err := w.rdb.Get(w.Context(), oldKey(id)).Result()
	if errors.Is(err, redis.Nil) {
		if r, err = w.load(w.Context(), id); err == nil {
			text = fmt.Sprintf(`{"Version":%d}`, r.Version)
		}
		err = w.rdb.Set(w.Context(), oldKey(id), text, time.Hour).Err()
	}
	if w.must(err); text != "" {
		w.must(json.Unmarshal([]byte(text), &r))
	}
	return r.Version
}

func (w *world) oldPut(id int) {
	w.commit(id)
	w.must(w.rdb.Del(w.Context(), oldKey(id)).Err())
}

const noEntry = "(no entry)"

func (w *world) wantOld(id int, want string) {
	w.Helper()
	got, err := w.rdb.Get(w.Context(), oldKey(id)).Result()
	if errors.Is(err, redis.Nil) {
		got, err = noEntry, nil
	}
	if w.must(err); got != want {
		w.Fatalf("old entry %d is %q, want %q", id, got, want)
	}
}

func (w *world) inject(rule proxy.Rule) *proxy.Active {
	active, err := w.faults.Add(rule)
	w.must(err)
	return active
}

type options = migrate.Options[int, row]

func (w *world) options(phase migrate.Phase) options {
	return options{Phase: phase, Old: migrate.Old[int, row]{
		Client: w.redis.TestClient(w.T, func(o *redis.UniversalOptions) { o.Dialer, o.ReadTimeout = w.faults.Dial, time.Hour }),
		Key:    oldKey, TTL: time.Hour, AbsentTTL: time.Minute, Timeout: time.Minute,
		Decode: func(text string) (r row, err error) {
			if text == "" {
				return r, resicache.ErrNotFound
			}
			err = json.Unmarshal([]byte(text), &r)
			return r, err
		},
		Encode: func(r row) (string, error) {
			text, err := json.Marshal(r)
			return string(text), err
		},
	}}
}

type instance struct {
	*migrate.Cache[int, row]
	w     *world
	store *resicache.Store
	next  *resicache.Cache[int, row]
}

func (w *world) start(phase migrate.Phase, alter ...func(*options)) instance {
	store, err := resicache.NewStore(w.redis.TestClient(w.T), resicache.StoreOptions{Timeout: time.Minute, LeaseTTL: time.Minute})
	w.must(err)
	w.Cleanup(func() { w.must(store.Close()) })
	next, err := resicache.New(store, resicache.Options[int, row]{Name: "row", NotFoundTTL: time.Hour})
	w.must(err)
	o := w.options(phase)
	for _, alter := range alter {
		alter(&o)
	}
	cache, err := migrate.New(next, o)
	w.must(err)
	w.Cleanup(cache.Close)
	return instance{cache, w, store, next}
}

// get is oldGet for a new instance. It also waits for the shadow read.
func (in instance) get(id int) int {
	in.w.Helper()
	r, err := in.Get(in.w.Context(), id, in.w.load)
	if !errors.Is(err, resicache.ErrNotFound) {
		in.w.must(err)
	}
	in.settle()
	return r.Version
}

func (in instance) settle() {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		s := in.Stats()
		if s.OldHits == s.Matches+s.Mismatches+s.ShadowsDropped+s.Failures[migrate.Shadow] {
			return
		} else if time.Now().After(deadline) {
			in.w.Fatalf("the shadow reads never ended: %+v", s)
		}
	}
}

func (in instance) put(id int) error {
	return in.Update(in.w.Context(), id, func(context.Context) error { in.w.commit(id); return nil })
}

func want[T any](t testing.TB, what string, got, want T) {
	if t.Helper(); !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

type failures = map[migrate.Failure]uint64
