package main

// claim is one row of the index. Each name in it must exist: see check.
type claim struct {
	ID, Title, Claim, Assumes string

	Specs     []spec
	Tests     []string // of package resicache
	Scenarios []string
	Mutants   []string
}

// spec is a config that holds, and the properties of it that bear on the claim.
type spec struct {
	Config     string
	Properties []string
}

func holds(config string, properties ...string) spec { return spec{config, properties} }

var claims = []claim{
	{
		ID: "P1", Title: "Fresh",
		Claim: "Once `Invalidate`, `Commit`, `Update` or `Clear` has returned nil for a key or a tag, a read that begins later, on any instance and any tier, " +
			"returns something that the origin held at or after that call began (for `Commit` and `Update`: at or after its commit).",
		Assumes: "[A1, A2, A4 to A6, A8, A10, A11](#assumptions); with a Bloom guard A9, and for a value that is built from another A7",
		Specs: []spec{
			holds("StaleTaskFence/invalidate", "Fresh"), holds("StaleTaskFence/set-and-clear", "Fresh"),
			holds("SingleFlight/invalidate", "Fresh"), holds("LocalTier/invalidate", "Fresh"),
			holds("Failover/tier", "Fresh"), holds("Failover/witness", "Fresh"), holds("Failover/switch", "FreshAfterSwitch"),
			holds("Clear/faults", "NothingIsLeft"),
			holds("Tags/key-invalidate", "Fresh"), holds("Tags/loader-invalidate", "Fresh"), holds("TagFailover/failover", "Fresh"),
			holds("Pages/invalidate-key-and-tag", "Fresh"), holds("Replica/invalidate", "Fresh"), holds("Shapes/invalidate", "Fresh"),
		},
		Tests: []string{
			"TestCallerAfterInvalidationDoesNotJoinTheOldFlight", "TestLookupDoesNotJoinABatchAlreadySent",
			"TestLocalTierIsNeverStale", "TestMemberThatHearsNothingIsNeverStale", "TestFailoverThatLosesAnInvalidation",
			"TestFirstReadAfterARestartIsFresh", "TestCallerAfterAWriteOfATagDoesNotTakeTheOldFlightsAnswer",
			"TestInvalidateLeavesNoPageThatWasBuiltFromAnOldRow", "TestMostLoadsGoToTheReplicaAndNoneIsStale", "TestEveryWriteRemovesBothShapes",
		},
		Scenarios: []string{"late-joiner", "read-after-invalidate", "clear", "paused-peer", "blackholed-pubsub", "sentinel-lost-invalidation"},
		Mutants:   []string{"join-any-flight", "writer-does-not-wait", "identity-not-checked", "late-joiner-unchecked", "entry-goes-with-slot"},
	},
	{
		ID: "P2", Title: "Linearizable",
		Claim: "If every origin write goes through `Commit` or `Update`, the reads and writes of a key are linearizable, even if a writer " +
			"crashes after its commit. If Redis loses the write mark before the commit, P1 remains.",
		Assumes: "[A1 to A11](#assumptions)",
		Specs: []spec{
			holds("StaleTaskFence/update", "Linearizable", "MarkedAtCommit"), holds("StaleTaskFence/update-warm", "Linearizable"),
			holds("StaleTaskFence/overlapping-writers", "MarkedAtCommit"), holds("StaleTaskFence/two-readers-two-writers", "Linearizable"),
			holds("LocalTier/update", "Linearizable"), holds("BloomGuard/update", "Linearizable"), holds("Doubt/marks-kept", "CommitInTime"),
			holds("Tags/key-commit", "Linearizable"), holds("Tags/loader-commit", "Linearizable"),
			holds("Pages/commit-key-and-tag", "Linearizable"), holds("Replica/update", "Linearizable"), holds("Shapes/update", "Linearizable"),
		},
		Tests: []string{
			"TestReadDuringUpdateSeesTheCommitAndCachesNothing", "TestWriterCrashesAfterItsCommit", "TestMarkSurvivesOtherWriters",
			"TestLostMarkStillLeavesUpdateFresh", "TestUpdateEmptiesTiersBeforeItsWrite",
			"TestReadDuringAWriteOfATagSeesTheCommitAndCachesNothing", "TestCrashedWritersCommitIsNotHiddenByTheReplica",
		},
		Scenarios: []string{"killed-writer", "late-commands", "duplicates", "cluster-reshard"},
		Mutants:   []string{"no-mark", "invalidate-drops-marks", "mark-not-announced", "pin-ignores-marks"},
	},
	{
		ID: "P3", Title: "One load",
		Claim: "Concurrent misses of a key, across all instances, run one load per lease. Loads without a lease " +
			"(outage, write in progress, wait run out, last load stored nothing) coalesce within each process.",
		Assumes: "[A4](#assumptions), and single-flight is neither switched off nor limited to the process",
		Specs: []spec{
			holds("SingleFlight/faults", "OneLoad", "OneLoadPerGrant"), holds("SingleFlight/exits", "UnleasedLoadsCoalesce"),
			holds("SingleFlight/live-two-instances", "QuietKeyIsCached"),
		},
		Tests: []string{
			"TestStampedeOfFourInstancesRunsOneLoad", "TestTenSecondLoaderRunsOnceAndFills", "TestCrashedLeaderCostsOneLease",
			"TestLoadsWithoutALeaseTakeTurns",
		},
		Scenarios: []string{"stampede", "stampede-in-outage", "killed-loader", "first-caller-cancels"},
		Mutants:   []string{"no-mutual-exclusion", "release-anothers-lease", "no-turns"},
	},
	{
		ID: "P4", Title: "Stale tasks are harmless",
		Claim: "A delayed load, refresh or duplicated command may cost a miss. It never installs or revives stale data, " +
			"and a TTL shortening never hits a newer value.",
		Assumes: "[A1, A4, A5, A11](#assumptions)",
		Specs: []spec{
			holds("StaleTaskFence/many-faults", "NoStaleEntry"), holds("StaleTaskFence/early", "NoStaleEntry"),
			holds("StaleTaskFence/shorten", "ShortenHitsItsValue"), holds("Failover/invalidate", "NothingLaundered"),
		},
		Tests: []string{
			"TestSlowLoadAfterInvalidationIsNotCached", "TestLateCopyOfAcquireDoesNotReviveTheGrant",
			"TestReloadFinishingAfterAnInvalidationIsRefused", "TestStaleShorteningSparesANewerValue",
		},
		Scenarios: []string{"overtaken-load", "overtaken-refresh", "replayed-commands", "stopped-loader"},
		Mutants:   []string{"no-fence", "client-made-grant", "shorten-without-version"},
	},
	{
		ID: "P5", Title: "Available",
		Claim: "A Redis failure never fails a read, and holds it for a bounded time. The origin sees a bounded number of " +
			"loads at once; a load that would not get its turn in time fails with `ErrOverloaded`.",
		Assumes: "The origin answers, and each call to Redis is answered or times out. The specs show that callers return; the bounds in time and on loads are only tested",
		Specs: []spec{
			holds("SingleFlight/live-two-instances", "EveryCallerReturns"), holds("SingleFlight/exits", "NoSelfWait", "OnlyOwnCancel"),
			holds("SingleFlight/in-vain", "WaitsOnce"), holds("SingleFlight/most-leaders", "FewLeaders"),
			holds("LocalTier/live", "EveryWriterReturns"),
		},
		Tests: []string{
			"TestOutageWithDefaultOptions", "TestFrozenRealServerNeverFailsARead", "TestHungRedisKeepsTheCallersDeadline",
			"TestLoadLimitHoldsWithAndWithoutRedis", "TestFullLoadQueueFailsWithOverloaded",
			"TestOverloadKeepsAnsweringAndRefusesTheRestEarly", "TestHungOriginLeavesSlotsToOtherCaches",
		},
		Scenarios: []string{
			"frozen-redis", "origin-flood", "kill-redis", "out-of-memory", "blackhole-replies",
			"popular-uncached-keys", "overload", "hung-origin", "hot-written-key", "starved-process",
		},
		Mutants: []string{"outage-fails-reads", "no-timeout", "no-load-limit", "in-vain-ignored", "oldest-load-first", "no-slots-kept-free"},
	},
	{
		ID: "P6", Title: "No false absence",
		Claim: "The Bloom guard never reports a key as absent once its write was announced. A lost or unfinished filter " +
			"lets everything through.",
		Assumes: "[A2, A3, A5, A9, A11](#assumptions)",
		Specs: []spec{
			holds("BloomGuard/invalidate", "NoFalseAbsence"), holds("BloomGuard/update", "NoFalseAbsence"),
			holds("Failover/filter", "Fresh"),
		},
		Tests: []string{
			"TestEveryWriteReachesTheFilter", "TestEverythingPassesDuringARebuild", "TestLostFilterPassesEverythingAndIsRebuiltOnce",
			"TestBuildWaitsForAWriteThatBeganBeforeIt",
		},
		Scenarios: []string{"new-rows", "killed-creator", "old-snapshot"},
		Mutants:   []string{"bloom-ready-too-early", "bloom-no-add", "revived-filter-trusted"},
	},
	{
		ID: "P7", Title: "Clean",
		Claim:   "`Close` ends our goroutines and subscription and releases our leases; what it cannot reach expires within one lease.",
		Assumes: "Loaders return when their context ends; `Close` reports those that do not. The specs have no goroutines, so only tests show that those end",
		Specs: []spec{
			holds("Close/flights", "LoadsAreCancelled", "LeasesAreReleased", "NoLeaseLeftBehind"),
			holds("Close/replay-update", "MarksAreRemoved"), holds("Close/replay-invalidate", "BacklogIsSettled", "FailsOnlyIfItMust"),
			holds("Close/live-flights", "CloseReturns"), holds("Close/live-write", "CloseReturns"),
			holds("LocalTier/close", "Fresh", "ClosedDelaysNobody"),
			holds("SingleFlight/exits", "NoLeaseLeftBehind"), holds("SingleFlight/live-two-instances", "EveryLeaseEnds"),
		},
		Tests: []string{
			"TestCloseEndsGoroutinesSubscriptionAndLeases", "TestCloseIsBoundedWhileRedisHangs", "TestClosedMemberServesNothingAndDelaysNobody",
			"TestCallThatEndsDuringItsFirstScriptLeavesNothing",
		},
		Scenarios: []string{"close-during-load", "killed-loader"},
		Mutants:   []string{"close-keeps-leases", "close-leaves-link-running", "release-overtakes-acquire"},
	},
}

// assumption has a test that breaks it and shows the damage. Every assume-* config belongs to one.
type assumption struct {
	ID, Text, Test string
	Configs        []string
}

var assumptions = []assumption{
	{
		ID: "A1", Test: "TestAssumptionLoaderReadsCurrentData",
		Text:    "The loader reads committed, current data. It reads a replica only if `MustReadPrimary` allows it, and that replica is within `ReplicaLag`",
		Configs: []string{"StaleTaskFence/assume-loader-is-current", "Replica/assume-lag-is-kept"},
	},
	{
		ID: "A2", Test: "TestAssumptionWriteHasCommittedWhenItReturns",
		Text:    "`write` has committed when it returns, and `Invalidate` comes after the commit. A write that returns `RolledBack` has changed nothing",
		Configs: []string{"StaleTaskFence/assume-write-has-committed", "Tags/assume-rollback-is-sure"},
	},
	{
		ID: "A3", Test: "TestAssumptionCommitInDoubtLandsWithinMarkTTL",
		Text:    "A commit whose outcome is unknown lands within `MarkTTL` of its write's failure or crash",
		Configs: []string{"Doubt/assume-commit-within-mark-ttl", "StaleTaskFence/assume-commit-in-time", "BloomGuard/assume-commit-in-time"},
	},
	{
		ID: "A4", Test: "TestAssumptionRedisClockDoesNotJump",
		Text:    "Clock rates are roughly right, and Redis's clock does not jump",
		Configs: []string{"LocalTier/assume-redis-clock-is-steady", "LocalTier/assume-clocks-keep-pace"},
	},
	{
		ID: "A5", Test: "TestAssumptionOldPrimaryStopsWithinSwitchTime",
		Text:    "One primary answers at a time. Where [two do](../operations.md#two-primaries-at-once), the old one stops taking writes within `SwitchTime`",
		Configs: []string{"Failover/assume-switch-in-time"},
	},
	{
		ID: "A6", Test: "TestSetStandsOutsideThePromise",
		Text:    "What `Set` is handed is current; `Refresh` needs no such care",
		Configs: []string{"StaleTaskFence/assume-set-is-current"},
	},
	{
		ID: "A7", Test: "TestAssumptionRedisKeepsTheMark",
		Text: "Redis keeps a write's mark, and of two renewals in a row one arrives in time. If not, P1 remains for a write that returns nil, " +
			"but for [one case](#not-claimed) of a value that is built from another",
		Configs: []string{
			"Doubt/assume-renewals-arrive", "Doubt/assume-last-mark-is-kept", "BloomGuard/assume-renewals-arrive",
			"Pages/assume-loss-is-reported",
		},
	},
	{
		ID: "A8", Test: "TestAssumptionRosterOrSubscriptionRemains",
		Text: "Redis does not lose the roster, its list of local tiers, just while a store's subscription is broken and that store has not noticed. " +
			"If it does, the store can serve an old copy for up to 1 s. A restart or a failover is safe",
		Configs: []string{"LocalTier/assume-one-sign-remains"},
	},
	{
		ID: "A9", Test: "TestAssumptionBloomKeysAreComplete",
		Text:    "`Bloom.Keys` yields every key that existed when its scan began",
		Configs: []string{"BloomGuard/assume-scan-is-complete"},
	},
	{
		ID: "A10", Test: "TestAssumptionClearIsToldOfEachMigration",
		Text:    "While `Clear` scans a Cluster, no slot migrates twice, and no migration is forgotten halfway, as when its source dies",
		Configs: []string{"Clear/assume-no-return-within-page", "Clear/assume-no-second-import", "Clear/assume-migration-is-remembered"},
	},
	{
		ID: "A11", Test: "TestAssumptionDemotionIsNoticedWithoutInfo",
		Text: "For a Redis user [without `INFO`](../operations.md#without-info): no server is demoted and promoted again unseen, " +
			"replicas get no scripts, and some store had used the primary before a promoted one",
		Configs: []string{
			"Failover/assume-demotion-is-noticed", "Failover/assume-record-replicates", "Failover/assume-every-store-notices",
			"Failover/assume-witness-stays-put", "Failover/assume-promotion-is-known",
		},
	},
}
