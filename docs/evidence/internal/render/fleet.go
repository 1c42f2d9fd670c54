package main

import (
	"slices"

	"github.com/resicache/resicache-go/internal/speed"
)

const largeFleet = 500

// fleet carries the figures of the two largest measured fleets on to a large one, in a straight line.
type fleet struct {
	After                   string // the id of the row that it follows
	From, To, Stores        int
	PerStore, Alone, Shared string // Redis CPU for an invalidation
	AloneRate, SharedRate   string // the invalidations a second that would fill a core
	Latency, Idle           string
}

// newFleet returns nil unless all the figures are there.
func newFleet(all []row) *fleet {
	n, complete := len(speed.FleetSizes), true
	f := &fleet{After: speed.FleetIdle, From: speed.FleetSizes[n-2], To: speed.FleetSizes[n-1], Stores: largeFleet}
	extend := func(id string, m speed.Metric) (figure, slope float64) {
		at := slices.IndexFunc(all, func(r row) bool { return r.ID == id })
		if complete = complete && at >= 0 && len(all[at].Series) == n; !complete {
			return 0, 0
		}
		from, _ := all[at].Series[n-2].Figure(m)
		to, _ := all[at].Series[n-1].Figure(m)
		slope = max(to-from, 0) / float64(f.To-f.From)
		return to + slope*float64(f.Stores-f.To), slope
	}
	alone, perStore := extend(speed.FleetOneWriter, speed.RedisCPU)
	shared, _ := extend(speed.FleetManyWriters, speed.RedisCPU)
	latency, _ := extend(speed.FleetOneWriter, speed.P50)
	idle, _ := extend(speed.FleetIdle, speed.RedisLoad)
	if !complete {
		return nil
	}
	seconds := speed.Seconds.Format
	f.PerStore, f.Alone, f.Shared, f.Latency = seconds(perStore), seconds(alone), seconds(shared), seconds(latency)
	f.AloneRate, f.SharedRate, f.Idle = speed.Rate.Format(1/alone), speed.Rate.Format(1/shared), speed.Share.Format(idle)
	return f
}
