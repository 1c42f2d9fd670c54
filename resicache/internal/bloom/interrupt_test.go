package bloom

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

var errOrigin = errors.New("the origin is down")

// interrupted is a build that something strikes at one of its steps: a command, or a row of its scan.
type interrupted struct {
	*Filter
	server        *memredis.Server
	cancel, close context.CancelFunc
	ids           []string // that the origin has
	rival         string   // the filter of another build
}

// A strike's error fails the step. want is how the build may fail.
var strikes = map[string]struct {
	strike func(*interrupted) error
	want   error
}{
	"its caller leaves": {func(b *interrupted) error { b.cancel(); return nil }, context.Canceled},
	"the store closes":  {func(b *interrupted) error { b.close(); return nil }, errs.ErrClosed},
	"the step fails":    {func(*interrupted) error { return errOrigin }, errOrigin},
	"a key is created":  {func(b *interrupted) error { b.create(); return nil }, nil},
	"the filter is evicted, and a key created": {func(b *interrupted) error {
		b.server.Del(b.Space.Filter)
		b.create()
		return nil
	}, errs.ErrFenced},
	"another build takes over": {func(b *interrupted) error {
		b.run(b.Space.BeginFilter(wire.NewToken(), wire.Force, time.Hour, b.Size))
		b.rival, _ = b.server.Get(b.Space.Filter)
		return nil
	}, errs.ErrFenced},
}

// run makes a call as another store would.
func (b *interrupted) run(call wire.Call) {
	b.server.Direct.Do(context.Background(), wire.ScriptCommand([]wire.Call{call}, []int{0}, wire.SharedArgs{Identity: "primary2", Fenced: true}, true)...)
}

// create writes a key that the scan does not see, unless there is no filter yet.
func (b *interrupted) create() {
	b.run(wire.AddToFilter(wire.Key{Space: b.Space, ID: "new"}))
	if b.server.Exists(b.Space.Filter) {
		b.ids = append(b.ids, "new")
	}
}

func TestABuildThatIsStruckAtAnyStepEndsAndRejectsNoKey(t *testing.T) {
	expect.Long(t)
	for name, c := range strikes {
		for at, struck := int64(1), true; struck; at++ {
			withFilter(t, nil, func(t *testing.T, f *Filter, server *memredis.Server) {
				b := &interrupted{Filter: f, server: server, ids: []string{"first", "second"}}
				var ctx context.Context
				ctx, b.cancel = context.WithCancel(t.Context())
				f.Closing, b.close = context.WithCancel(t.Context())
				f.LeaseTTL = 15 * time.Second // one renewal falls in the wait
				var steps atomic.Int64
				var struckAt time.Time
				step := func() error {
					if steps.Add(1) != at {
						return nil
					}
					struckAt = time.Now()
					defer time.Sleep(time.Nanosecond) // for all that reacts to it
					return c.strike(b)
				}
				f.IDs = scanning(step, b.ids)
				server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
					if cmd.Name() == "evalsha" && cmd.Args()[3] == f.Space.Filter {
						return step()
					}
					return nil
				})

				err := f.Build(ctx, wire.Load)
				returned := time.Now()
				time.Sleep(time.Millisecond)
				taken := steps.Load()
				struck = taken >= at
				what := fmt.Sprintf("%s at the step %d, and the build returns %v", name, at, err)
				if err != nil && (!errors.Is(err, c.want) || returned.Sub(struckAt) > f.LeaseTTL/3) {
					t.Errorf("%s after %v", what, returned.Sub(struckAt))
				}
				b.checkFilter(t, what, err)
				time.Sleep(2 * buildTimeout)
				if steps.Load() != taken {
					t.Errorf("%s, but goes on", what)
				}
			})
		}
	}
}

// scanning lists ids, and just stops when its context ends.
func scanning(step func() error, ids []string) func(context.Context) iter.Seq2[string, error] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for _, id := range ids {
				err := step()
				if ctx.Err() != nil || !yield(id, err) {
					return
				}
			}
		}
	}
}

func (b *interrupted) checkFilter(t *testing.T, what string, err error) {
	b.server.SetFault(nil)
	stored, _ := b.server.Get(b.Space.Filter)
	finished := err == nil && b.rival == ""
	if !finished {
		if stored != b.rival || b.Builds() != 0 {
			t.Errorf("%s, but counts %d builds and leaves %.50q", what, b.Builds(), stored)
		}
		return
	}
	if b.rejects(b.ids...) != 0 || b.rejects("unknown") != 1 || b.Builds() != 1 || b.server.TTL(b.Space.Filter) < b.TTL-time.Second {
		t.Errorf("%s, but counts %d builds and leaves %.50q, which rejects %d keys", what, b.Builds(), stored, b.rejects(b.ids...))
	}
}

func TestABuildStopsItsWaitAndItsScanWhenItMustEnd(t *testing.T) {
	const wait = youth + markLifetime + lag
	for name, c := range map[string]struct {
		end   func(*interrupted)
		want  error
		takes time.Duration // from then
	}{
		"its caller leaves":  {func(b *interrupted) { b.cancel() }, context.Canceled, 0},
		"the store closes":   {func(b *interrupted) { b.close() }, errs.ErrClosed, 0},
		"its filter is lost": {func(b *interrupted) { b.server.Del(b.Space.Filter) }, errs.ErrFenced, time.Second},
	} {
		for _, at := range []time.Duration{time.Second, wait + 2*time.Second} {
			rows := 0
			endless := func(yield func(string, error) bool) {
				for rows++; yield("k", nil); rows++ {
					time.Sleep(time.Hour)
				}
			}
			withFilter(t, endless, func(t *testing.T, f *Filter, server *memredis.Server) {
				b := &interrupted{Filter: f, server: server}
				var ctx context.Context
				ctx, b.cancel = context.WithCancel(t.Context())
				f.Closing, b.close = context.WithCancel(t.Context())
				time.AfterFunc(at, func() { c.end(b) })
				began := time.Now()
				err := f.Build(ctx, wire.Load)
				if took := time.Since(began); !errors.Is(err, c.want) || took != at+c.takes || server.Exists(f.Space.Filter) {
					t.Errorf("%s after %v: got %v after %v", name, at, err, took)
				}
				time.Sleep(time.Hour)
				synctest.Wait()
				if scanned := rows > 0; scanned != (at > wait) || rows > 2 {
					t.Errorf("%s after %v, and it reads %d rows", name, at, rows)
				}
			})
		}
	}
}

func TestABuildGivesUpAfterAnHour(t *testing.T) {
	withFilter(t, func(func(string, error) bool) { time.Sleep(buildTimeout) }, func(t *testing.T, f *Filter, server *memredis.Server) {
		f.LeaseTTL = 2 * time.Hour
		began := time.Now()
		err := f.Build(t.Context(), wire.Load)
		if took := time.Since(began); !errors.Is(err, errs.ErrLoadTimeout) || took != time.Hour || server.Exists(f.Space.Filter) {
			t.Errorf("got %v after %v", err, took)
		}
		time.Sleep(time.Hour)
	})
}

// watchedContext counts the functions that wait for its end, which never comes.
type watchedContext struct {
	context.Context
	waiting int
}

func (c *watchedContext) Done() <-chan struct{} { return make(chan struct{}) }

func (c *watchedContext) AfterFunc(func()) (stop func() bool) {
	c.waiting++
	return func() bool {
		c.waiting--
		return true
	}
}

func TestAFinishedBuildLeavesNothingWaiting(t *testing.T) {
	withFilter(t, nil, func(t *testing.T, f *Filter, _ *memredis.Server) {
		closing := &watchedContext{Context: context.Background()}
		f.Closing = closing
		var scanning context.Context
		f.IDs = func(ctx context.Context) iter.Seq2[string, error] {
			scanning = ctx
			return func(func(string, error) bool) {}
		}
		if err := f.Build(t.Context(), wire.Load); err != nil || scanning.Err() == nil || closing.waiting != 0 {
			t.Errorf("got %v; the scan's context has %v, and %d functions wait for Close", err, scanning.Err(), closing.waiting)
		}
	})
}

func TestEachIDOfACheckGetsItsOwnAnswer(t *testing.T) {
	scan := func(yield func(string, error) bool) { _ = yield("there", nil) && yield("there too", nil) }
	withFilter(t, scan, func(t *testing.T, f *Filter, server *memredis.Server) {
		ids := []string{"missing", "there", "missing too", "there too"}
		check := func(what string, want string, wantErr error) {
			var rejected []string
			f.Check(t.Context(), len(ids), func(i int) string { return ids[i] }, func(i int, absent bool, err error) {
				if absent {
					rejected = append(rejected, ids[i])
				}
				if !errors.Is(err, wantErr) {
					t.Errorf("%s: %q got %v", what, ids[i], err)
				}
			})
			if got := strings.Join(rejected, ","); got != want {
				t.Errorf("%s: it rejects %q, want %q", what, got, want)
			}
		}
		check("with no filter", "", nil)
		time.Sleep(time.Second)
		check("during the build", "", nil)
		time.Sleep(time.Minute)
		check("after it", "missing,missing too", nil)
		server.SetFault(func(context.Context, redis.Cmder) error { return errOrigin })
		check("with Redis down", "", link.ErrUnavailable)
	})
}

func TestNoBuildInTheBackgroundReplacesAFilterOrOutlastsClose(t *testing.T) {
	withFilter(t, func(yield func(string, error) bool) { yield("", errOrigin) }, func(t *testing.T, f *Filter, server *memredis.Server) {
		b := &interrupted{Filter: f, server: server}
		f.Closing, b.close = context.WithCancel(t.Context())
		_ = strikes["another build takes over"].strike(b)
		f.replace()
		synctest.Wait()
		if stored, _ := server.Get(f.Space.Filter); stored != b.rival {
			t.Errorf("another's filter became %.50q", stored)
		}

		server.Del(f.Space.Filter)
		f.replace()
		time.Sleep(youth + markLifetime + lag + time.Second) // it has failed, and pauses
		b.close()
		synctest.Wait()
		server.TakeLog()
		f.replace()
		f.Pool.Close()
		if running := f.Pool.Wait(time.Nanosecond); running != 0 || len(server.TakeLog()) != 0 {
			t.Errorf("after Close, %d jobs run, or a command was sent", running)
		}
	})
}
