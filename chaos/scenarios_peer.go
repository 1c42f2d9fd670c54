package chaos

import (
	"context"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/chaos/server"
)

// peerScenarios are about an instance that holds a local copy and cannot be told of a write.
func peerScenarios() (scenarios []Scenario) {
	for _, s := range []Scenario{
		{Name: "dead-peer", Fault: "A process with local copies gets SIGKILL, and another writes.", script: deadPeer},
		{Name: "paused-peer", Fault: "A process with local copies gets SIGSTOP during a write, and reads the moment it runs again.", script: pausedPeer},
		{Name: "cut-off-peer", Fault: "An instance with local copies loses all contact with Redis, and goes on reading.", script: deafPeer(true, proxy.Rule{Fault: proxy.BlackholeReplies})},
		{Name: "blackholed-pubsub", Fault: "An instance gets no pub/sub messages or pushes, while its commands and pings work.", script: deafPeer(true, proxy.Rule{Fault: proxy.BlackholePubSub})},
		{Name: "dead-subscription", Fault: "The connection that carries an instance's invalidations goes silent for good, without closing.", script: deafPeer(false,
			proxy.Rule{Fault: proxy.BlackholeReplies, Times: 1, When: func(c *proxy.Command) bool { return c.Push }})},
	} {
		s.Aims, s.localTier = []Promise{Fresh, Linearizable, Available}, true
		scenarios = append(scenarios, s, s.on(server.Sentinel), s.on(server.Cluster))
	}
	return scenarios
}

// A peerTrial has a peer that holds local copies, and a writer that has no tier.
type peerTrial struct {
	*trial
	peer, writer *instance
	keys         []string
}

func (t *trial) withPeer(peer *instance) peerTrial {
	p := peerTrial{trial: t, peer: peer, writer: t.openAs(true)}
	p.keys = workload{instances: []*instance{p.writer}}.newKeys("", 2)
	t.ready(p.writer, peer)
	p.writer.put(p.keys...)
	p.awaitServing()
	return p
}

func (p peerTrial) awaitServing() {
	for _, key := range p.keys {
		p.peer.awaitLocal(key)
	}
}

// writeAll writes each key at once, and calls then as each write returns.
func (p peerTrial) writeAll(then func(key string)) {
	took := make([]time.Duration, len(p.keys))
	p.await("the writes to return", p.startMany(len(p.keys), func(i int) {
		start := time.Now()
		err := p.writer.set(p.keys[i], p.origin.newValue())
		if took[i] = time.Since(start); err != nil {
			p.violate(Available, "a peer's trouble failed a write: %v", err)
		}
		then(p.keys[i])
	}))
	p.measure("Invalidate, ms", float64(took[0].Milliseconds()))
	p.measure("Update, ms", float64(took[1].Milliseconds()))
	if lease, longest := p.subject.Limits.PeerLease, max(took[0], took[1]); longest > lease+slack {
		p.advise(Available, advicePeerLease)
		p.violate(Available, "a peer held up a write for %v; its lease is %v", longest.Round(time.Millisecond), lease)
	}
}

func deadPeer(t *trial) {
	p := t.withPeer(t.spawn())
	p.peer.kill()
	p.writeAll(func(key string) { p.writer.read(key) })
	t.ready(p.writer, t.open())
}

func pausedPeer(t *trial) {
	p := t.withPeer(t.spawn())
	// The news is held back too, or it would race the reads for the first turn after SIGCONT.
	news := p.peer.inject(proxy.Rule{Fault: proxy.ReplyLatency, Delay: patience, When: func(c *proxy.Command) bool { return c.Push }})
	thaw := p.peer.freeze()
	p.writeAll(func(string) {})
	reads := t.startMany(len(p.keys), func(i int) { p.peer.read(p.keys[i]) })
	t.sleep(settle / 10)
	thaw()
	reads.within(3 * settle)
	news.Remove()
	t.await("the peer's reads to return", reads)
	p.awaitServing()
}

// deafPeer applies rule to a peer that reads all the while. Unless it is healed, the peer must find its own way back.
func deafPeer(heal bool, rule proxy.Rule) func(*trial) {
	return func(t *trial) {
		p := t.withPeer(t.open())
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		reading := t.startMany(len(p.keys), func(i int) {
			for pause(ctx, 5*time.Millisecond) == nil {
				p.peer.read(p.keys[i])
			}
		})
		p.peer.inject(rule)
		p.writeAll(func(key string) { p.peer.read(key) })
		t.sleep(3 * settle)
		if heal {
			t.heal()
		}
		stop()
		t.await("the peer's reads to return", reading)
		p.awaitServing()
		p.writer.put(p.keys...)
		p.awaitServing()
	}
}
