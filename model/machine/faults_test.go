package machine

import (
	"slices"
	"time"
)

// disturb is the faults of Redis, of the network and of processes.
func (w *world) disturb(s step, slot int) {
	switch s.kind {
	case "trap":
		return
	case "evict":
		w.evict(idOf(s.watched), s.watched)
		return
	case "evict tag":
		tag := tagNames[s.pick%len(tagNames)]
		w.evict(tagID(tag), tag)
		return
	case "evict slot":
		w.evictSlot(s.pick)
	case "evict filter":
		w.net.Do("del", "rc:{c}:bloom")
	case "evict roster":
		w.net.Do("del", "rc:{#}:roster")
	case "replicate":
		w.rollBack = w.redis.Snapshot()
	case "fail over":
		w.failOver()
	default:
		w.disturbInstance(s.kind, slot)
		return
	}
	w.log("Redis: %s", s.kind)
}

func (w *world) disturbInstance(kind string, slot int) {
	in := w.instances[slot]
	w.log("%s: %s", in.Name, kind)
	w.fault(in)
	switch kind {
	case "crash":
		in.Crash()
		w.calls = slices.DeleteFunc(w.calls, func(c *call) bool { return c.on == in })
		w.instances[slot] = w.start(slot)
	case "cut off":
		in.cutOff = true
		in.Deafen(true)
	case "deafen":
		in.Deafen(true)
	case "lose probes":
		in.losesProbes = true
	case "reconnect":
		in.cutOff, in.losesProbes = false, false
		in.Deafen(false)
	case "reset connections":
		in.Disconnect()
	case "lose a message":
		in.losesNext = true
	default:
		panic("no such step: " + kind)
	}
}

func (w *world) failOver() {
	w.rollBack()
	w.redis.Promote()
	clear(w.witnessed)
	w.net.Disconnect()
	w.failedOver = time.Now()
	w.loseAllMarks()
	for _, in := range w.instances {
		w.fault(in)
	}
	for _, k := range w.keys {
		if w.setup.unfenced {
			k.Forget()
		}
	}
}

// evict takes the name of a key or a tag.
func (w *world) evict(id, name string) {
	w.net.Do("del", id)
	w.log("%s is evicted", name)
	for _, c := range w.updates {
		if slices.Contains(c.keys, name) || slices.Contains(c.step.tags, name) {
			c.markedUntil = time.Now()
		}
	}
}

func (w *world) loseAllMarks() {
	for _, c := range w.updates {
		c.markedUntil = time.Now()
	}
}
