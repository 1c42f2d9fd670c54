package catalog

var failover = []Mutant{
	{
		Name: "identity-not-checked", Promise: "P1", Bug: "A lookup serves what another primary stored",
		File: link + "view.go", Old: `!v.fenced || identity == v.record.Identity`, New: `true`,
		Race: "TestRestartFromASnapshotRevivesNothing", Machine: failoverMachine,
	},
	{
		Name: "revived-filter-trusted", Promise: "P6", Bug: "`bloom_check` rejects from another primary's filter",
		File: scripts + "bloom_check.lua", Old: `not trusted(filter.head)`, New: `false`,
		Race: "TestRevivedFilterIsNotTrustedButARevivedMarkIs", Machine: failoverMachine,
	},
	{
		Name: "reply-not-checked", Promise: "P1", Bug: "A reply counts whichever primary gave it",
		File: link + "check.go", Old: `!view.matches(identity.Val())`, New: `identity == nil`,
		Race: "TestFirstReadAfterARestartIsFresh", Machine: failoverMachine,
	},
	{
		Name: "write-not-checked", Promise: "P1", Bug: "A primary that refuses writes serves hits",
		File: link + "check.go", Old: `if v.needsReplicas {`, New: `if false {`,
		Race: "TestPrimaryThatLosesItsReplicaServesNoHits",
	},
	{
		Name: "need-for-replicas-missed", Promise: "P1", Bug: "A primary serves hits once `min-replicas-to-write` is set beyond what it has",
		File: link + "check.go", Old: ` && needsReplicas(reply) == v.needsReplicas`, New: "",
		Race: "TestPrimaryThatRefusesWritesServesNoHits",
	},
	{
		Name: "record-without-witness", Promise: "P1", Bug: "Without `INFO`, a record that replication brought is believed",
		File: link + "identify.go", Old: `record.Token == token && vouch.Val() == record.Text`, New: `record.Token == token`,
		Race: "TestFirstReadAfterARestartIsFresh", Machine: failoverMachine,
	},
	{
		Name: "demotion-forgotten", Promise: "P1", Bug: "Without `INFO`, a server keeps its identity after it was seen as a replica",
		File: link + "probe.go", Old: `s.demoted.Store(s.view.Load())`, New: "",
		Race: "TestDemotionAndPromotionRevivesNothing",
	},
	{
		Name: "router-not-noticed", Promise: "P1", Bug: "A proxy for several servers passes for one",
		File: link + "routing.go", Old: `view.routed = true`, New: "",
		Race: "TestNothingIsCachedBehindAProxyThatRoutesByKey",
	},
	{
		Name: "young-fill-lives-on", Promise: "P1", Bug: "What is filled on a young primary gets its whole TTL",
		File: scripts + "fill.lua", Old: `allowed ~= ttl`, New: `false`,
		Race: "TestWriteOnTheOldPrimaryIsStaleOnTheNewOneForASecondAtMost",
	},
	{
		Name: "young-lease-renewed", Promise: "P1", Bug: "A young primary's lease is renewed past its second",
		File: scripts + "renew.lua", Old: `lease = lifetime(grant, lease)`, New: "",
		Race: "TestSlowLoadOnAYoungPrimaryIsNotCached",
	},
	{
		Name: "new-primary-is-settled", Promise: "P1", Bug: "Writers do not wait for the last primary's local tiers",
		File: roster + "writer.go", Old: `Lease-reply.View.PrimaryFor(now)`, New: `0`,
		Race: "TestFreshWriterWaitsOutTheTiersOfAServerThatRestarted",
	},
	{
		Name: "clear-misses-a-primary", Promise: "P1", Bug: "`Clear` succeeds on a Cluster map that lacks a primary",
		File: link + "sweep.go", Old: `case has == owns|keeps, has == keeps && isTarget:`, New: `case has != owns:`,
		Race: "TestClearFailsWhileTheClusterMapLacksAPrimary",
	},
	{
		Name: "clear-misses-a-migration", Promise: "P1", Bug: "`Clear` takes a migrating slot for done after a scan of its source",
		File: link + "holding.go", Old: `h.slots[slot] &^= keeps`, New: "",
		Race: "TestResharding",
	},
	{
		Name: "clear-without-canary", Promise: "P1", Bug: "`Clear` succeeds though its scan cannot see the keys",
		File: write + "clear.go", Old: `!c.listed`, New: `false`,
		Race: "TestClearFailsIfItsScanCannotSeeTheKeys",
	},
	{
		Name: "failover-keeps-copies", Promise: "P1", Bug: "Local copies outlive a primary that was replaced or fell silent",
		File: "store.go", Old: `s.roster.Void()`, New: "",
		Race: "TestCopyDoesNotOutliveASilentPrimary", Machine: failoverMachine,
	},
	{
		Name: "join-under-revived-lease", Promise: "P1", Bug: "A caller joins the flight of a lease that a failover revived",
		File: "lookup.go", Old: `miss = MissFailover`, New: `miss, it.seen = MissFailover, e.Grant`,
	},
	{
		Name: "clear-stops-at-empty-page", Promise: "P1", Bug: "`Clear` stops at an empty page of its scan",
		File: link + "sweep.go", Old: `if cursor == 0 {`, New: `if cursor == 0 || len(page.keys) == 0 {`,
	},
}
