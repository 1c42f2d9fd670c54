package cli_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/cli"
)

func TestProxyAppliesItsRuleUntilInterrupted(t *testing.T) {
	upstream := miniredis.RunT(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, out := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer out.Close()
		status <- cli.Command{}.Run(ctx, strings.Fields("proxy -fault oom -command set -key-prefix price: -skip 1 -upstream "+upstream.Addr()), out, out)
	}()
	lines := bufio.NewReader(printed)
	first, err := lines.ReadString('\n')
	if err != nil || !strings.HasPrefix(first, "listening on") {
		t.Fatal(first, err)
	}
	rest := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(lines) // a pipe fails only by ending
		rest <- text
	}()

	client := redis.NewClient(&redis.Options{Addr: strings.Fields(first)[2], MaxRetries: -1})
	defer client.Close()
	for i, key := range []string{"price:1", "name:1", "price:2"} {
		if err := client.Set(ctx, key, 1, 0).Err(); redis.IsOOMError(err) != (i == 2) || upstream.Exists(key) == (i == 2) {
			t.Errorf("SET %s: %v", key, err)
		}
	}
	interrupt()
	if status, text := <-status, string(<-rest); status != cli.ExitPassed || !strings.Contains(text, `oom of "SET"`) || !strings.Contains(text, "faults fired: 1") {
		t.Errorf("status %d:\n%s", status, text)
	}
}

func TestSubcommandsNameTheirMistakes(t *testing.T) {
	upstream := miniredis.RunT(t).Addr()
	proxy := "proxy -for 1ms -upstream " + upstream
	for _, c := range []struct {
		args, text string
		want       int
	}{
		{"proxy -h", "blackhole-pubsub", cli.ExitPassed},
		{"proxy -fault reset", "needs -upstream", cli.ExitUsage},
		{proxy + " -fault reset", "never fired", cli.ExitInconclusive},
		{proxy + " -fault slow", `-fault "slow" is none of`, cli.ExitUsage},
		{proxy + " -fault latency", "-delay must be positive", cli.ExitUsage},
		{proxy + " -fault reset -probability 0", "-probability must be", cli.ExitUsage},
		{proxy + " -fault reset -listen " + upstream, "would lead to itself", cli.ExitUsage},
		{proxy + " -fault reset -listen " + miniredis.RunT(t).Addr(), "already in use", cli.ExitUsage},
		{"service -h", "PUT /products/$key", cli.ExitPassed},
		{"service", "one config file", cli.ExitUsage},
		{"service proxy_test.go", "proxy_test.go:", cli.ExitUsage},
		{"service ../../examples/python/chaos.yaml -list", "prices", cli.ExitPassed},
	} {
		var out strings.Builder
		if status := (cli.Command{}).Run(t.Context(), strings.Fields(c.args), &out, &out); status != c.want || !strings.Contains(out.String(), c.text) {
			t.Errorf("%s: status %d, want %d and %q in:\n%s", c.args, status, c.want, c.text, &out)
		}
	}
}
