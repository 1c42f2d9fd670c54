package catalog

var writing = []Mutant{
	{
		Name: "invalidate-spares-leases", Promise: "P4", Bug: "`invalidate` removes only values",
		File: scripts + "invalidate.lua", Old: `leave_only(`, New: `if kind == 'lease' then return 'S' end leave_only(`,
		Race: "TestSlowLoadAfterInvalidationIsNotCached", Machine: coreMachine, Replay: fenceSpec + "invalidate",
	},
	{
		Name: "invalidate-drops-marks", Promise: "P2", Bug: "`invalidate` removes writers' marks too",
		File: scripts + "invalidate.lua", Old: `live_marks(key, kind)`, New: `{}`,
		Race: "TestMarkSurvivesOtherWriters", Machine: coreMachine, Replay: fenceSpec + "two-writers",
	},
	{
		Name: "no-mark", Promise: "P2", Bug: "`mark` only deletes the entry",
		File: scripts + "mark.lua", Old: `records[at] = own`, New: "",
		Race: "TestReadDuringUpdateSeesTheCommitAndCachesNothing", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "acquire-ignores-marks", Promise: "P2", Bug: "`acquire` leases over a mark",
		File: scripts + "acquire.lua", Old: `#live_marks(key, kind) > 0`, New: `false`,
		Race: "TestReadDuringUpdateSeesTheCommitAndCachesNothing", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "write-without-mark", Promise: "P2", Bug: "`Update` runs its write although `mark` failed",
		File: "write.go", Old: `token, lifetime, ""); err != nil`, New: `token, lifetime, ""); err != nil && false`,
		Race: "TestUpdateIsNotRun", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "no-mark-renewal", Promise: "P2", Bug: "The mark of a long write expires",
		File: "write.go", Old: `k.send(own, lua.Mark, ids, token, lifetime, "")`, New: `k.send(own, nil, ids)`,
		Race: "TestMarkIsRenewedAndPlacedAgain", Machine: coreMachine,
	},
	{
		Name: "failed-write-unmarks", Promise: "P2", Bug: "A write that may still commit removes its mark",
		File: "write.go", Old: `lua.Mark, ids, inDoubt, lifetime, token`, New: `lua.Unmark, ids, token`,
		Race: "TestWriteInDoubtLeavesItsMark", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "unmark-drops-all-marks", Promise: "P2", Bug: "`unmark` removes other writers' marks",
		File: scripts + "unmark.lua", Old: `live_marks(key, kind, token)`, New: `{}`,
		Race: "TestMarkSurvivesOtherWriters", Machine: coreMachine, Replay: fenceSpec + "two-writers",
	},
	{
		Name: "unmark-spares-values", Promise: "P1", Bug: "`unmark` leaves what was cached after its mark was lost",
		File: scripts + "unmark.lua", Old: `leave_only(`, New: `if kind ~= 'mark' then return 'S' end leave_only(`,
		Race: "TestLostMarkStillLeavesUpdateFresh", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "failed-invalidation-forgotten", Promise: "P1", Bug: "A failed invalidation is neither retried nor bypassed",
		File: "backlog.go", Old: `k.backlog.add(ids, k.options.MaxBacklog)`, New: `false`,
		Race: "TestFailedInvalidationIsBypassedAndRetried", Machine: coreMachine,
	},
	{
		Name: "earlier-invalidation-settles", Promise: "P1", Bug: "An invalidation sent before a failure clears it from the backlog",
		File: "backlog.go", Old: `b.keys[id] <= sent`, New: `true`,
		Race: "TestInvalidationSentBeforeAFailureDoesNotSettleIt", Machine: coreMachine,
	},
}
