package catalog

var failover = []Mutant{
	{
		Name: "identity-not-checked", Promise: "P1", Bug: "A lookup serves what another primary stored",
		File: link + "failover.go", Old: `!v.fenced || identity == v.identity`, New: `true`,
		Race: "TestRestartFromASnapshotRevivesNothing", Machine: failoverMachine,
	},
	{
		Name: "revived-filter-trusted", Promise: "P6", Bug: "`bloom_check` rejects from another primary's filter",
		File: scripts + "bloom_check.lua", Old: `not trusted(filter.head)`, New: `false`,
		Race: "TestRevivedFilterIsNotTrustedButARevivedMarkIs", Machine: failoverMachine,
	},
	{
		Name: "old-probe-trusted", Promise: "P1", Bug: "A probe vouches for a primary however old it is",
		File: link + "failover.go", Old: `s.link.Now()-view.sent < trust`, New: `true`,
		Race: "TestNoEntryIsTrustedOnAnOldProbe", Machine: failoverMachine,
	},
	{
		Name: "clear-misses-a-primary", Promise: "P1", Bug: "`Clear` succeeds on a Cluster map that lacks a primary",
		File: link + "sweep.go", Old: `covered < allSlots`, New: `covered < 0`,
		Race: "TestClearFailsWhileTheClusterMapLacksAPrimary",
	},
	{
		Name: "failover-keeps-copies", Promise: "P1", Bug: "Local copies outlive a primary that was replaced or fell silent",
		File: "store.go", Old: `s.roster.Void(); certain`, New: `certain`,
		Race: "TestCopyDoesNotOutliveASilentPrimary", Machine: failoverMachine,
	},
}
