package speed

// The libraries that are measured. Another setting of one has its name, a comma and the setting.
const (
	Ours    = "ResiCache"
	Aside   = "rueidisaside"
	GoCache = "go-redis/cache"
	// Tuned ends the name of a peer that batches harder than it does by default.
	Tuned = ", tuned"
)

// GoalSection has the rows that the goals are about.
const GoalSection = "Against the peers"

// The rows of many stores, from which the page works out a larger fleet.
const (
	FleetOneWriter   = "fleet-1"
	FleetManyWriters = "fleet-64"
	FleetIdle        = "fleet-idle"
)

// FleetSizes are the counts of stores, in the order of those rows' series.
var FleetSizes = []int{2, 8, 32}
