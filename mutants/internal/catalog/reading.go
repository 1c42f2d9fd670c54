package catalog

var reading = []Mutant{
	{
		Name: "no-fence", Promise: "P4", Bug: "`fill` stores whatever became of its grant",
		File: scripts + "fill.lua", Old: `read(key)`, New: `'lease', '1L' .. grant .. flag_of(select(2, read(key)))`,
		Race: "TestSlowLoadAfterInvalidationIsNotCached", Machine: coreMachine, Replay: fenceSpec + "invalidate",
	},
	{
		Name: "fill-under-any-grant", Promise: "P4", Bug: "`fill` takes anyone's grant for its own",
		File: scripts + "fill.lua", Old: `grant_of(head) ~= grant`, New: `false`,
		Race: "TestOldFlightEndsAfterItsSuccessorBegan", Machine: coreMachine, Replay: fenceSpec + "two-readers",
	},
	{
		Name: "client-made-grant", Promise: "P4", Bug: "A grant lacks Redis's stamp, so a late `acquire` revives it",
		File: scripts + "acquire.lua", Old: `token .. stamp`, New: `token .. '0000000000000000'`,
		Race: "TestLateCopyOfAcquireDoesNotReviveTheGrant", Machine: coreMachine, Replay: fenceSpec + "invalidate",
	},
	{
		Name: "join-any-flight", Promise: "P1", Bug: "A caller joins a flight that began before it",
		File: flight + "table.go", Old: `f.BeganAfter(c.Began)`, New: `true`,
		Race: "TestCallerAfterInvalidationDoesNotJoinTheOldFlight", Machine: coreMachine, Replay: flightSpec + "join",
	},
	{
		Name: "join-under-any-lease", Promise: "P1", Bug: "A caller that saw one lease joins the flight of another",
		File: flight + "table.go", Old: `c.Seen == f.grant`, New: `true`,
		Race: "TestCallerThatSawANewerLeaseDoesNotJoinTheOldFlight", Machine: coreMachine, Replay: flightSpec + "join",
	},
	{
		Name: "release-anothers-lease", Promise: "P3", Bug: "`release` removes whichever lease is there",
		File: scripts + "release.lua", Old: `token_of(head) ~= token`, New: `false`,
		Race: "TestOldFlightEndsAfterItsSuccessorBegan", Machine: coreMachine, Replay: fenceSpec + "two-readers",
	},
	{
		Name: "no-mutual-exclusion", Promise: "P3", Bug: "`acquire` replaces a live lease",
		File: scripts + "acquire.lua", Old: `return wait_for_lease(key, head)`, New: "",
		Race: "TestCrashedLeaderCostsOneLease", Machine: coreMachine, Replay: flightSpec + "wait",
	},
	{
		Name: "no-lease-renewal", Promise: "P3", Bug: "`renew` extends nothing",
		File: scripts + "renew.lua", Old: `redis.call('PEXPIRE', key, lease)`, New: "",
		Race: "TestTenSecondLoaderRunsOnceAndFills", Machine: coreMachine, Replay: flightSpec + "slow",
	},
	{
		Name: "no-double-check", Promise: "P3", Bug: "`acquire` leases over a value that has arrived meanwhile",
		File: scripts + "acquire.lua", Old: `kind == 'value' and version_of(head) ~= version`, New: `false`,
		Race: "TestDoubleCheckUnderTheLeaseFindsTheValue", Machine: coreMachine, Replay: flightSpec + "wait",
	},
	{
		Name: "no-turns", Promise: "P3", Bug: "Loads without a lease all run at once",
		File: flight + "step.go", Old: `!other.leased &&`, New: `false && !other.leased &&`,
		Race: "TestLoadsWithoutALeaseTakeTurns", Machine: coreMachine, Replay: flightSpec + "turns",
	},
	{
		Name: "shorten-without-version", Promise: "P4", Bug: "`shorten` cuts the TTL of a newer value",
		File: scripts + "shorten.lua", Old: `version_of(head) ~= version`, New: `false`,
		Race: "TestStaleShorteningSparesANewerValue", Machine: earlyMachine, Replay: fenceSpec + "shorten",
	},
	{
		Name: "shorten-lengthens", Promise: "P4", Bug: "A late `shorten` extends a TTL that is under the grace period",
		File: scripts + "shorten.lua", Old: `redis.call('PTTL', key) <= tonumber(grace)`, New: `false`,
		Race: "TestStaleShorteningSparesANewerValue", Machine: earlyMachine,
	},
	{
		Name: "followers-share-memory", Promise: "P1", Bug: "Followers get the leader's value, which it may change",
		File: "answer.go", Old: `role == Leader`, New: `true`,
		Race: "TestCallersNeverShareAValue",
	},
	{
		Name: "no-checksum", Promise: "P1", Bug: "A damaged payload is served",
		File: wire + "body.go", Old: `case binary.BigEndian.Uint32(`, New: `case false && binary.BigEndian.Uint32(`,
		Race: "TestUnusableEntriesAreReportedMissesThatALoadRepairs",
	},
	{
		Name: "no-fingerprint", Promise: "P1", Bug: "A value of another type is decoded and served",
		File: wire + "body.go", Old: `!slices.Contains(`, New: `false && !slices.Contains(`,
		Race: "TestDeployThatChangesTheTypeMissesAndStillInvalidates",
	},
}
