package proxy

import (
	"testing"
	"time"
)

// Each fault hits the middle command of a pipeline. runs is how often that command has run.
var faultCases = []struct {
	rule                 Rule
	before, after        []string // what the client reads on either side of Heal
	runsBefore, runsThen string
}{
	{Rule{Fault: Latency, Delay: forever}, []string{"a"}, []string{"1", "z"}, "", "1"},
	{Rule{Fault: ReplyLatency, Delay: forever}, []string{"a"}, []string{"1", "z"}, "1", "1"},
	{Rule{Fault: DropRequest}, []string{"a", "closed"}, nil, "", ""},
	{Rule{Fault: DropRequest, Delay: forever}, []string{"a"}, []string{"closed"}, "", ""},
	{Rule{Fault: DropReply}, []string{"a", "closed"}, nil, "1", "1"},
	{Rule{Fault: DropReply, Delay: forever}, []string{"a"}, []string{"closed"}, "1", "1"},
	{Rule{Fault: DeliverLate, Delay: forever}, []string{"a", "closed"}, nil, "", "1"},
	{Rule{Fault: DeliverLate, Delay: time.Millisecond}, []string{"a", "closed"}, nil, "1", "1"},
	{Rule{Fault: Duplicate}, []string{"a", "1", "z"}, nil, "2", "2"},
	{Rule{Fault: Duplicate, Delay: forever}, []string{"a", "1", "z"}, nil, "1", "2"},
	{Rule{Fault: CutReply}, []string{"a", "cut"}, nil, "1", "1"},
	{Rule{Fault: BlackholeRequests}, []string{"a"}, []string{"closed"}, "", ""},
	{Rule{Fault: BlackholeReplies}, []string{"a"}, []string{"closed"}, "1", "1"},
	{Rule{Fault: Loading}, []string{"a", "LOADING ", "z"}, nil, "", ""},
	{Rule{Fault: ReadOnly}, []string{"a", "READONLY ", "z"}, nil, "", ""},
	{Rule{Fault: OOM}, []string{"a", "OOM ", "z"}, nil, "", ""},
}

func TestFaultInAPipeline(t *testing.T) {
	for _, c := range faultCases {
		t.Run(string(c.rule.Fault)+"/"+c.rule.Delay.String(), func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, r rig) {
				c.rule.Command = "incr"
				rule := must(r.proxy.Add(c.rule))
				r.send("ECHO a", "incr n", "ECHO z")
				r.expect(c.before...)
				if c.after != nil {
					r.silent()
				}
				<-rule.FirstFired()
				eventually(t, "runs: "+c.runsBefore, func() bool { return r.value("n") == c.runsBefore })

				r.proxy.Heal()
				r.expect(c.after...)
				if got := r.value("n"); got != c.runsThen {
					t.Errorf("ran %q times, want %q", got, c.runsThen)
				}
				healed := connect(t, r.proxy, r.server.Addr())
				healed.send("INCR other")
				healed.expect("1")
				if counts := r.proxy.Fired(); rule.Fired() != 1 || counts[c.rule.Fault] != 1 || len(counts) != 1 {
					t.Errorf("fired %d times; all faults: %v", rule.Fired(), counts)
				}
			})
		})
	}
}

func TestReset(t *testing.T) {
	r := newRig(t, Options{})
	must(r.proxy.Add(Rule{Fault: Reset}))
	r.send("INCR n")
	r.expect("reset")
	if r.value("n") != "" {
		t.Error("the command ran")
	}
}

func TestLatencyEndsByItself(t *testing.T) {
	const delay = 20 * time.Millisecond
	for _, fault := range []Fault{Latency, ReplyLatency} {
		r := newRig(t, Options{})
		must(r.proxy.Add(Rule{Fault: fault, Delay: delay}))
		start := time.Now()
		r.send("ECHO a", "ECHO b")
		r.expect("a", "b")
		if took := time.Since(start); took < delay {
			t.Errorf("%s took only %v", fault, took)
		}
	}
}

func TestLateCommandKeepsItsUserAndDatabase(t *testing.T) {
	r := newRig(t, Options{})
	r.server.RequireUserAuth("app", "secret")
	late := must(r.proxy.Add(Rule{Fault: DeliverLate, Command: "SET", Delay: forever}))
	r.send("HELLO 3 AUTH app secret", "SELECT 3", "SELECT 2", "SET k late")
	<-late.FirstFired()
	late.Remove()
	if got, err := r.server.DB(2).Get("k"); got != "late" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHeldCommandsAreBoundedAndDiscardedByClose(t *testing.T) {
	r := newRig(t, Options{})
	r.proxy.late = make(chan struct{}, 2)
	rule := must(r.proxy.Add(Rule{Fault: Duplicate, Delay: forever}))
	r.send("INCR n", "INCR n", "INCR n")
	r.expect("1", "2", "3")
	if err := r.proxy.Close(); err != nil || rule.Fired() != 2 || r.value("n") != "3" {
		t.Errorf("fired %d times, ran %s times, %v", rule.Fired(), r.value("n"), err)
	}
}

func TestInjectedErrorsSpareTheHandshake(t *testing.T) {
	r := newRig(t, Options{})
	must(r.proxy.Add(Rule{Fault: Loading}))
	r.send("HELLO 3", "SELECT 1", "GET k")
	r.expect("server", "OK", "LOADING")
	must(r.proxy.Add(Rule{Fault: OOM, Command: "SELECT"}))
	r.send("SELECT 1")
	r.expect("OOM")
}

func TestPubSubFaults(t *testing.T) {
	subscribe := func(r rig) {
		r.send("SUBSCRIBE a b")
		r.expect("subscribe a", "subscribe b")
	}
	t.Run("lost pushes", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, r rig) {
			rule := must(r.proxy.Add(Rule{Fault: BlackholePubSub, Key: "a"}))
			subscribe(r)
			r.server.Publish("a", "lost")
			r.server.Publish("b", "kept")
			r.expect("message b kept")
			rule.Remove()
			r.server.Publish("a", "healed")
			r.expect("message a healed")
		})
	})
	t.Run("late pushes", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, r rig) {
			rule := must(r.proxy.Add(Rule{Fault: ReplyLatency, Command: "message", Delay: forever}))
			subscribe(r)
			r.server.Publish("a", "late")
			<-rule.FirstFired()
			r.silent()
			rule.Remove()
			r.expect("message a late")
		})
	})
	t.Run("silent subscriber", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, r rig) {
			subscribe(r)
			rule := must(r.proxy.Add(Rule{Fault: BlackholeReplies, Subscribed: true}))
			other := connect(t, r.proxy, r.server.Addr())
			other.send("PUBLISH a lost")
			other.expect("1")
			<-rule.FirstFired()
			r.send("PING")
			r.silent()
			rule.Remove()
			if got := r.next(); got != "closed" && got != "reset" {
				t.Errorf("got %q", got)
			}
		})
	})
}
