package proxy

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
)

// After each exchange an injected error must land on its own command, which shows that the proxy
// still knows which reply is whose.
func TestRepliesStayPairedOnRedis(t *testing.T) {
	addr := server.ForTest(t, server.Options{}).Addr()
	for name, c := range map[string]struct{ protocols, commands, frames string }{
		"many channels": {"23", "SUBSCRIBE a b a", "subscribe a,subscribe b,subscribe a"},
		"unsubscribe from all": {"23", "SUBSCRIBE a,PSUBSCRIBE p q,UNSUBSCRIBE,UNSUBSCRIBE,PUNSUBSCRIBE",
			"subscribe,psubscribe,psubscribe,unsubscribe a,unsubscribe,punsubscribe,punsubscribe"},
		"refused subscribe":        {"23", "SUBSCRIBE", "ERR"},
		"refused by the proxy":     {"23", "SUBSCRIBE a marked", "OOM"},
		"duplicated subscribe":     {"23", "SUBSCRIBE a twice,ECHO", "subscribe a,subscribe twice,ERR"},
		"reset":                    {"23", "SUBSCRIBE a,RESET,MGET word word word", "subscribe,RESET,message message"},
		"reply that reads message": {"23", "MGET word word word", "message message"},
		"the same, subscribed":     {"3", "SUBSCRIBE a,MGET word word word", "subscribe,message message"},
		"aborted transaction":      {"23", "MULTI,INCR n,INCR marked,EXEC,EXISTS n", "OK,QUEUED,OOM,EXECABORT,0"},
		"tracking":                 {"3", "CLIENT TRACKING on,GET word,SET word message,PING", "OK,message,OK,PONG"},
	} {
		for protocol := range strings.SplitSeq(c.protocols, "") {
			t.Run(name+"/RESP"+protocol, func(t *testing.T) {
				p := newProxy(t, Options{})
				must(p.Add(Rule{Fault: OOM, Key: "marked"}))
				must(p.Add(Rule{Fault: Duplicate, Key: "twice"}))
				pushes := must(p.Add(Rule{Fault: BlackholePubSub}))
				w := connect(t, p, addr)
				w.send("HELLO "+protocol, "SET word message")
				w.expect("server", "OK")
				w.send(append(strings.Split(c.commands, ","), "GET marked", "PING end")...)
				w.expect(append(strings.Split(c.frames, ","), "OOM")...)
				if got := w.next(); !strings.HasSuffix(got, "end") || (pushes.Fired() == 1) != (name == "tracking") {
					t.Errorf("ended with %q, after %d pushes", got, pushes.Fired())
				}
			})
		}
	}
}

func TestPipelineLargerThanEveryBuffer(t *testing.T) {
	w := connect(t, newProxy(t, Options{}), server.ForTest(t, server.Options{}).Addr())
	payload := strings.Repeat("x", 1000)
	w.send(slices.Repeat([]string{"ECHO " + payload}, 20_000)...) // all of it, before any reply is read
	w.expect(slices.Repeat([]string{payload}, 20_000)...)
}

func TestInFrontOfCluster(t *testing.T) {
	d := server.ForTest(t, server.Options{Topology: server.Cluster})
	var hit sync.Map
	p := newProxy(t, Options{OnFault: func(e Event) { hit.Store(e.Upstream, true) }})
	client := d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer = p.Dial })
	must(p.Add(Rule{Fault: Duplicate, Command: "INCR"}))
	twice := func(key string) {
		t.Helper()
		if must(client.Incr(t.Context(), key).Result()); client.Get(t.Context(), key).Val() != "2" {
			t.Errorf("INCR %s did not run twice", key)
		}
	}
	for i := range 20 {
		twice(fmt.Sprint("k", i))
	}
	for _, node := range d.Primaries() {
		if _, ok := hit.Load(node.Addr()); !ok {
			t.Errorf("no fault on %s", node.Addr())
		}
	}
	if err := d.Reshard(t.Context(), "moved", nil); err != nil {
		t.Fatal(err)
	}
	twice("moved")
}

func TestInFrontOfSentinel(t *testing.T) {
	d := server.ForTest(t, server.Options{Topology: server.Sentinel})
	p := newProxy(t, Options{})
	client := d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer = p.Dial })
	lookups := must(p.Add(Rule{Fault: Duplicate, Command: "SENTINEL"}))
	reaches := func(primary *server.Node) {
		t.Helper()
		rule := must(p.Add(Rule{Fault: OOM, Command: "SET", Upstream: primary.Addr()}))
		defer rule.Remove()
		eventually(t, "a fault on "+primary.Addr(), func() bool {
			return redis.HasErrorPrefix(client.Set(t.Context(), "k", "v", 0).Err(), "OOM")
		})
	}
	old := d.Primaries()[0]
	reaches(old)
	reaches(must(d.Failover(t.Context(), old)))
	if lookups.Fired() == 0 {
		t.Error("the client reached Sentinel around the proxy")
	}
}

// An operation is one command, in pipelines of 100.
func BenchmarkPipeline(b *testing.B) {
	d := server.ForTest(b, server.Options{})
	for _, route := range []string{"direct", "proxied", "logged"} {
		b.Run(route, func(b *testing.B) {
			var opts Options
			if route == "logged" {
				opts.Log = NewLog(32 << 20)
			}
			p := newProxy(b, opts)
			must(p.Add(Rule{Fault: Reset, ScriptName: "fill"}))
			must(p.Add(Rule{Fault: Reset, Key: "other"}))
			pipe := d.TestClient(b, func(o *redis.UniversalOptions) {
				if route != "direct" {
					o.Dialer = p.Dial
				}
			}).Pipeline()
			must(d.Primaries()[0].Admin().Set(b.Context(), "k", strings.Repeat("x", 300), 0).Result())
			for b.Loop() {
				if pipe.MGet(b.Context(), "k", "missing"); pipe.Len() == 100 {
					must(pipe.Exec(b.Context()))
				}
			}
		})
	}
}

func TestFaultsOverTLS(t *testing.T) {
	d := server.ForTest(t, server.Options{TLS: true})
	p := New(Options{TLS: d.TLSConfig()})
	defer p.Close()
	client := d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer, o.MaxRetries = p.Dial, -1 })
	for _, fault := range []Fault{Reset, DropReply} {
		if _, err := p.Add(Rule{Fault: fault, Command: "INCR", Times: 1}); err != nil {
			t.Fatal(err)
		}
		if client.Incr(t.Context(), "k").Err() == nil {
			t.Errorf("INCR succeeded despite %s", fault)
		}
	}
	if got, err := client.Get(t.Context(), "k").Result(); got != "1" {
		t.Errorf("GET = %q, %v; want only the INCR whose reply was dropped to have run", got, err)
	}
}

func TestSubstituteAnswersInPlaceOfTheServer(t *testing.T) {
	d := server.ForTest(t, server.Options{})
	p := New(Options{})
	defer p.Close()
	client := d.TestClient(t, func(o *redis.UniversalOptions) { o.Dialer = p.Dial })
	client.RPush(t.Context(), "list", "real")
	if _, err := p.Add(Rule{Fault: Substitute, Reply: []string{"a", "b"}, Command: "LPOP", Times: 1}); err != nil {
		t.Fatal(err)
	}
	for _, want := range [][]string{{"a", "b"}, {"real"}} {
		if got, err := client.LPopCount(t.Context(), "list", 2).Result(); !slices.Equal(got, want) {
			t.Errorf("LPOP = %q, %v; want %q", got, err, want)
		}
	}
}
