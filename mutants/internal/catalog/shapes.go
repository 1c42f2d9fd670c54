package catalog

var shapes = []Mutant{
	{
		Name: "carried-shape-lives-on", Promise: "P4", Bug: "A second shape gives the first a new TTL",
		File: scripts + "fill.lua", Old: `deadline ~= ''`, New: `false`,
		Race: "TestSecondShapeDoesNotLengthenTheLifeOfTheFirst", Machine: shapesMachine, Replay: "TestReplayShapes/broken-absolute-deadline",
	},
	{
		Name: "carried-shape-stays-fresh", Promise: "P4", Bug: "A second shape lets local copies of the first outlive it",
		File: scripts + "fill.lua", Old: `math.min(tonumber(fresh), tonumber(allowed))`, New: `tonumber(fresh)`,
		Race: "TestSecondShapeDoesNotLengthenTheLifeOfTheFirst", Machine: shapesMachine,
	},
	{
		Name: "expired-shape-carried", Promise: "P4", Bug: "A shape that expired during the load is stored again",
		File: "fill.go", Old: `< it.carriedEnd`, New: `>= 0`,
		Race: "TestShapeThatExpiresDuringTheLoadIsNotCarried",
	},
	{
		Name: "revived-shape-carried", Promise: "P1", Bug: "A shape that another primary stored is carried into a new entry",
		File: scripts + "acquire.lua", Old: `not trusted(head)`, New: `not trusted(head) and mode ~= 'carry'`,
		Race: "TestRevivedShapeIsNotCarried", Machine: shapesMachine,
	},
	{
		Name: "untagged-shape-served", Promise: "P1", Bug: "A cache with tags serves a value that was stored without",
		File: wire + "body.go", Old: `s.Tagged != r.Tagged ||`, New: "",
		Race: "TestTaggedAndUntaggedAreTwoShapes",
	},
}
