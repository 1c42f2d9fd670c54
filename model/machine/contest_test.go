package machine

import "pgregory.net/rapid"

// contest is one write, with every instance reading between its stages. Steps that are drawn
// one by one seldom get that far. Shrinking can take away each part but the write.
func (m machine) contest(d dice) step {
	write := m.contestedWrite(d)
	read := step{kind: "read once", slot: d.IntN(6), keys: []string{write.watched}, names: write.names, neverAsks: write.neverAsks}
	slowRead := read
	slowRead.kind = "Get"
	slowRead.slot = d.IntN(6)
	slowRead.pause = pauseAfter
	evictRow := step{kind: "evict", watched: rowOf(write.watched)}
	evictTag := step{kind: "evict tag", pick: d.IntN(len(tagNames))}
	trap := func(command, fate string) step {
		return step{kind: "trap", slot: write.slot, command: command, fate: fate}
	}
	resume := step{kind: "resume last"}

	var parts []step
	maybe := func(percent int, steps ...step) {
		if rapid.IntRange(0, 9).Draw(d.t, "part") > 0 && d.chance(percent) {
			parts = append(parts, steps...)
		}
	}
	maybe(80, step{kind: "resume all"}) // or earlier writes' marks would keep everything uncached
	maybe(m.lags/2, step{kind: "outlast the lag"})
	maybe(100, read, read)
	maybe(30, step{kind: "evict", watched: write.watched}, slowRead)
	maybe(15, step{kind: "replicate"})
	retried := write.command == "mark" && write.fate == refused
	switch {
	case retried: // its attempt to take the marks back fails too
		maybe(80, trap("unmark or tag_renew", refused), trap("unmark or invalidate", heldAlone))
	case write.fate == refused, write.fate == refusedAlone:
		maybe(70, trap("tag_renew", refusedAlone))
	}
	parts = append(parts, write)
	maybe(50, oneOf(d, evictRow, evictRow, evictRow, evictTag))
	maybe(100, read)
	if retried {
		maybe(80, step{kind: "await the traps"}, read)
	}
	maybe(100, resume, read)
	maybe(100, resume, read)
	maybe(5, step{kind: "fail over"}, read)
	return step{kind: "contest", parts: parts}
}

// contestedWrite waits before its commit, and has a trap set for it.
func (m machine) contestedWrite(d dice) step {
	s := m.step(d, oneOf(d, m.contested...))
	s.pause = pauseBefore
	s.rollsBack = false
	s.command = oneOf(d, commandsOf[s.kind]...)
	s.fate = oneOf(d, heldAlone, heldAlone, refused, refused, replyHeld)
	switch {
	case m.lags > 0 && d.chance(50):
		s.command = "tag_renew" // of the key's slot
		s.fate = oneOf(d, heldAlone, refusedAlone)
	case s.kind == "InvalidateTags" && d.chance(50):
		s.command = "mark"
		s.fate = refused
	case (s.kind == "Commit" || s.kind == "Store.Invalidate") && m.pages > 0 && d.chance(60):
		// The page's tag changes first, and its row later.
		s.keys = []string{"x"}
		s.watched = "X"
		s.tags = []string{"n"}
		s.names = s.tags
		s.command = "unmark or invalidate"
		s.fate = oneOf(d, heldAlone, heldAlone, refusedAlone)
		if s.kind == "Store.Invalidate" && d.chance(40) {
			s.command = "mark"
			s.fate = refused
		}
	}
	return s
}
