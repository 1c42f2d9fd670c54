package catalog

var replicas = []Mutant{
	{
		Name: "slot-not-written", Promise: "P1", Bug: "A write leaves the tag of its slot alone",
		File: write + "task.go", Old: `left |= changeSlot`, New: "",
		Race: "TestWriteSendsLoadsToThePrimaryUntilTheLagIsOver", Machine: replicaMachine, Replay: "TestReplayReplica/broken-evidence-after-grant",
	},
	{
		Name: "slot-not-marked", Promise: "P2", Bug: "A write renews its slot, but does not mark it",
		File: write + "task.go", Old: `change != nil && w.hasSlot(key)`, New: `change != nil && !change.Marks() && w.hasSlot(key)`,
		Race: "TestCrashedWritersCommitIsNotHiddenByTheReplica", Machine: replicaMachine, Replay: "TestReplayReplica/broken-mark-slot",
	},
	{
		Name: "entry-goes-with-slot", Promise: "P1", Bug: "An entry can go before its slot is renewed",
		File: write + "task.go", Old: `!t.change.Marks()`, New: `false`,
		Race: "TestSlotIsRenewedBeforeItsEntryGoes", Replay: "TestReplayReplica/broken-renew-first",
	},
	{
		Name: "entry-goes-without-slot", Promise: "P1", Bug: "An entry goes although its slot could not be renewed",
		File: write + "task.go", Old: `t.slotComesFirst() { // and`, New: `false { // and`,
		Race: "TestEntryIsOwedUntilItsSlotIsRenewed",
	},
	{
		Name: "replica-without-grant", Promise: "P1", Bug: "A load with no grant, and so no evidence, may read a replica",
		File: "pin.go", Old: `!it.granted || it.written`, New: `it.written`,
		Race: "TestLoadWithoutAGrantReadsThePrimary", Machine: replicaMachine, Replay: "TestReplayReplica/broken-no-grant-no-replica",
	},
	{
		Name: "replica-ignores-tags", Promise: "P1", Bug: "A load may read a replica although its tag was just written",
		File: "pin.go", Old: `max(it.written, pin.Written)`, New: `it.written`,
		Race: "TestWrittenTagOfTheKeySendsTheLoadToThePrimary", Machine: replicaMachine, Replay: "TestReplayReplica/broken-age-when-load-began",
	},
	{
		Name: "marked-tag-is-quiet", Promise: "P2", Bug: "A tag that is marked or out of reach counts as not written lately",
		File: tags + "pins.go", Old: `ErrFenced), Written: now`, New: `ErrFenced)`,
		Race: "TestWrittenTagOfTheLoaderHasItLoadAgainOnThePrimary", Machine: replicaMachine, Replay: "TestReplayReplica/broken-marked-is-young",
	},
	{
		Name: "young-primary-is-quiet", Promise: "P1", Bug: "A young primary's tag is evidence for a replica",
		File: tags + "pins.go", Old: `reply.View.BornYoung(version.Born())`, New: `false`,
		Race: "TestYoungPrimaryGivesNoEvidenceForAReplica", Replay: "TestReplayReplica/broken-young-primary-is-young",
	},
	{
		Name: "no-second-load", Promise: "P1", Bug: "A replica's answer stands although the loader named a tag that was just written",
		File: "load.go", Old: `readReplica && !`, New: `false && readReplica && !`,
		Race: "TestWrittenTagOfTheLoaderHasItLoadAgainOnThePrimary", Machine: replicaMachine, Replay: "TestReplayReplica/broken-age-when-load-began",
	},
	{
		Name: "lag-judged-after-load", Promise: "P1", Bug: "A named tag need only be older than the lag when the load ends",
		File: "load.go", Old: `l.cache.replicaWillDo(l.began.Time,`, New: `l.cache.replicaWillDo(l.cache.store.link.Now(),`,
		Race: "TestTagThatGrowsOldDuringTheLoadStillHasItLoadAgain", Replay: "TestReplayReplica/broken-age-when-load-began",
	},
	{
		Name: "unasked-value-lives-on", Promise: "P4", Bug: "A loader that never asked has its value cached past the lag",
		File: "load.go", Old: `!l.choices.asked`, New: `false`,
		Race: "TestLoaderThatNeverAsksIsCachedOnlyUntilTheLagIsOver", Machine: replicaMachine, Replay: "TestReplayReplica/broken-named-tags-cut-life",
	},
	{
		Name: "refresh-reads-replica", Promise: "P4", Bug: "`Refresh` may store what a replica has",
		File: "load.go", Old: `g.call.op == OpRefresh`, New: `false`,
		Race: "TestRefreshReadsThePrimary",
	},
	{
		Name: "clear-ignores-lag", Promise: "P1", Bug: "`Clear` sweeps before the replicas have caught up",
		File: write + "clear.go", Old: ` + w.ReplicaLag`, New: "",
		Race: "TestClearWaitsOutTheLag", Machine: replicaMachine, Replay: "TestReplayReplica/broken-clear-waits",
	},
	{
		Name: "build-ignores-lag", Promise: "P6", Bug: "The filter is built before the replicas have caught up",
		File: builder, Old: `+f.ReplicaLag`, New: "",
		Race: "TestBloomBuildWaitsOutTheLag",
	},
}
