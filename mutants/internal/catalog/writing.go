package catalog

var writing = []Mutant{
	{
		Name: "invalidate-spares-leases", Promise: "P4", Bug: "`invalidate` removes only values",
		File: scripts + "invalidate.lua", Old: `leave_only(`, New: `if marks.kind == 'lease' then return 'S' end leave_only(`,
		Race: "TestSlowLoadAfterInvalidationIsNotCached", Machine: coreMachine, Replay: fenceSpec + "invalidate",
	},
	{
		Name: "invalidate-drops-marks", Promise: "P2", Bug: "`invalidate` removes writers' marks too",
		File: scripts + "invalidate.lua", Old: `leave_only(`, New: `marks.count = 0 leave_only(`,
		Race: "TestMarkSurvivesOtherWriters", Machine: coreMachine, Replay: fenceSpec + "two-writers",
	},
	{
		Name: "no-mark", Promise: "P2", Bug: "`mark` only deletes the entry",
		File: scripts + "mark.lua", Old: `put(marks, token, deadline_in(lifetime))`, New: "",
		Race: "TestReadDuringUpdateSeesTheCommitAndCachesNothing", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "acquire-ignores-marks", Promise: "P2", Bug: "`acquire` leases over a mark",
		File: scripts + "acquire.lua", Old: `live_marks(key).count > 0`, New: `false`,
		Race: "TestReadDuringUpdateSeesTheCommitAndCachesNothing", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "write-without-mark", Promise: "P2", Bug: "`Update` runs its write although `mark` failed",
		File: write + "marks.go", Old: "if err != nil {\n\t\tm.renewal.Stop()", New: "if false {",
		Race: "TestUpdateIsNotRun", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "no-mark-renewal", Promise: "P2", Bug: "The mark of a long write expires",
		File: write + "marks.go", Old: `w.send(m.ctx, tasks)`, New: `error(nil)`,
		Race: "TestMarkIsRenewedAndPlacedAgain", Machine: coreMachine,
	},
	{
		Name: "failed-write-unmarks", Promise: "P2", Bug: "A write that may still commit removes its mark",
		File: write + "marks.go", Old: `wire.MarkInDoubt(w.MarkTTL,`, New: `wire.Unmark(`,
		Race: "TestWriteInDoubtLeavesItsMark", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "unmark-drops-all-marks", Promise: "P2", Bug: "`unmark` removes other writers' marks",
		File: scripts + "unmark.lua", Old: `remove(marks, token)`, New: `marks.count = 0`,
		Race: "TestMarkSurvivesOtherWriters", Machine: coreMachine, Replay: fenceSpec + "two-writers",
	},
	{
		Name: "unmark-spares-values", Promise: "P1", Bug: "`unmark` leaves what was cached after its mark was lost",
		File: scripts + "unmark.lua", Old: `leave_only(`, New: `if marks.kind ~= 'mark' then return 'S' end leave_only(`,
		Race: "TestLostMarkStillLeavesUpdateFresh", Machine: coreMachine, Replay: fenceSpec + "update",
	},
	{
		Name: "failed-invalidation-forgotten", Promise: "P1", Bug: "A failed invalidation is neither retried nor bypassed",
		File: write + "write.go", Old: `w.backlog.add(space, sameCache, terms)`, New: `false`,
		Race: "TestFailedInvalidationIsBypassedAndRetried", Machine: coreMachine, Replay: "TestReplayBacklog/broken-bypass",
	},
	{
		Name: "earlier-invalidation-settles", Promise: "P1", Bug: "An invalidation sent before a failure clears it from the backlog",
		File: write + "backlog.go", Old: `one.failed <= sent &&`, New: "",
		Race: "TestInvalidationSentBeforeAFailureDoesNotSettleIt", Machine: coreMachine, Replay: "TestReplayBacklog/broken-sent-after-failure",
	},
	{
		Name: "short-mark", Promise: "P2", Bug: "A dead writer's mark runs out before `MarkTTL` is over",
		File: write + "marks.go", Old: ` + 2*w.markRenewal()`, New: "",
		Race: "TestCrashedWriterIsCoveredForAWholeMarkTTL", Machine: coreMachine, Replay: "TestReplayDoubt/broken-spare-intervals",
	},
	{
		Name: "doubt-retried-as-invalidation", Promise: "P2", Bug: "The backlog invalidates a key whose commit is still in doubt",
		File: write + "retry.go", Old: `left > 0`, New: `left > time.Hour`,
		Race: "TestCommitInDoubtIsCoveredThoughItsMarkWasDropped", Replay: "TestReplayDoubt/broken-backlog-keeps-deadline",
	},
	{
		Name: "inner-verdict-repeated", Promise: "P2", Bug: "`Update` repeats what a call inside its write said of another write",
		File: write + "update.go", Old: `nested.HideVerdicts(err)`, New: `err`,
		Race: "TestCommittedWriteIsNeverReportedAsNotRun",
	},
}
