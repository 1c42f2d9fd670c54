package catalog

var transactions = []Mutant{
	{
		Name: "any-failure-is-a-rollback", Promise: "P2", Bug: "A commit that may still land is unmarked as if it were rolled back",
		File: write + "update.go", Old: `errors.Is(err, errs.ErrRolledBack)`, New: `errors.Is(err, errs.ErrRolledBack) || err != nil`,
		Race: "TestCommitInDoubtLeavesEveryChangeMarked", Replay: "TestReplayDoubt/broken-backlog-keeps-deadline",
	},
	{
		Name: "inner-rollback-passed-on", Promise: "P2", Bug: "An inner write's `RolledBack` counts for the outer write",
		File: "internal/nested/verdict.go", Old: ` errs.ErrRolledBack,`, New: "",
		Race: "TestInnerRollbackSaysNothingOfTheOuterWrite",
	},
	{
		Name: "commit-with-bad-changes", Promise: "P1", Bug: "`Commit` runs although a change was left out",
		File: "changes.go", Old: `return keys, ch.err`, New: `return keys, nil`,
		Race: "TestCommitIsNotRunWithBadChanges",
	},
	{
		Name: "invalidate-in-one-round", Promise: "P1", Bug: "`Store.Invalidate` lets a page be built from a row that is about to go",
		File: "changes.go", Old: `writer.InvalidateTogether(`, New: `writer.Invalidate(`,
		Race: "TestInvalidateLeavesNoPageThatWasBuiltFromAnOldRow", Replay: "TestReplayPages/broken-announce-marks",
	},
	{
		Name: "retry-in-one-round", Promise: "P1", Bug: "The backlog retries the keys of `Store.Invalidate` with no marks",
		File: write + "write.go", Old: `debt{together: true}`, New: `debt{}`,
		Race: "TestRetriedInvalidateLeavesNoPageThatWasBuiltFromAnOldRow",
	},
	{
		Name: "doubt-ends-in-one-round", Promise: "P1", Bug: "The keys of a commit in doubt are invalidated with no marks",
		File: write + "marks.go", Old: `invalidate = w.InvalidateTogether`, New: "",
		Race: "TestCommitInDoubtThatLostItsMarksLeavesNoPageThatWasBuiltFromAnOldRow",
	},
	{
		Name: "failed-unmark-owed-alone", Promise: "P1", Bug: "A commit that cannot unmark a row does not owe the pages that may be built from it",
		File: write + "update.go", Old: `w.postponeTogether(keys, unmarkErr)`, New: `unmarkErr`,
		Race: "TestCommitThatLostItsMarksAndCannotUnmarkLeavesNoPageThatWasBuiltFromAnOldRow",
	},
	{
		Name: "lost-mark-not-repeated", Promise: "P1", Bug: "A commit that lost a mark leaves a page that was built from the old row",
		File: write + "update.go", Old: `m.lost.Load()`, New: `false`,
		Race: "TestCommitThatLostAMarkLeavesNoPageThatWasBuiltFromAnOldRow", Replay: "TestReplayPages/broken-repeat-if-mark-lost",
	},
	{
		Name: "renewal-hides-lost-mark", Promise: "P1", Bug: "A lost mark is forgotten once a renewal has put it back",
		File: write + "marks.go", Old: "\tm.noteLoss(tasks)", New: "",
		Race: "TestMarkThatARenewalPutBackStillCountsAsLost",
	},
	{
		Name: "failed-renewal-hides-lost-mark", Promise: "P1", Bug: "A renewal with no reply counts as having found its marks",
		File: write + "marks.go", Old: "\t\t\tm.lost.Store(true)", New: "",
		Race: "TestMarkThatARenewalPutBackStillCountsAsLost",
	},
}
