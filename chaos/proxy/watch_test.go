package proxy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
)

func TestWatchSeesEveryCommandAndItsTransaction(t *testing.T) {
	r := newRig(t, Options{})
	must(r.proxy.Add(Rule{Fault: OOM, Command: "SET"}))
	seen := make(chan string, 16)
	stop := r.proxy.Watch(func(c *Command) { seen <- fmt.Sprint(c.Name, ":", c.InTransaction) })
	r.send("SET k v", "MULTI", "INCR n", "EXEC", "INCR n")
	r.expect("OOM", "OK", "QUEUED", "1", "2")
	stop()
	r.send("PING")
	r.expect("PONG")
	var got []string
	for len(seen) > 0 {
		got = append(got, <-seen)
	}
	if want := "SET:false MULTI:true INCR:true EXEC:true INCR:false"; strings.Join(got, " ") != want {
		t.Errorf("saw %v, want %s", got, want)
	}
}

func TestResolveLeadsNewConnectionsElsewhere(t *testing.T) {
	other := miniredis.RunT(t)
	r := newRig(t, Options{Resolve: func(string) string { return other.Addr() }})
	r.send("SET k v")
	r.expect("OK")
	if r.server.Exists("k") || !other.Exists("k") {
		t.Error("the command did not go to the resolved server alone")
	}
}
