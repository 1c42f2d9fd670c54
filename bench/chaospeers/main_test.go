package main

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/chaos/server"
)

var peers = subjects()[1:4] // the libraries

func TestMain(m *testing.M) {
	logging.Disable()
	chaos.ServeChild(peers...)
	goleak.VerifyTestMain(m)
}

func TestNoSubjectHasAnAllowanceOfItsOwn(t *testing.T) {
	for _, s := range subjects() {
		if s.Limits != peers[0].Limits || s.Limits.FailoverWindow != 0 || s.Limits.Overloaded != nil || s.SharedKeys != nil {
			t.Errorf("%s has the limits %+v and the shared keys %v", s.Name, s.Limits, s.SharedKeys)
		}
	}
}

// The suite must find what is known of each library, and must not blame it for what it does right.
func TestKnownDifferencesAreFound(t *testing.T) {
	server.Require(t)
	type cell struct {
		subject, scenario string
		promise           chaos.Promise
	}
	broken := map[cell]bool{
		{"rueidisaside", "overtaken-load", chaos.HarmlessTasks}:        false,
		{"rueidisaside", "first-caller-cancels", chaos.OneLoad}:        false,
		{"rueidisaside", "paused-peer", chaos.Fresh}:                   true,
		{"rueidisaside", "panicking-loader", chaos.OneLoad}:            true,
		{"go-redis-cache", "overtaken-load", chaos.HarmlessTasks}:      true,
		{"go-redis-cache", "late-joiner", chaos.Fresh}:                 true,
		{"go-redis-cache", "first-caller-cancels", chaos.OneLoad}:      true,
		{"go-redis-cache", "panicking-loader", chaos.OneLoad}:          true,
		{"go-redis-cache", "read-after-invalidate", chaos.Fresh}:       false,
		{"go-redis-cache-local", "read-after-invalidate", chaos.Fresh}: true,
	}
	var scenarios []string
	for c := range broken {
		scenarios = append(scenarios, c.scenario)
	}
	report, err := chaos.Run(t.Context(), peers, chaos.Options{Scenarios: scenarios, Duration: 100 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	for c, want := range broken {
		r := report.Results[slices.IndexFunc(report.Results, func(r chaos.Result) bool { return r.Subject == c.subject && r.Scenario == c.scenario })]
		if r.Status.Failed() || slices.Contains(r.Broken(), c.promise) != want {
			t.Errorf("%v: %s, want broken = %v\n%s", c, r.Status, want, r.Details())
		}
	}
}
