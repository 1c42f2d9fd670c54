package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

func expectLogged(t *testing.T, log *Log, want ...string) {
	t.Helper()
	exchanges, _ := log.Take()
	var got []string
	for _, e := range exchanges {
		line := fmt.Sprint(e.Client, " ", e.Name, " ", e.Script, " ", e.Args, " ", e.Reply, " ", e.Fault)
		if e.Forwarded.IsZero() {
			line += " unsent"
		}
		if e.Refused {
			line += " refused"
		}
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("logged\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestLogPairsCommandsWithReplies(t *testing.T) {
	for _, protocol := range []string{"2", "3"} {
		log := NewLog(1 << 20)
		r := newRig(t, Options{Log: log, Client: 7})
		r.send("HELLO "+protocol, "AUTH secret", "GET k", "SET k v", "PING", "MGET other k", "MULTI", "DEL k", "PING", "GET k", "EXEC", "FLUSHALL")
		r.expect("server", "ERR", "", "OK", "PONG", "", "OK", "QUEUED", "QUEUED", "QUEUED", "1", "OK")
		expectLogged(t, log,
			"7 GET [k] [(nil)]", "7 SET [k v] [OK]", "7 MGET [other k] [(nil) v]", "7 DEL [k] [1]", "7 GET [k] [(nil)]", "7 FLUSHALL [] [OK]")
	}
}

func TestLogShowsWhatFaultsDid(t *testing.T) {
	log := NewLog(1 << 20)
	r := newRig(t, Options{Log: log})
	must(r.proxy.Add(Rule{Fault: OOM, Command: "SET"}))
	must(r.proxy.Add(Rule{Fault: Duplicate, Command: "INCR"}))
	late := must(r.proxy.Add(Rule{Fault: DeliverLate, Command: "DEL", Delay: time.Millisecond}))
	r.send("SET k v", "INCR n", "GET n", "DEL n")
	r.expect("OOM", "1", "2", "closed")
	late.Remove()
	expectLogged(t, log,
		"0 SET [k v] [] oom unsent", "0 INCR [n] [1] duplicate", "0 GET [n] [2]", "0 DEL [n] [] deliver-late unsent", "0 DEL [n] [1] deliver-late")
}

func TestLogNamesScriptsThatAnotherClientLoaded(t *testing.T) {
	const named, plain = "-- fill\nreturn 1", `redis.call("get", KEYS[1]) return redis.call('del', KEYS[1])`
	log := NewLog(1 << 20)
	r := newRig(t, Options{Log: log})
	other := connect(t, newProxy(t, Options{Log: log, Client: 1}), r.server.Addr())
	for _, source := range []string{named, plain} {
		must(r.Write(resp.AppendCommand(nil, "SCRIPT", "LOAD", source)))
		other.send("EVALSHA " + r.next() + " 1 k token")
		other.next()
	}
	expectLogged(t, log, "1 EVALSHA fill [token] [1]", "1 EVALSHA GET+DEL [token] [0]")
}

func TestLogKeepsWithinItsLimit(t *testing.T) {
	const limit = 100 << 10
	log := NewLog(limit)
	r := newRig(t, Options{Log: log})
	for i := range 20 {
		r.send(fmt.Sprint("SET k", i, " ", strings.Repeat("x", 3*maxLogged), " EX 60"))
		r.expect("OK")
	}
	exchanges, droppedUntil := log.Take()
	var bytes int
	for _, e := range exchanges {
		bytes += sizeOf(e.Args)
	}
	last := exchanges[len(exchanges)-1]
	if bytes > limit || bytes < limit/2 || last.Keys[0] != "k19" || last.Args[3] != "60" {
		t.Errorf("%d bytes in %d commands, the last on %s", bytes, len(exchanges), last.Keys)
	}
	if droppedUntil.IsZero() || droppedUntil.After(exchanges[0].Arrived) {
		t.Errorf("dropped until %v, and kept from %v", droppedUntil, exchanges[0].Arrived)
	}
}
