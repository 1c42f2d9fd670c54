package chaos

import (
	"math/rand/v2"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// networkFault is a set of rules for every instance's proxy.
type networkFault struct {
	name, fault string
	rules       []proxy.Rule
}

func networkFaults() []networkFault {
	const ms = time.Millisecond
	return []networkFault{
		{"latency", "Some requests and replies are delayed, a few of them for a second.", []proxy.Rule{
			{Fault: proxy.Latency, Delay: 20 * ms, Probability: 0.05}, {Fault: proxy.ReplyLatency, Delay: 30 * ms, Probability: 0.05},
			{Fault: proxy.Latency, Delay: 1000 * ms, Probability: 0.001}, {Fault: proxy.ReplyLatency, Delay: 1000 * ms, Probability: 0.001}}},
		{"dropped-requests", "Some commands are lost on their way.", []proxy.Rule{{Fault: proxy.DropRequest, Delay: 20 * ms, Probability: 0.03}}},
		{"dropped-replies", "Some commands run, but their replies are lost, so the client sends them again.", []proxy.Rule{{Fault: proxy.DropReply, Delay: 20 * ms, Probability: 0.03}}},
		{"late-commands", "Some commands arrive after their connection broke and they were sent again.", []proxy.Rule{{Fault: proxy.DeliverLate, Delay: 60 * ms, Probability: 0.03, When: outsideTransaction}}},
		{"duplicates", "Some commands run twice, at once or later.", []proxy.Rule{
			{Fault: proxy.Duplicate, Probability: 0.05, When: mayArriveAlone}, {Fault: proxy.Duplicate, Delay: 40 * ms, Probability: 0.1, When: mayArriveAlone}}},
		{"broken-connections", "Connections are reset, or cut in the middle of a reply.", []proxy.Rule{
			{Fault: proxy.Reset, Probability: 0.02}, {Fault: proxy.CutReply, Probability: 0.02}}},
		{"error-replies", "Some commands are answered with LOADING, READONLY, OOM or NOSCRIPT.", []proxy.Rule{
			{Fault: proxy.Loading, Probability: 0.02}, {Fault: proxy.ReadOnly, Probability: 0.02},
			{Fault: proxy.OOM, Probability: 0.02}, {Fault: proxy.NoScript, Probability: 0.1}}},
	}
}

// changesData spares the commands that only concern their own connection.
func changesData(c *proxy.Command) bool {
	return !c.Push && !c.Subscribed && c.Name != "HELLO" && c.Name != "CLIENT" && c.Name != "SUBSCRIBE" && c.Name != "PING"
}

// No network or client sends one command of a MULTI again by itself, which would get it past its WATCH.
func outsideTransaction(c *proxy.Command) bool { return !c.InTransaction }

func mayArriveAlone(c *proxy.Command) bool { return changesData(c) && outsideTransaction(c) }

func networkScenarios() []Scenario {
	aims := []Promise{Fresh, Linearizable, HarmlessTasks, Available}
	scenarios := []Scenario{
		{Name: "slow-origin", Fault: "Redis is healthy, but loads are slow and entries expire every second.", Aims: aims[:3], ttl: time.Second, needsOrigin: countsLoads, script: underLoad(slowOrigin)},
		{Name: "blackhole-requests", Fault: "Nothing that one instance sends arrives.", Aims: aims, script: underLoad(isolate(proxy.BlackholeRequests))},
		{Name: "blackhole-replies", Fault: "One instance's commands run, but it hears nothing.", Aims: aims, script: underLoad(isolate(proxy.BlackholeReplies))},
	}
	for _, f := range networkFaults() {
		scenarios = append(scenarios, Scenario{Name: f.name, Fault: f.fault, Aims: aims, script: underLoad(func(t *trial) {
			t.injectAll(f.rules)
			t.endure()
		})})
	}
	mixed := Scenario{Name: "mixed-network", Fault: "The network faults take turns.", Aims: aims, script: underLoad(mixedNetwork)}
	return append(scenarios, mixed.on(server.Sentinel), mixed.on(server.Cluster), mixed.overTLS())
}

func (t *trial) injectAll(rules []proxy.Rule) {
	for _, in := range t.instances {
		for _, rule := range rules {
			in.inject(rule)
		}
	}
}

// endure waits for Options.Duration, and on a slow machine until a fault has fired or has had every chance to.
func (t *trial) endure() {
	t.sleep(t.opts.Duration)
	enough := t.recorder.Len() + 10*minWorkloadOps
	t.eventually(func() bool { return t.faults() > 0 || t.recorder.Len() > enough }) // if none fires, the verdict says so
}

func slowOrigin(t *trial) {
	t.origin.setLatency(func(r *rand.Rand) time.Duration {
		t.fault("a slow load")()
		return time.Duration(r.Int64N(int64(40 * time.Millisecond)))
	})
	t.endure()
	t.origin.setLatency(fixed(0))
}

func isolate(fault proxy.Fault) func(*trial) {
	return func(t *trial) {
		t.instances[0].inject(proxy.Rule{Fault: fault})
		t.endure()
	}
}

func mixedNetwork(t *trial) {
	faults := networkFaults()
	for _, i := range t.random().Perm(len(faults)) {
		t.injectAll(faults[i].rules)
		t.sleep(t.opts.Duration / time.Duration(len(faults)))
		t.awaitOps(minWorkloadOps / 3)
		t.heal()
	}
}
