package chaos

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// labelKey is the profiler label that tells one instance's goroutines from all others. Goroutines
// inherit it, so leaks are found even while other scenarios run in the same process.
const labelKey = "chaos-instance"

// grace is how long goroutines and subscriptions may take to go after Close.
const grace = 5 * time.Second

// close closes the instance, as the application would.
func (in *instance) close() {
	if in.closed {
		return
	}
	in.closed = true
	// An error may be an honest report of invalidations that it had to abandon.
	closing := in.t.start(func() { _ = in.call(in.ctx, in.callClose) })
	if !closing.within(patience) {
		in.t.abort(Clean, "Close did not return within %v", patience)
	}
}

func (in *instance) callClose(context.Context) error {
	if in.service != nil {
		return in.service.Close()
	}
	return in.cache.Close()
}

// closeAll closes every instance and checks P7. The clients stay open, so that they hide no leak.
func (t *trial) closeAll() {
	for _, in := range t.instances {
		in.close()
	}
	var left []string
	for start := time.Now(); ; t.sleep(50 * time.Millisecond) {
		if left = append(t.goroutines(), t.subscriptions()...); len(left) == 0 {
			return
		}
		if time.Since(start) > grace {
			t.violate(Clean, "%v after Close there was still %s", grace, strings.Join(left, ", "))
			return
		}
	}
}

// goroutines names the functions of the goroutines that the instances' calls started. Those of the
// client and of the suite itself are not the subject's to end.
func (t *trial) goroutines() (left []string) {
	if t.subject.isService() { // a database's client starts goroutines, and may well outlive an instance
		return nil
	}
	var profile strings.Builder
	t.must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(strings.TrimSpace(profile.String()), "\n\n") {
		if !slices.ContainsFunc(t.instances, func(in *instance) bool { return strings.Contains(stack, fmt.Sprintf("%q:%q", labelKey, in.label)) }) {
			continue
		}
		if entry := entryPoint(stack); entry != "" && !strings.HasPrefix(entry, "github.com/redis/go-redis/") && !strings.Contains(entry, "/chaos/proxy.") {
			left = append(left, "a goroutine in "+entry)
		}
	}
	return left
}

// entryPoint returns the outermost function of a profile's stack that is not a mere launcher.
func entryPoint(stack string) string {
	for _, line := range slices.Backward(strings.Split(stack, "\n")) {
		if fields := strings.Split(line, "\t"); len(fields) > 2 && !strings.HasPrefix(fields[2], "sync.") && !strings.HasPrefix(fields[2], "net.") {
			name, _, _ := strings.Cut(fields[2], "+")
			return name
		}
	}
	return ""
}

func (t *trial) subscriptions() (left []string) {
	for _, node := range t.servers.Primaries() {
		channels, err := node.Admin().PubSubChannels(t.ctx, "*").Result()
		t.must(err)
		for _, channel := range channels {
			if channel != "__sentinel__:hello" {
				left = append(left, "a subscription to "+channel)
			}
		}
	}
	return left
}
