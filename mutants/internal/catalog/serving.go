package catalog

var serving = []Mutant{
	{
		Name: "no-reentrancy", Promise: "P5", Bug: "A loader that asks for its own key waits for itself",
		File: "singleflight.go", Old: `loader.HoldsUp(`, New: `false && loader.HoldsUp(`,
		Race: "TestLoaderAsksForItsOwnKey", Replay: flightSpec + "nested",
	},
	{
		Name: "nested-read-keeps-slot", Promise: "P5", Bug: "A loader keeps its slot while it waits for another",
		File: "read.go", Old: `work.ScopeOf(ctx)`, New: `(*work.Scope)(nil)`,
		Race: "TestNestedLoadsDoNotDeadlockAtTheLimit",
	},
	{
		Name: "no-load-limit", Promise: "P5", Bug: "Any number of loads run at once",
		File: "store.go", Old: `options.MaxLoads`, New: `1<<30`,
		Race: "TestLoadLimitHoldsWithAndWithoutRedis",
	},
	{
		Name: "no-breaker", Promise: "P5", Bug: "Reads keep waiting for a primary that is down",
		File: link + "calls.go", Old: `&& s.refusesReads()`, New: `&& false`,
		Race: "TestOutageWithDefaultOptions",
	},
	{
		Name: "no-timeout", Promise: "P5", Bug: "A call to a hung Redis outlasts `Timeout`",
		File: "store.go", Old: ` options.Timeout,`, New: ` 1000 * options.Timeout,`,
		Race: "TestLargeBatchWaitsOutOneTimeout",
	},
	{
		Name: "outage-fails-reads", Promise: "P5", Bug: "A failed lookup fails its read",
		File: "lookup.go", Old: `it.bypass(cause)`, New: `it.err = cause`,
		Race: "TestServerErrorsNeverFailARead", Machine: coreMachine, Replay: flightSpec + "outage",
	},
	{
		Name: "close-keeps-leases", Promise: "P7", Bug: "`Close` leaves its leases to expire",
		File: "grant.go", Old: `return g.holder.Release(`, New: `if g.cache.store.closed() { return wire.Lookup(it.id, 0) }; return g.holder.Release(`,
		Race: "TestCloseEndsGoroutinesSubscriptionAndLeases", Machine: coreMachine,
	},
	{
		Name: "close-leaves-link-running", Promise: "P7", Bug: "`Close` leaves the subscription and the probes running",
		File: "store.go", Old: `s.link.Close()`, New: `nil`,
		Race: "TestCloseEndsGoroutinesSubscriptionAndLeases",
	},
	{
		Name: "close-stays-on-roster", Promise: "P7", Bug: "A closed member stays listed, and writers wait for it",
		File: scripts + "leave.lua", Old: `redis.call('HDEL', KEYS[1], '@' .. member)`, New: "",
		Race: "TestClosedMemberServesNothingAndDelaysNobody",
	},
}
