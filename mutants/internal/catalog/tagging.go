package catalog

var tagging = []Mutant{
	{
		Name: "tag-version-ignored", Promise: "P1", Bug: "A hit takes any version of its tag",
		File: tags + "verdict.go", Old: ` || s.version != listed`, New: "",
		Race: "TestEachTagOfAValueOutdatesIt", Machine: tagsMachine, Replay: "TestReplayTags/broken-born-before-load",
	},
	{
		Name: "missing-tag-vouches", Promise: "P1", Bug: "A hit counts although its tag is gone",
		File: tags + "verdict.go", Old: `s.version == "" ||`, New: `s.version != "" &&`,
		Race: "TestEvictedTagNeverGetsItsOldVersionBack", Machine: tagsMachine, Replay: "TestReplayTags/broken-missing-is-outdated",
	},
	{
		Name: "marked-tag-vouches", Promise: "P2", Bug: "A hit counts while its tag is being written",
		File: tags + "verdict.go", Old: `c.Verdict = Marked`, New: `c.Verdict = Current`,
		Race: "TestReadDuringAWriteOfATagSeesTheCommitAndCachesNothing", Machine: tagsMachine, Replay: "TestReplayTags/broken-mark-tags",
	},
	{
		Name: "key-tag-not-required", Promise: "P1", Bug: "A hit need not list a tag that its key gives",
		File: tags + "verdict.go", Old: `list.Has(name)`, New: `true`,
		Race: "TestValueThatLacksATagOfItsKeyIsAMiss", Replay: "TestReplayTags/broken-flight-checks",
	},
	{
		Name: "owed-tag-vouches", Promise: "P1", Bug: "A hit counts while the invalidation of its tag is in the backlog",
		File: tags + "reading.go", Old: `r.tags.Owed(key)`, New: `false`,
		Race: "TestFailedInvalidationOfATagIsBypassedAndRetried",
	},
	{
		Name: "revived-tag-vouches", Promise: "P1", Bug: "A hit believes a tag that another primary wrote",
		File: tags + "reading.go", Old: ` || !reply.View.Trusts(version.Identity())`, New: "",
		Race: "TestRevivedTagVouchesForNothing",
	},
	{
		Name: "tag-version-repeats", Promise: "P1", Bug: "A tag that is made again gets a version that it had before",
		File: scripts + "lib/tag.lua", Old: `token .. stamp`, New: `'-----------0000000000000000'`,
		Race: "TestEvictedTagNeverGetsItsOldVersionBack", Machine: tagsMachine, Replay: "TestReplayTags/broken-born-before-load",
	},
	{
		Name: "young-tag-lives-on", Promise: "P1", Bug: "A young primary's tag gets its whole life",
		File: scripts + "lib/tag.lua", Old: `lifetime(version, life)`, New: `life`,
		Race: "TestTagOfAYoungPrimaryLivesForASecond", Replay: "TestReplayTagFailover/broken-copy-ends-with-tag",
	},
	{
		Name: "young-tag-extended", Promise: "P1", Bug: "`tag_pin` keeps a young primary's tag past its second",
		File: scripts + "tag_pin.lua", Old: `lifetime(version, life)`, New: `life`,
		Race: "TestTagOfAYoungPrimaryLivesForASecond", Replay: "TestReplayTagFailover/broken-pin-keeps-end",
	},
	{
		Name: "pin-ignores-marks", Promise: "P2", Bug: "`tag_pin` replaces a mark by a version",
		File: scripts + "tag_pin.lua", Old: `live_marks(key).count > 0`, New: `false`,
		Race: "TestReadDuringAWriteOfATagSeesTheCommitAndCachesNothing", Machine: tagsMachine, Replay: "TestReplayTags/broken-pin-honours-marks",
	},
	{
		Name: "pin-keeps-revived-tag", Promise: "P3", Bug: "`tag_pin` keeps another primary's version, under which nothing is a hit",
		File: scripts + "tag_pin.lua", Old: ` or not trusted(head)`, New: "",
		Race: "TestRevivedTagVouchesForNothing",
	},
	{
		Name: "tag-renew-drops-all-marks", Promise: "P2", Bug: "`tag_renew` removes other writers' marks",
		File: scripts + "tag_renew.lua", Old: `remove(marks, token)`, New: `marks.count = 0`,
		Race: "TestTagStaysMarkedUntilItsLastWriterEnds", Machine: tagsMachine, Replay: "TestReplayTags/broken-renew-keeps-marks",
	},
	{
		Name: "tag-newer-than-load", Promise: "P4", Bug: "A value is stored under a tag that was written during its load",
		File: "pin.go", Old: `!pin.OlderThan(l.began)`, New: `false`,
		Race: "TestSlowLoadAfterAWriteOfItsTagIsNeverAHit", Machine: tagsMachine, Replay: "TestReplayTags/broken-born-before-load",
	},
	{
		Name: "tag-seen-after-load-began", Promise: "P4", Bug: "A version counts as older than a load although the store first saw it later",
		File: tags + "pins.go", Old: `<= m.count`, New: `<= m.count+1`,
		Race: "TestNewTagThatALaterLoadHasPinnedIsStillNewerThanASlowLoad", Machine: tagsMachine, Replay: "TestReplayTags/broken-born-before-load",
	},
	{
		Name: "pins-ignore-deadline", Promise: "P5", Bug: "A Redis that hangs while tags are pinned uses up the caller's deadline",
		File: "pin.go", Old: `g.deadline.TimeLeft()`, New: `time.Hour`,
		Race: "TestHangWhileNamedTagsArePinnedCostsNoCallerItsAnswer",
	},
	{
		Name: "unpinned-tag-left-out", Promise: "P1", Bug: "A value is stored without a tag that could not be pinned",
		File: "fill.go", Old: `case it.unlisted != nil`, New: `case false`,
		Race: "TestValueWhoseTagCannotBePinnedIsReturnedAndNotStored",
	},
	{
		Name: "late-joiner-unchecked", Promise: "P1", Bug: "A caller that joined by the grant takes an answer whose tag has changed",
		File: "tagcheck.go", Old: `verdict != tags.Current ||`, New: "",
		Race: "TestCallerAfterAWriteOfATagDoesNotTakeAnAnswerWhoseTagsWerePinnedBefore", Machine: tagsMachine, Replay: "TestReplayTags/broken-follower-checks",
	},
	{
		Name: "late-joiner-takes-no-list", Promise: "P1", Bug: "Such a caller takes an answer that has no list of tags",
		File: "tagcheck.go", Old: ` || it.flight.Data.item.unlisted != nil`, New: "",
		Race: "TestCallerAfterAWriteOfATagDoesNotTakeTheOldFlightsAnswer", Machine: tagsMachine, Replay: "TestReplayTags/broken-no-list-no-share",
	},
	{
		Name: "no-grant-has-a-list", Promise: "P1", Bug: "A load beside another's lease passes for one with no tags",
		File: "pin.go", Old: `it.unlisted = ErrFenced`, New: "",
		Race: "TestCallerAfterAWriteOfATagDoesNotTakeTheAnswerOfALoadBesideALease",
	},
	{
		Name: "waiter-ignores-tags", Promise: "P1", Bug: "A value that `acquire` finds is served whatever its tags say",
		File: "grant.go", Old: `f.tags = verdict`, New: "",
		Race: "TestWaiterAfterAWriteOfATagDoesNotTakeAnotherInstancesOldValue",
	},
	{
		Name: "outdated-waiters-take-turns", Promise: "P5", Bug: "Waiters whose tag has changed take the lease one by one",
		File: "grant.go", Old: `case waited &&`, New: `case false && waited &&`,
		Race: "TestWaiterWhoseTagChangedLoadsWithoutALease",
	},
	{
		Name: "copy-ignores-tags", Promise: "P1", Bug: "A local copy outlives the announcement of its tag",
		File: roster + "copies.go", Old: `tags: found.Tags,`, New: "",
		Race: "TestLocalTierIsNeverStaleUnderATag", Machine: tagsMachine, Replay: "TestReplayPages/broken-announce-marks",
	},
	{
		Name: "tag-snapshot-after-read", Promise: "P1", Bug: "A read of a tag that an announcement overtook vouches for a copy",
		File: tags + "reading.go", Old: `snapshots, s.counters`, New: `snapshots, r.snapshot(s.id)`,
		Race: "TestReadOfATagInFlightDuringItsAnnouncementKeepsNoCopy", Replay: "TestReplayPages/broken-snapshot-first",
	},
	{
		Name: "copy-outlives-young-tag", Promise: "P1", Bug: "A local copy outlives a young primary's tag",
		File: "local.go", Old: `min(expires, tagsEnd)`, New: `max(expires, min(expires, tagsEnd))`,
		Race: "TestCopyDoesNotOutliveATagOfAYoungPrimary", Replay: "TestReplayTagFailover/broken-copy-ends-with-tag",
	},
}
