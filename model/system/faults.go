package system

import (
	"slices"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// possibleFaults leaves out those under which a run's options promise nothing.
func (w *world) possibleFaults() []choice {
	faults := []choice{
		{(*world).evictEntry, 6, 50}, {(*world).evictTag, 3, 30}, {(*world).evictOwnKey, 3, 40}, {(*world).flush, 1, 15},
		{(*world).damage, 3, 25}, {(*world).disturbCommand, 6, 55}, {(*world).disturbMessages, 3, 40}, {(*world).cutOff, 3, 40},
		{(*world).breakConnections, 2, 25}, {(*world).fillUp, 1, 15}, {(*world).loseReplicas, 1, 15}, {(*world).flushScripts, 1, 15},
		{(*world).crashOne, 2, 25}, {(*world).closeOne, 3, 40}, {(*world).hangOrigin, 1, 20},
	}
	if !w.Unfenced {
		faults = append(faults, choice{(*world).failOver, 4, 50}, choice{(*world).restart, 3, 35}, choice{(*world).demote, 2, 20})
	}
	if !w.Unfenced && !w.NoInfo {
		faults = append(faults, choice{(*world).splitPrimary, 3, 25})
	}
	if w.redis.IsCluster() {
		faults = append(faults, choice{(*world).migrate, 10, 80})
	}
	return faults
}

// fault counts and logs one that fires.
func (w *world) fault(name, format string, args ...any) {
	w.reach("fault: "+name, true)
	w.log(nil, "FAULT "+name+": "+format, args...)
}

func (w *world) evict(ids ...string) {
	for _, id := range ids {
		if node := w.redis.Holder(id); node.Get(id).Exists {
			w.fault("eviction", "%s", id)
			node.Put(id, servers.Record{})
			w.loseMarks(func(marked string) bool { return marked == id })
		}
	}
}

// evictEntry often takes a page with its row, or the other way round.
func (w *world) evictEntry(s step) {
	w.evict(s.key.id)
	if other := s.dice.oneOf(s.key.row, s.key.page); other != nil {
		w.evict(other.id)
	}
	s.done()
}

func (w *world) evictTag(s step) {
	w.evict(s.dice.oneOf(append(tagIDs(s.key.allTags()), w.slotTagOf(s.key))...))
	s.done()
}

// evictOwnKey takes the roster, a filter or a primary's record.
func (w *world) evictOwnKey(s step) {
	records := only(w.redis.Holder(s.key.id).Keys(), func(id string) bool { return strings.HasSuffix(id, ":primary") })
	id := s.dice.oneOf(append(records, rosterID, rosterID, s.key.cache.filterID())...)
	w.evictShared(id)
	s.done()
}

func (w *world) evictShared(id string) {
	if !strings.HasSuffix(id, ":bloom") {
		w.harmAll(0)
	}
	w.evict(id)
}

func (w *world) flush(s step) {
	node := w.redis.Holder(s.key.id)
	w.fault("flush", "%s", node.Addr)
	for _, id := range node.Keys() {
		if !slices.Contains(foreignKeys, id) {
			node.Put(id, servers.Record{})
			w.loseMarks(func(marked string) bool { return marked == id })
		}
	}
	w.harmAll(0)
	s.done()
}

// damage changes the last digit of a stored value.
func (w *world) damage(s step) {
	node := w.redis.Holder(s.key.id)
	if r := node.Get(s.key.id); w.valueIn(r.Text) != nil {
		w.fault("damage", "%v", s.key)
		text := []byte(r.Text)
		text[len(text)-2] ^= 1
		r.Text = string(text)
		node.Put(s.key.id, r)
		s.key.damaged = true
		w.peek(step{dice: s.dice, in: s.in, key: s.key})
	}
	s.done()
}

func (w *world) addRule(name string, r *rule, lasts time.Duration) {
	w.fault(name, "%v: %s (%v) for %v", r, r.effect, r.delay.Round(ms), lasts.Round(ms))
	r.until = time.Now().Add(lasts)
	w.rules = append(only(w.rules, func(r *rule) bool { return time.Now().Before(r.until) }), r)
}

// outage is how long a fault lasts: often past every lease.
func outage(d dice) time.Duration {
	return d.oneOf(d.between(10*ms, 500*ms), d.between(500*ms, 2200*ms))
}

// disturbCommand singles out one or two steps of the protocol.
func (w *world) disturbCommand(s step) {
	d := s.dice
	names := d.oneOf([]string{d.oneOf(protocolSteps...), d.oneOf(protocolSteps...)}, []string{"invalidate", "unmark", "tag_renew"},
		[]string{"mark"}, []string{"heartbeat"}, []string{"announce", "bloom_add"})
	w.addRule("commands disturbed", &rule{in: d.oneOf(s.in, s.in, nil), names: names, effect: d.oneOf(allEffects...), delay: w.anyDelay(d)}, outage(d))
	s.done()
}

func (w *world) disturbMessages(s step) {
	d := s.dice
	names := d.oneOf([]string{"changes"}, []string{"changes"}, []string{"acks", "wake"}, []string{"changes", "acks", "wake", "ping"})
	lasts := d.oneOf(outage(d), d.spread(10*ms, beat))
	w.addRule("messages disturbed", &rule{in: s.in, names: names, effect: d.oneOf(lostReply, lateReply), delay: w.anyDelay(d)}, lasts)
	s.done()
}

// cutOff parts an instance from a node or from all, or a node from everyone. Replies often grow slow first.
func (w *world) cutOff(s step) {
	d := s.dice
	node := w.redis.Holder(d.oneOf(s.key.id, rosterID))
	slow := d.oneOf(rule{in: s.in}, rule{in: s.in}, rule{in: s.in, node: node}, rule{node: node})
	cut := slow
	slow.effect, slow.delay = lateReply, d.between(w.Timeout/3, w.Timeout*9/10)
	cut.effect, cut.delay = d.oneOf(lostRequest, lostRequest, lostReply, brokenBefore, lateRequest), 2*readLease
	slowFor := d.oneOf(0, d.between(beat, 2*beat))
	w.addRule("slow network", &slow, slowFor)
	w.after(slowFor, func() {
		w.addRule("partition", &cut, outage(d))
		s.done()
	})
}

func (w *world) breakConnections(s step) {
	w.fault("connections broken", "%v", s.in)
	w.harm(s.in, 0)
	s.in.markRepeated = time.Now()
	s.in.disconnect(nil)
	s.done()
}

func (w *world) breakSubscription(in *instance) {
	w.fault("subscription broken", "%v", in)
	w.harm(in, 0)
	for _, c := range in.subscriptions() {
		c.Cut()
	}
}

func (w *world) fillUp(s step) {
	node, lasts := w.redis.Holder(s.key.id), outage(s.dice)
	w.fault("out of memory", "%s for %v", node.Addr, lasts.Round(ms))
	w.harmAll(lasts)
	node.Full = true
	w.after(lasts, func() { node.Full = false })
	s.done()
}

func (w *world) loseReplicas(s step) {
	node, lasts := w.redis.Holder(s.key.id), outage(s.dice)
	w.fault("too few replicas", "%s for %v", node.Addr, lasts.Round(ms))
	w.harmAll(lasts)
	node.NeedsReplicas = true
	node.LacksReplicas = true
	w.after(lasts, func() { node.LacksReplicas = node.LacksReplicas && node != node.Shard.Primary })
	s.done()
}

func (w *world) flushScripts(s step) {
	node := w.redis.Holder(s.key.id)
	w.fault("scripts flushed", "%s", node.Addr)
	w.harmAll(0)
	node.FlushScripts()
	s.done()
}

func (w *world) crashOne(s step) { w.replace(s, w.kill) }

func (w *world) closeOne(s step) {
	w.replace(s, func(in *instance) {
		w.reach("fault: Close", true)
		w.closeStore(in, nil)
	})
}

func (w *world) kill(in *instance) {
	w.fault("crash", "%v", in)
	w.crash(in)
}

// replace starts an instance, and ends another.
func (w *world) replace(s step, end func(*instance)) {
	const mostStarted = 16
	if len(w.started) < mostStarted && !w.healed && slices.Contains(w.instances, s.in) {
		w.start(s.dice.fork())
		end(s.in)
	}
	s.done()
}
