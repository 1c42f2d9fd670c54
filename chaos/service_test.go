package chaos_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/server"
)

// atOnce runs subtests that mostly wait, more of them at once than t.Parallel would allow.
func atOnce[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	var all sync.WaitGroup
	for name, c := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	all.Wait()
}

// changed returns the subject with a change to each of its instances.
func changed(subject chaos.Subject, change func(*chaos.Service)) chaos.Subject {
	start := subject.Start
	subject.Start = func(ctx context.Context, env chaos.Env) (chaos.Service, error) {
		service, err := start(ctx, env)
		change(&service)
		return service, err
	}
	return subject
}

// The app's fills are fenced by WATCH, which a command that was replayed out of its MULTI would get past.
func TestCorrectServicePasses(t *testing.T) {
	atOnce(t, map[string]*app{"racing-fill": {}, "replayed-commands": {}, "duplicates": {choosesIDs: true}, "new-rows": {choosesIDs: true}}, func(t *testing.T, a *app) {
		_, scenario, _ := strings.Cut(t.Name(), "/")
		if result := run(t, a.subject(), scenario); result.Status != chaos.Passed {
			t.Errorf("%s:\n%s", result.Status, result.Details())
		}
	})
}

func TestEachViewIsChecked(t *testing.T) {
	atOnce(t, map[string]string{"row": "row", "list": "list", "count": "count"}, func(t *testing.T, view string) {
		result := run(t, (&app{forgets: view}).subject(), "replayed-commands")
		if result.Status != chaos.Violated || !slices.Contains(result.Broken(), chaos.Fresh) || !strings.Contains(result.Details(), "("+view+")") {
			t.Errorf("%s, want P1 violated in the %s:\n%s", result.Status, view, result.Details())
		}
	})
}

func TestRacingFillIsFoundInOnePass(t *testing.T) {
	atOnce(t, map[string]*app{
		"plain":                 {plainFill: true},
		"after the answer":      {plainFill: true, lateFill: true},
		"between lock and free": {plainFill: true, locks: true},
		"behind write-through":  {plainFill: true, writeThrough: true},
	}, func(t *testing.T, a *app) {
		result := run(t, a.subject(), "racing-fill")
		if result.Status != chaos.Violated || !strings.Contains(result.Details(), `P4: a fill of "row"`) {
			t.Errorf("%s:\n%s", result.Status, result.Details())
		}
	})
}

func TestCountMayIncludeWritesThatReportedFailure(t *testing.T) {
	var writes atomic.Int64
	subject := changed(new(app).subject(), func(service *chaos.Service) {
		write := service.Write
		service.Write = func(ctx context.Context, row chaos.Row, value int) error {
			switch writes.Add(1) % 5 {
			case 1:
				return errors.New("not written")
			case 3:
				return errors.Join(write(ctx, row, value), errors.New("written all the same"))
			}
			return write(ctx, row, value)
		}
	})
	if result := run(t, subject, "replayed-commands"); result.Status != chaos.Passed {
		t.Errorf("%s:\n%s", result.Status, result.Details())
	}
}

func TestScenariosThatNeedTheOriginSayWhy(t *testing.T) {
	for scenario, why := range map[string]string{"overtaken-load": "holds a load", "killed-writer": "at its commit", "stampede": "counts the origin's loads"} {
		if result := run(t, new(app).subject(), scenario); result.Status != chaos.NotApplicable || !strings.Contains(result.Reason, why) {
			t.Errorf("%s: %s (%s)", scenario, result.Status, result.Reason)
		}
	}
}

func TestMistakeInAServiceIsOneError(t *testing.T) {
	returning := func(view, n int, err error) func(*chaos.Service) {
		return func(s *chaos.Service) {
			s.Views[view].Read = func(context.Context, chaos.Row) (int, error) { return n, err }
		}
	}
	for want, change := range map[string]func(*chaos.Service){
		"Service.Write is not set":        func(s *chaos.Service) { s.Write = nil },
		"Views[1] needs a Read":           func(s *chaos.Service) { s.Views[1].Name = "row" },
		"a view that shows the value":     func(s *chaos.Service) { s.Views = s.Views[2:] },
		`"list" did not show them: chaos`: returning(1, 0, chaos.ErrNotFound),
		"returned 7, which was never":     returning(0, 7, nil),
		"counted 40, but a count must":    returning(2, 40, nil),
		"sent nothing to the Redis": func(s *chaos.Service) {
			var last int
			s.Write = func(_ context.Context, _ chaos.Row, value int) error {
				last = value
				return nil
			}
			s.Views = []chaos.View{{Name: "row", Read: func(context.Context, chaos.Row) (int, error) { return last, nil }}}
		},
	} {
		_, err := chaos.Run(t.Context(), []chaos.Subject{changed(new(app).subject(), change)}, chaos.Options{Launcher: server.Miniredis{}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}

func TestEachScenarioIsPreparedAndCleanedUp(t *testing.T) {
	var events []string
	subject := changed(new(app).subject(), func(s *chaos.Service) {
		s.Close = func() error {
			events = append(events, "close")
			return nil
		}
	})
	var scratch string
	subject.Prepare = func(_ context.Context, dir string) (func() error, error) {
		scratch, events = dir, append(events, "prepare")
		return func() error {
			events = append(events, "cleanup")
			return nil
		}, nil
	}
	_, err := chaos.Run(t.Context(), []chaos.Subject{subject}, chaos.Options{Scenarios: []string{"replayed-commands"}, Duration: time.Millisecond, Launcher: server.Miniredis{}})
	const want = "prepare close cleanup prepare close close cleanup" // the first try has one instance
	if got := strings.Join(events, " "); err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if _, err := os.Stat(scratch); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s is left: %v", scratch, err)
	}
}
