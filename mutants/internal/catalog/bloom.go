package catalog

var bloom = []Mutant{
	{
		Name: "bloom-ready-too-early", Promise: "P6", Bug: "`bloom_check` rejects from a filter that is being built",
		File: scripts + "bloom_check.lua", Old: `not filter.ready`, New: `false`,
		Race: "TestEverythingPassesDuringARebuild", Machine: bloomMachine,
	},
	{
		Name: "bloom-no-wait", Promise: "P6", Bug: "The builder scans without waiting for writes under way",
		File: builder, Old: `begun.View.YoungFor(f.Link.Now())+f.MarkLifetime`, New: `0`,
		Race: "TestBuildWaitsForAWriteThatBeganBeforeIt", Machine: bloomMachine,
	},
	{
		Name: "bloom-no-add", Promise: "P6", Bug: "`bloom_add` sets no bits",
		File: scripts + "bloom_add.lua", Old: `if not filter then return 'F' end`, New: `if true then return 'F' end`,
		Race: "TestEveryWriteReachesTheFilter", Machine: bloomMachine,
	},
	{
		Name: "bloom-merge-overwrites", Promise: "P6", Bug: "`bloom_merge` drops the bits that writers added during the build",
		File: scripts + "bloom_merge.lua", Old: `redis.call('BITOP', 'OR', ours, ours, theirs)`, New: "",
		Race: "TestEverythingPassesDuringARebuild", Machine: bloomMachine,
	},
	{
		Name: "bloom-finish-without-grant", Promise: "P6", Bug: "`bloom_finish` makes another build's filter ready",
		File: scripts + "bloom_finish.lua", Old: `grant_of(filter.head) ~= grant`, New: `false`,
		Race: "TestLateFinishLeavesTheNextFilterUnready", Machine: bloomMachine,
	},
	{
		Name: "bloom-short-wait", Promise: "P6", Bug: "The builder waits less than a mark lives",
		File: "bloom.go", Old: `s.writer.MarkLifetime()`, New: `s.options.MarkTTL`,
		Race: "TestBuildWaitsForTheCommitOfACrashedWriter",
	},
	{
		Name: "bloom-built-while-young", Promise: "P6", Bug: "The builder scans while writes may go to the old primary",
		File: builder, Old: `begun.View.YoungFor(f.Link.Now())+`, New: "",
		Race: "TestNoFilterIsBuiltWhileThePrimaryIsYoung",
	},
	{
		Name: "bloom-rejects-owed-key", Promise: "P6", Bug: "A store's filter rejects a key that it failed to add",
		File: "bloom.go", Old: `!c.store.writer.AnythingIsOwed(key)`, New: `true`,
		Race: "TestKeyThatCouldNotBeAddedPassesTheGuard",
	},
}
