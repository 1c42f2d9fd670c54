package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/migrate"
)

// TestRollOutAndBack follows docs/migration.md. At each step, random calls on
// every running instance, one at a time, must all see the origin's version.
func TestRollOutAndBack(t *testing.T) {
	for name, options := range map[string]server.Options{
		"miniredis": {Launcher: server.Miniredis{}}, "redis": {}, "cluster": {Topology: server.Cluster},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, options)
			a, b := w.start(migrate.ShadowRead), w.start(migrate.ShadowRead)
			random := rand.New(rand.NewPCG(1, 2))
			step := func(oldWrites bool, phaseA, phaseB migrate.Phase) {
				w.must(errors.Join(a.SetPhase(phaseA), b.SetPhase(phaseB)))
				for range 150 {
					id, in := random.IntN(8), []instance{a, b}[random.IntN(2)]
					origin, _ := w.load(t.Context(), id)
					switch n := random.IntN(10); {
					case n < 2 || id == 0: // 0 stays absent
						want(t, "an old instance's read", w.oldGet(id), origin.Version)
						fallthrough
					case n < 7:
						want(t, fmt.Sprint("a read in phases ", phaseA, phaseB), in.get(id), origin.Version)
					case n == 7 && oldWrites:
						w.oldPut(id)
					case n == 8:
						w.must(in.put(id))
					default:
						w.commit(id)
						w.must(in.Invalidate(t.Context(), id))
					}
				}
			}
			mismatches := func() uint64 { return a.Stats().Mismatches + b.Stats().Mismatches }
			for range 2 {
				before := mismatches()
				step(true, migrate.ShadowRead, migrate.ShadowRead)
				want(t, "old writers cause mismatches", mismatches() > before, true)
				w.must(a.next.Clear(t.Context()))
				before = mismatches()
				step(false, migrate.ShadowRead, migrate.ShadowRead)
				want(t, "mismatches after the Clear", mismatches(), before)
				step(false, migrate.ShadowRead, migrate.DualWrite)
				step(false, migrate.DualWrite, migrate.Cutover)
				step(false, migrate.Cutover, migrate.Cutover)
				step(false, migrate.DualWrite, migrate.ShadowRead)
			}
			want(t, "failures", len(a.Stats().Failures)+len(b.Stats().Failures), 0)
		})
	}
}

// Once every writer uses the wrapper, no read of the new cache goes back in
// time, whatever the other instances' phases do to the old format meanwhile.
func TestConcurrentWritersInEveryPhase(t *testing.T) {
	w := miniWorld(t)
	var seen atomic.Int64 // the newest version that a finished call has written or read
	raise := func(version int64) {
		for old := seen.Load(); old < version && !seen.CompareAndSwap(old, version); {
			old = seen.Load()
		}
	}
	w.commit(1)
	var all sync.WaitGroup
	for _, phase := range phases {
		in := w.start(phase)
		for range 3 {
			all.Go(func() {
				for i := range 40 {
					least, version := seen.Load(), 0
					got, err := in.Get(t.Context(), 1, w.load)
					if phase != migrate.ShadowRead {
						if version = got.Version; int64(version) < least {
							t.Errorf("phase %d: read version %d after %d", phase, version, least)
						}
					}
					if i%10 == 9 {
						err = errors.Join(err, in.Update(t.Context(), 1, func(context.Context) error { version = w.commit(1); return nil }))
					}
					if raise(int64(version)); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	all.Wait()
	want(t, "the last version", seen.Load(), 1+3*3*4)
}

func TestWhatAMissWritesInEachPhase(t *testing.T) {
	for phase, entries := range map[migrate.Phase][2]string{
		migrate.ShadowRead: {`{"Version":1}`, ""}, migrate.DualWrite: {`{"Version":1}`, ""}, migrate.Cutover: {noEntry, noEntry},
	} {
		w := miniWorld(t)
		in := w.start(phase)
		w.commit(1)
		want(t, "versions", []int{in.get(1), in.get(2)}, []int{1, 0})
		want(t, "loads", in.Stats().Loads, 2)
		for i, limit := range []time.Duration{time.Hour, time.Minute} {
			w.wantOld(i+1, entries[i])
			if ttl := w.rdb.TTL(t.Context(), oldKey(i+1)).Val(); phase != migrate.Cutover && (ttl <= limit/4 || ttl > limit) {
				t.Errorf("phase %d: entry %d lives for %v, want about %v", phase, i+1, ttl, limit)
			}
		}
	}
}

func TestAbsenceIsWrittenOnlyWithATTL(t *testing.T) {
	w := miniWorld(t)
	w.start(migrate.ShadowRead, func(o *options) { o.Old.AbsentTTL = 0 }).get(1)
	w.wantOld(1, noEntry)
}

func TestOldDataIsNeverPromoted(t *testing.T) {
	for name, phase := range phases {
		t.Run(name, func(t *testing.T) {
			w := miniWorld(t)
			told := make(chan int, 2)
			in := w.start(phase, func(o *options) { o.OnMismatch = func(id int) { told <- id } })
			w.oldGet(2) // an absence
			w.commit(1)
			w.oldGet(1)
			w.commit(1) // and both DELs are lost
			w.commit(2)
			served, fresh := []int{in.get(1), in.get(2)}, []int{2, 1}
			for i, version := range fresh {
				cached, _, err := in.next.Peek(t.Context(), i+1)
				w.must(err)
				want(t, "the new entry", cached.Version, version)
			}
			if phase != migrate.ShadowRead {
				want(t, "served", served, fresh)
				return
			}
			want(t, "served", served, []int{1, 0})
			want(t, "stats", in.Stats(), migrate.Stats{OldHits: 2, Mismatches: 2, Loads: 2})
			want(t, "mismatched keys", <-told+<-told, 1+2)
		})
	}
}

// The limit that the docs state: leaving ShadowRead too soon serves stale data.
func TestAnOldWriterLeavesTheNewCacheStaleUntilClear(t *testing.T) {
	w := miniWorld(t)
	early, shadow := w.start(migrate.DualWrite), w.start(migrate.ShadowRead)
	w.oldPut(1)
	early.get(1)
	w.oldPut(1)
	want(t, "a read in DualWrite", early.get(1), 1)
	w.wantOld(1, noEntry) // a stale hit is not copied
	want(t, "a read in ShadowRead", shadow.get(1), 2)
	want(t, "an old instance's read", w.oldGet(1), 2)
	w.must(early.next.Clear(t.Context()))
	want(t, "a read after Clear", early.get(1), 2)
}

// The old format keeps its race in ShadowRead. Later, a fenced fill is not copied.
func TestSlowReadRacingAnUpdate(t *testing.T) {
	for phase, version := range map[migrate.Phase]int{migrate.ShadowRead: 1, migrate.DualWrite: 2, migrate.Cutover: 2} {
		w := miniWorld(t)
		reader, writer := w.start(phase), w.start(migrate.ShadowRead)
		w.commit(1)
		_, err := reader.Get(t.Context(), 1, func(ctx context.Context, id int) (row, error) {
			before, _ := w.load(ctx, id)
			return before, writer.put(id)
		})
		w.must(err)
		want(t, fmt.Sprint("old and new reads in phase ", phase), []int{w.oldGet(1), reader.get(1)}, []int{version, version})
	}
}

func TestACopyThatAnUpdateOvertookIsTakenBack(t *testing.T) {
	for _, reloaded := range []bool{false, true} {
		w := miniWorld(t)
		reader, writer := w.start(migrate.DualWrite), w.start(migrate.Cutover)
		w.commit(1)
		held := w.inject(proxy.Rule{Fault: proxy.Latency, Delay: time.Hour, Command: "SET", Times: 1})
		done := make(chan error)
		go func() {
			_, err := reader.Get(t.Context(), 1, w.load)
			done <- err
		}()
		<-held.FirstFired()
		if w.must(writer.put(1)); reloaded {
			writer.get(1)
		}
		held.Remove()
		w.must(<-done)
		w.wantOld(1, noEntry)
	}
}

func TestWritesReachBothFormats(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	errLost := errors.New("the commit's reply was lost")
	writes := map[string]func(instance){
		"update":     func(in instance) { in.w.must(in.put(1)) },
		"invalidate": func(in instance) { in.w.must(in.Invalidate(t.Context(), append(make([]int, 600), 1)...)) },
		"caller left": func(in instance) {
			want(in.w, "old format failed", errors.Is(in.Invalidate(ended, 1), migrate.ErrOldNotDeleted), false)
		},
		"failed": func(in instance) {
			err := in.Update(t.Context(), 1, func(context.Context) error { return errLost })
			want(in.w, "the write's error", errors.Is(err, errLost), true)
		},
		"panicked": func(in instance) {
			defer func() { want[any](in.w, "panic", recover(), errLost) }()
			_ = in.Update(t.Context(), 1, func(context.Context) error { panic(errLost) })
		},
	}
	for phaseName, phase := range phases {
		for name, write := range writes {
			t.Run(phaseName+"/"+name, func(t *testing.T) {
				w := miniWorld(t)
				in := w.start(phase)
				w.commit(1)
				w.oldGet(1)
				in.get(1)
				_, _, err := in.next.Peek(t.Context(), 1)
				w.must(err)
				write(in)
				w.wantOld(1, noEntry)
				_, _, err = in.next.Peek(t.Context(), 1)
				want(t, "the new entry is gone", errors.Is(err, resicache.ErrMiss), true)
			})
		}
	}
}
