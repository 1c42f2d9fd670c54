package bloom

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/nested"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// inChunks sets up a build with one renewal, and returns its steps.
func (w *watched) inChunks(n int) []string {
	w.LeaseTTL = 15 * time.Second
	w.Size.Bits = uint64(8*(n-1)*mergeChunk + minBits)
	return names(w.schedule(youth))
}

// Each command of a build, and the number of chunks that it takes to have it.
var commands = []struct{ at, chunks int }{{0, 1}, {1, 1}, {3, 2}, {4, 2}, {4, 1}}

// A mishap befalls one command. want is the error of a build that it ends.
var mishaps = map[string]struct {
	befall   func(*watched, redis.Cmder) error
	want     error
	starters []starter
}{
	"is refused": {func(*watched, redis.Cmder) error { return memredis.Refusal("OOM command not allowed") }, link.ErrUnavailable, starters[:1]},
	"loses its reply": {func(w *watched, cmd redis.Cmder) error {
		w.server.Direct.Do(context.Background(), cmd.Args()...)
		return io.ErrUnexpectedEOF
	}, link.ErrUnavailable, starters[1:]},
	"lands after its timeout": {func(w *watched, _ redis.Cmder) error {
		time.Sleep(w.Link.Timeout + time.Second/2)
		return nil
	}, link.ErrTimeout, starters[:1]},
	"finds the filter evicted": {func(w *watched, _ redis.Cmder) error {
		w.server.Del(w.Space.Filter)
		return nil
	}, errs.ErrFenced, starters},
}

// A build never goes on past a step that is in doubt, and never begins again without its wait.
func TestAfterAMishapABuildOnlyDiscardsItsFilter(t *testing.T) {
	expect.Long(t)
	for name, mishap := range mishaps {
		for _, how := range mishap.starters {
			for _, command := range commands {
				withWatched(t, func(t *testing.T, w *watched) {
					all, at := w.inChunks(command.chunks), command.at
					var struck bool
					w.disturb = func(what string, cmd redis.Cmder) error {
						if what != all[at] || struck {
							return nil
						}
						struck = true
						return mishap.befall(w, cmd)
					}
					want, wantErr := slices.Concat(all[:at+1], []string{"discard"}), mishap.want
					evicted := errors.Is(wantErr, errs.ErrFenced)
					switch {
					case all[at] == "begin" && evicted, all[at] == "renew" && !evicted: // it does no harm
						want, wantErr = all, nil
					case all[at] == "begin": // there is no grant to discard by
						want = all[:1]
					}

					what := fmt.Sprintf("a build %+v whose step %q %s", how, all[at], name)
					expect.Is(t, what, <-w.start(t.Context(), how), wantErr)
					time.Sleep(w.LeaseTTL + time.Second)
					steps, _ := w.take()
					expect.Same(t, "the steps of "+what, names(steps), want)
					expect.Same(t, "whether it counts "+what, w.Builds() == 1, wantErr == nil)
					if scan := slices.Index(names(steps), "scan"); scan >= 0 {
						expect.Same(t, "the wait of "+what, steps[scan].at, youth+markLifetime+lag)
					}
					w.checkNoneOrWhole(t, what)
				})
			}
		}
	}
}

// checkNoneOrWhole accepts no filter, or a ready one with all the origin's keys.
func (w *watched) checkNoneOrWhole(t *testing.T, what string) {
	t.Helper()
	stored, _ := w.server.Get(w.Space.Filter)
	if stored != "" && (!strings.HasPrefix(stored, "1R") || w.rejects(w.ids...) != 0) {
		t.Errorf("%s leaves %.50q", what, stored)
	}
}

func TestABuildThatIsCutOffLeavesItsFilterForALeaseAtMost(t *testing.T) {
	for _, command := range commands[1:] {
		withWatched(t, func(t *testing.T, w *watched) {
			all, at := w.inChunks(command.chunks), command.at
			var cutOff bool
			w.disturb = func(what string, _ redis.Cmder) error {
				cutOff = cutOff || what == all[at]
				if cutOff {
					return io.ErrUnexpectedEOF
				}
				return nil
			}
			err := w.Build(t.Context(), wire.Force)
			if left := w.server.TTL(w.Space.Filter); !errors.Is(err, link.ErrUnavailable) || left <= 0 || left > w.LeaseTTL {
				t.Errorf("cut off at %q: got %v, and a filter for %v", all[at], err, left)
			}
		})
	}
}

// A store closes its link as soon as its pool has drained.
func TestCloseEndsEveryBuildAndWaitsForAllOfIt(t *testing.T) {
	for _, how := range starters {
		for at := range 5 {
			withWatched(t, func(t *testing.T, w *watched) {
				all := w.inChunks(1)
				w.scanTime = time.Second
				closedAt := w.schedule(youth)[at].at + roundTrip/2
				result := w.start(context.Background(), how)
				time.Sleep(closedAt)
				w.close()
				w.Pool.Close()
				running := w.Pool.Wait(w.scanTime)
				steps, underWay := w.take()

				what := fmt.Sprintf("a build %+v that is closed during %q", how, all[at])
				want, wantErr := slices.Concat(all[:at+1], []string{"discard"}), errs.ErrClosed
				if all[at] == "finish" {
					want, wantErr = all, nil
				}
				expect.Same(t, "jobs and steps that outlast "+what, []int{running, underWay}, []int{0, 0})
				expect.Same(t, "the steps of "+what, names(steps), want)
				expect.Same(t, "a filter after "+what, w.server.Exists(w.Space.Filter), wantErr == nil)
				expect.Is(t, what, <-result, wantErr)
				for i := 1; i < len(steps); i++ {
					if steps[i-1].what != "scan" && steps[i].at < steps[i-1].at+roundTrip {
						t.Errorf("in %s, %v could overtake %v", what, steps[i], steps[i-1])
					}
				}
			})
		}
	}
}

// No error of the origin's means that there are no more keys, whatever it means elsewhere.
func TestAScanThatFailsInAnyWayAtAnyRowLeavesNoFilter(t *testing.T) {
	failures := []error{
		errOrigin, context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, os.ErrNotExist,
		sql.ErrNoRows, redis.Nil, link.ErrTimeout, nested.ErrNotFound, errs.ErrClosed, errs.ErrInvalid, errs.ErrTooLarge,
		errs.ErrOverloaded, errs.ErrLoadTimeout, errs.ErrFenced, errs.ErrMiss, errs.ErrRolledBack,
	}
	withWatched(t, func(t *testing.T, w *watched) {
		w.LeaseTTL = time.Hour
		check := func(row int, want error, fail func(yield func(string, error) bool) bool) {
			w.IDs = failingAt(row, fail)
			err := w.Build(t.Context(), wire.Force)
			steps, _ := w.take()
			// A verdict in the origin's error is not the build's own.
			if fmt.Sprint(err) != want.Error() || errors.Is(err, errs.ErrFenced) || w.server.Exists(w.Space.Filter) {
				t.Errorf("with %q at the row %d: got %v after the steps %v", want, row, err, names(steps))
			}
		}
		for _, row := range []int{0, scannedRows} {
			for _, failure := range failures {
				check(row, failure, func(yield func(string, error) bool) bool { return yield("", failure) })
			}
			check(row, errOrigin, func(yield func(string, error) bool) bool { return yield("half a key", errOrigin) })
			check(row, errCrashed, func(func(string, error) bool) bool { panic("the driver has a bug") })
			check(row, errCrashed, func(func(string, error) bool) bool {
				runtime.Goexit()
				return false
			})
		}
	})
}

const scannedRows = 1500

// failingAt fails once, after some rows, and goes on if it is asked to.
func failingAt(row int, fail func(yield func(string, error) bool) bool) func(context.Context) iter.Seq2[string, error] {
	return func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for i := range scannedRows + 1 {
				if i == row && !fail(yield) || i < scannedRows && !yield("k", nil) {
					return
				}
			}
		}
	}
}

// Rows may come until the very moment at which the context ends, and the iterator then just stop.
func TestAScanThatEndsWithItsContextIsNeverTakenForWhole(t *testing.T) {
	for _, how := range starters {
		for name, want := range map[string]error{"deadline": context.DeadlineExceeded, "Close": errs.ErrClosed, "timeout": errs.ErrLoadTimeout} {
			withWatched(t, func(t *testing.T, w *watched) {
				w.LeaseTTL = 4 * buildTimeout
				w.IDs = func(ctx context.Context) iter.Seq2[string, error] {
					return func(yield func(string, error) bool) {
						yield("first", nil)
						<-ctx.Done()
					}
				}
				timeout := 2 * buildTimeout
				switch name {
				case "deadline":
					timeout = time.Minute
				case "Close":
					time.AfterFunc(time.Minute, w.close)
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				what := fmt.Sprintf("a build %+v that its %s ends", how, name)
				expect.Is(t, what, <-w.start(ctx, how), want)
				steps, _ := w.take()
				expect.Same(t, "the steps of "+what, names(steps), []string{"begin", "discard"})
			})
		}
	}
}
