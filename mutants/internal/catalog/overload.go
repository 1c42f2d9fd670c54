package catalog

var overload = []Mutant{
	{
		Name: "in-vain-not-reported", Promise: "P5", Bug: "A flight does not say that its load stored nothing, so instances load in turn",
		File: flight + "step.go", Old: `f.inVain = f.wanted()`, New: "",
		Race: "TestWaitersLoadTogetherAfterALoadInVain",
	},
	{
		Name: "in-vain-not-stored", Promise: "P5", Bug: "`release` leaves waiters no sign of a load that stored nothing",
		File: scripts + "release.lua", Old: `in_vain == '1'`, New: `false`,
		Race: "TestWaitersLoadTogetherAfterALoadInVain",
	},
	{
		Name: "in-vain-not-passed-on", Promise: "P5", Bug: "`acquire` forgets that the last load stored nothing",
		File: scripts + "acquire.lua", Old: `head == IN_VAIN`, New: `false`,
		Race: "TestWaitersLoadTogetherAfterALoadInVain",
	},
	{
		Name: "in-vain-ignored", Promise: "P5", Bug: "A flight that waited for a load in vain waits for the next too",
		File: flight + "step.go", Old: `e.Kind == BusyInVain &&`, New: `false &&`,
		Race: "TestWaitersLoadTogetherAfterALoadInVain",
	},
	{
		Name: "in-vain-for-new-callers", Promise: "P3", Bug: "After a load in vain, a flight that has not waited yet loads beside the lease",
		File: flight + "step.go", Old: ` && f.grant != ""`, New: "",
		Race: "TestLoadThatFollowsOneInVainIsSharedByNewCallers",
	},
	{
		Name: "in-vain-on-a-poll", Promise: "P3", Bug: "A flight that meets the same lease again takes it for the next",
		File: flight + "step.go", Old: `BusyInVain && newLease`, New: `BusyInVain`,
		Race: "TestLoadThatFollowsOneInVainIsSharedByNewCallers",
	},
	{
		Name: "cancelled-load-in-vain", Promise: "P3", Bug: "A load whose callers left sends all waiting instances to the origin",
		File: flight + "step.go", Old: `f.inVain = f.wanted()`, New: `f.inVain = true`,
		Race: "TestWaitersShareOneLoadAfterACancelledOne",
	},
	{
		Name: "any-number-of-leaders", Promise: "P5", Bug: "Each write of a key lets one more load of it start",
		File: flight + "step.go", Old: `>= MostLeaders`, New: `< 0`,
		Race: "TestKeyThatIsAlwaysUpdatedHoldsFewSlots/its_readers_wait",
	},
	{
		Name: "stuck-key-takes-slots", Promise: "P5", Bug: "A key whose cancelled loaders run on takes a slot for each caller",
		File: work + "scope.go", Old: `s.share.abandoned.admit(s, s.ids[0])`, New: `error(nil)`,
		Race: "TestKeyWhoseCancelledLoadersRunOnTakesNoMoreSlots",
	},
	{
		Name: "oldest-load-first", Promise: "P5", Bug: "A queue that is short of time gives its slots to the loads with least time left",
		File: work + "share.go", Old: `return newest`, New: `return oldest`,
		Race: "TestQueueServesTheNewestLoadFirstOnceTimeIsShort/time_is_short",
	},
	{
		Name: "overbooked-queue-kept", Promise: "P5", Bug: "Loads stay queued although they cannot all get their turn in time",
		File: work + "limit.go", Old: `s.overbooked()`, New: `false`,
		Race: "TestLoadsBeyondWhatTheQueueCanServeInTimeAreRefusedEarly",
	},
	{
		Name: "late-load-not-refused", Promise: "P5", Bug: "A queued load that can no longer finish waits out its deadline",
		File: work + "limit.go", Old: `l.answer(r, errTooLate)`, New: "",
		Race: "TestLoadThatCannotFinishInTimeIsRefusedWhileEverySlotIsHeld",
	},
	{
		Name: "no-slots-kept-free", Promise: "P5", Bug: "A busy cache takes every slot",
		File: work + "share.go", Old: `s.held > heldPerFree*(free-1)`, New: `false`,
		Race: "TestBusyCacheLeavesSlotsFreeForAnother/its_loads_finish",
	},
	{
		Name: "hung-cache-takes-more", Promise: "P5", Bug: "A cache none of whose loads finish takes over half of the slots",
		File: work + "share.go", Old: `s.held < l.slots/2`, New: `true`,
		Race: "TestBusyCacheLeavesSlotsFreeForAnother/none_finishes",
	},
	{
		Name: "slot-to-first-cache", Promise: "P5", Bug: "A free slot goes to the cache that queued first, however many it holds",
		File: work + "limit.go", Old: `s.held < best.held`, New: `false`,
		Race: "TestFreedSlotGoesToTheCacheThatHoldsFewest",
	},
	{
		Name: "one-cache-fills-the-queue", Promise: "P5", Bug: "One cache's queued loads get another's refused",
		File: work + "limit.go", Old: `!l.makeRoom(s)`, New: `true`,
		Race: "TestCacheThatFillsTheQueueMakesRoomForAnother",
	},
}
