package catalog

var localTier = []Mutant{
	{
		Name: "writer-does-not-wait", Promise: "P1", Bug: "A writer returns before members have acknowledged",
		File: roster + "writer.go", Old: `r.awaitAck(ctx, listing.Member, announced.At, now+listing.Left)`, New: `error(nil)`,
		Race: "TestCutOffMemberStopsServingAndDelaysWritersByOneLease", Machine: tierMachine,
	},
	{
		Name: "member-serves-past-lease", Promise: "P1", Bug: "A member serves copies after its lease has run out",
		File: roster + "copies.go", Old: `now.before(lease.until)`, New: `true`,
		Race: "TestMemberThatHearsNothingIsNeverStale", Machine: tierMachine,
	},
	{
		Name: "no-warm-up", Promise: "P1", Bug: "A new member keeps copies while writers take the roster for idle",
		File: roster + "member.go", Old: `warmUp > 0`, New: `false`,
		Race: "TestNewMemberKeepsNoCopyWhileWritersMayNotKnowIt", Roster: "TestNoCopyIsKeptInTheFirstLease", Machine: tierMachine,
	},
	{
		Name: "gap-ignored", Promise: "P1", Bug: "A member keeps its copies after a lost announcement",
		File: roster + "member.go", Old: `announcement.At != r.applied.Next()`, New: `announcement.At.Incarnation != r.applied.Incarnation`,
		Roster: "TestWhatVoidsACopy", Machine: tierMachine,
	},
	{
		Name: "lapse-keeps-copies", Promise: "P1", Bug: "Copies outlive a lease that lapsed and was renewed",
		File: roster + "member.go", Old: `!r.Now().before(current.until)`, New: `false`,
		Roster: "TestWhatVoidsACopy", Machine: tierMachine,
	},
	{
		Name: "lease-before-announcements", Promise: "P1", Bug: "A heartbeat extends the lease before its announcements are applied",
		File: roster + "member.go", Old: `r.offer.sequence > r.applied.Sequence`, New: `false`,
		Race: "TestMemberThatHearsNothingIsNeverStale", Roster: "TestLeaseIsExtendedOnlyOnceItsAnnouncementsAreApplied", Machine: tierMachine,
	},
	{
		Name: "lease-across-a-break", Promise: "P1", Bug: "A heartbeat gives a lease although the subscription broke meanwhile",
		File: roster + "roster.go", Old: `r.breaks == breaksBefore`, New: `r.breaks >= breaksBefore`,
		Race: "TestHeartbeatThatOverlapsABreakGivesNoLease",
	},
	{
		Name: "reborn-roster-is-settled", Promise: "P1", Bug: "Writers do not wait out the members of a lost roster",
		File: scripts + "lib/roster.lua", Old: `doubt or (known ~= '' and known ~= roster.incarnation)`, New: `false`,
		Race: "TestWriterThatSawMembersWaitsOutAnEvictedRoster", Machine: tierMachine,
	},
	{
		Name: "snapshot-after-lookup", Promise: "P1", Bug: "A lookup that an announcement overtook is kept as a copy",
		File: "local.go", Old: `Snapshot: it.counters,`, New: `Snapshot: l.snapshot(it.id),`,
		Race: "TestLookupInFlightDuringAnAnnouncementKeepsNoCopy", Machine: tierMachine,
	},
	{
		Name: "mark-not-announced", Promise: "P2", Bug: "`Update` leaves local copies in place until after its write",
		File: write + "marks.go", Old: `w.announceChanged(ctx, tasks)`, New: `nil`,
		Race: "TestUpdateEmptiesTiersBeforeItsWrite", Machine: tierMachine,
	},
	{
		Name: "clear-not-announced", Promise: "P1", Bug: "`Clear` leaves local copies in place",
		File: write + "clear.go", Old: `w.announce(ctx, []wire.Key{{Space: c.space}})`, New: `error(nil)`,
		Race: "TestLocalTierIsNeverStale/miniredis", Machine: tierMachine,
	},
	{
		Name: "lease-outlives-sleep", Promise: "P1", Bug: "A read lease goes by a clock that stops while the machine is suspended",
		File: roster + "moment.go", Old: `&& m.wall < end.wall`, New: "",
		Roster: "TestLeaseDoesNotOutliveASuspension",
	},
	{
		Name: "growth-forgets-changes", Promise: "P1", Bug: "A void copy is valid again once its cache's counters have grown",
		File: roster + "counters.go", Old: `grown[i].Store(old[i%len(old)].Load())`, New: `grown[i].Store(0)`,
		Roster: "TestGrowingCountersKeepEachCopyValidOrVoid",
	},
	{
		Name: "close-before-acknowledging", Promise: "P7", Bug: "A closing member leaves a writer to wait out its lease",
		File: roster + "leave.go", Old: `reply.Err != nil || !wire.Done(reply.Text)`, New: `reply.Err != nil || wire.Done(reply.Text)`,
		Race: "TestClosingMemberAcknowledgesWhatWasAnnouncedBeforeItLeft",
	},
	{
		Name: "announce-first-change-only", Promise: "P1", Bug: "A batched `announce` carries only its first change",
		File: scripts + "announce.lua", Old: `table.concat(each(3, function(_, _, _, changes) return changes end))`, New: `ARGV[7]`,
	},
	{
		Name: "lease-from-the-reply", Promise: "P1", Bug: "A read lease is counted from the heartbeat's reply, not from when it was sent",
		File: roster + "roster.go", Old: `sent.add(Lease - margin)`, New: `r.Now().add(Lease - margin)`,
		Roster: "TestALeaseRunsFromWhenItsHeartbeatWasSent",
	},
}
