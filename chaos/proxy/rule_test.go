package proxy

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

// hits sends commands under a rule that injects an error, and marks those that it hit with x.
func hits(t *testing.T, seed uint64, rule Rule, commands ...string) string {
	r := newRig(t, Options{Seed: seed})
	rule.Fault = OOM
	must(r.proxy.Add(rule))
	r.send(commands...)
	var marks string
	for range commands {
		if strings.HasPrefix(r.next(), "OOM") {
			marks += "x"
		} else {
			marks += "."
		}
	}
	return marks
}

func TestAim(t *testing.T) {
	commands := []string{"get a", "MGET b a", "SET b a", "MSET c a ab 1", "EVAL return(1) 2 b a", "EVAL return(2) 1 b a", "ECHO a"}
	for want, rule := range map[string]Rule{
		"xxxxxxx": {},
		"x......": {Command: "Get"},
		"xx..x..": {Key: "a"},
		"xx.xx..": {KeyPrefix: "a"},
		"....x..": {Command: "EVAL", Key: "a"},
		".....x.": {ScriptSHA: strings.ToUpper(redis.NewScript("return(2)").Hash())},
		".xx....": {When: func(c *Command) bool { return len(c.Args) == 2 }},
		"..xxx..": {Skip: 2, Times: 3},
		".x.....": {Key: "a", Skip: 1, Times: 1},
		".......": {Subscribed: true},
	} {
		if got := hits(t, 0, rule, commands...); got != want {
			t.Errorf("%+v hit %s, want %s", rule, got, want)
		}
	}
}

func TestProbabilityFollowsTheSeed(t *testing.T) {
	run := func(seed uint64) string {
		return hits(t, seed, Rule{Probability: 0.25}, slices.Repeat([]string{"PING"}, 400)...)
	}
	first := run(1)
	if n := strings.Count(first, "x"); n < 70 || n > 130 || run(1) != first || run(2) == first {
		t.Errorf("%d hits of 400, or the seed does not decide them", n)
	}
}

func TestAimAtAScript(t *testing.T) {
	events := make(chan Event, 10)
	r := newRig(t, Options{OnFault: func(e Event) { events <- e }})
	client := redis.NewClient(&redis.Options{Addr: r.server.Addr(), Dialer: r.proxy.Dial})
	defer client.Close()
	ctx := t.Context()
	fill, acquire := redis.NewScript("-- fill\r\nreturn redis.call('INCR', KEYS[1])"), redis.NewScript("-- acquire\nreturn 0")
	must(fill.Load(ctx, client).Result())
	must(acquire.Run(ctx, client, nil).Result())

	for _, rule := range []Rule{{Fault: NoScript, ScriptName: "fill"}, {Fault: NoScript, ScriptSHA: fill.Hash()}} {
		must(r.proxy.Add(rule))
		must(acquire.EvalSha(ctx, client, nil).Result())
		must(fill.Run(ctx, client, []string{"n"}).Result()) // falls back on EVAL, which NoScript spares
		r.proxy.Heal()
		if len(events) != 1 || <-events != (Event{NoScript, r.server.Addr(), "EVALSHA", "fill"}) {
			t.Fatalf("%+v did not fire once, on fill", rule)
		}
	}
	must(r.proxy.Add(Rule{Fault: OOM, ScriptName: "acquire"}))
	if err := acquire.EvalSha(ctx, client, nil).Err(); !redis.HasErrorPrefix(err, "OOM") || r.value("n") != "2" {
		t.Errorf("got %v, and %s fills", err, r.value("n"))
	}
}

func TestTimesIsExactAcrossConnections(t *testing.T) {
	r := newRig(t, Options{})
	first := must(r.proxy.Add(Rule{Fault: OOM, Times: 100}))
	second := must(r.proxy.Add(Rule{Fault: ReadOnly, Times: 50}))
	var clients sync.WaitGroup
	for range 8 {
		w := connect(t, r.proxy, r.server.Addr())
		clients.Go(func() {
			for range 50 {
				w.send("INCR n")
				w.next()
			}
		})
	}
	clients.Wait()
	if first.Fired() != 100 || second.Fired() != 50 || r.value("n") != "250" {
		t.Errorf("fired %v, ran %s", r.proxy.Fired(), r.value("n"))
	}
}

func TestBadRulesNameTheirCause(t *testing.T) {
	p := newProxy(t, Options{})
	for _, c := range []struct {
		rule  Rule
		cause string
	}{
		{Rule{}, "Rule.Fault"},
		{Rule{Fault: Latency}, "Rule.Delay"},
		{Rule{Fault: DropReply, Delay: -1}, "Rule.Delay"},
		{Rule{Fault: Reset, Delay: 1}, "Rule.Delay"},
		{Rule{Fault: Reset, ScriptSHA: "abcd"}, "Rule.ScriptSHA"},
		{Rule{Fault: Reset, Command: "SCRIPT LOAD"}, "Rule.Command"},
		{Rule{Fault: Reset, Times: -1}, "Rule.Times"},
		{Rule{Fault: Reset, Probability: 50}, "Rule.Probability"},
		{Rule{Fault: Reset, Probability: math.NaN()}, "Rule.Probability"},
		{Rule{Fault: Reset, Upstream: "no port"}, "upstream"},
	} {
		if _, err := p.Add(c.rule); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%+v: got %v, want %s", c.rule, err, c.cause)
		}
	}
	for range maxRules {
		must(p.Add(Rule{Fault: Reset}))
	}
	if _, err := p.Add(Rule{Fault: Reset}); err == nil {
		t.Error("no limit on rules")
	}
	p.Close()
	if _, err := p.Add(Rule{Fault: Reset}); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
