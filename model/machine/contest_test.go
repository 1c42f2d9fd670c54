package machine

import "pgregory.net/rapid"

// contest is one write, with every instance reading between its stages. Steps that are drawn
// one by one seldom get that far. Each part but the write may be left out, also by shrinking.
func (m machine) contest(d dice) step {
	write := m.step(d, oneOf(d, m.contested...))
	write.pause = pauseBefore
	write.rollsBack = false
	write.command = oneOf(d, commandsOf[write.kind]...)
	if m.lags > 0 && d.chance(50) {
		write.command = "tag_renew" // of the key's slot
	}
	write.fate = oneOf(d, heldAlone, heldAlone, heldAlone, refused, refused, replyHeld)

	readAll := step{kind: "read once", keys: []string{write.watched}, names: write.names, neverAsks: write.neverAsks}
	slowRead := readAll
	slowRead.kind, slowRead.slot, slowRead.pause = "Get", d.IntN(6), pauseAfter
	evict := step{kind: "evict", watched: write.watched}
	evictMark := oneOf(d, step{kind: "evict", watched: rowOf(write.watched)}, step{kind: "evict tag", pick: d.IntN(len(tagNames))})
	resume := step{kind: "resume last"}

	var parts []step
	maybe := func(percent int, steps ...step) {
		if rapid.IntRange(0, 9).Draw(d.t, "part") > 0 && d.chance(percent) {
			parts = append(parts, steps...)
		}
	}
	maybe(m.lags/2, step{kind: "outlast the lag"})
	maybe(100, readAll, readAll)
	maybe(25, evict, slowRead)
	maybe(15, step{kind: "replicate"})
	parts = append(parts, write)
	maybe(40, evictMark, readAll)
	maybe(100, resume, readAll)
	maybe(100, resume, readAll)
	maybe(5, step{kind: "fail over"}, readAll)
	return step{kind: "contest", parts: parts}
}
