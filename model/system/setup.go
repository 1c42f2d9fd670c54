package system

import (
	"fmt"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

// Constants of the protocol, written out again so that the checks do not share a mistake with the code.
const (
	beat      = 250 * ms
	readLease = time.Second
	youngLife = time.Second
)

// setup is what a seed chooses for a whole run.
type setup struct {
	// The deployment.
	Shards, ScanPages     int
	NoInfo, NeedsReplicas bool
	ClockOffset           time.Duration
	Latency               time.Duration // the most, one way, unless a fault adds to it

	// What all instances agree on.
	Timeout, LeaseTTL, MarkTTL, SwitchTime, ReplicaLag time.Duration
	TTL, MaxWait, LoadTimeout                          time.Duration
	MaxLoads, MaxQueuedLoads, MaxBacklog               int
	Unfenced, RulesOutUnused                           bool
	TaggedPages, ItemsHaveBloom, Bytes                 bool

	// The percentages of instances that have a feature.
	Local, Bloom, Early, NotFound, OtherShape, OddFlights float64

	// The workload.
	Instances, Keys, HotKeys, BulkKeys int
	Stages                             int // how many scenes are performed at once
	Length, StepGap, SceneGap          time.Duration
	FaultGap                           time.Duration // 0 for no faults but those of scenes
	// Percentages: of rows, of loads and writes, of requests, and of the points that a run contests.
	Absent, Slow, Failing, Noise, Contested float64
}

func newSetup(d dice) setup {
	s := setup{
		Shards: d.oneOf(1, 1, 1, 2, 2, 3), ScanPages: d.oneOf(1, 3, 8), NoInfo: d.chance(15), NeedsReplicas: d.chance(50),
		ClockOffset: d.between(-time.Hour, time.Hour), Latency: d.oneOf(ms/10, ms/10, ms, 3*ms),

		Timeout: d.between(150*ms, 500*ms), LeaseTTL: d.between(300*ms, 900*ms), MarkTTL: d.between(200*ms, 700*ms),
		SwitchTime: d.between(300*ms, d.oneOf(time.Second, time.Second, 3500*ms)), ReplicaLag: d.oneOf(0, 0, d.between(50*ms, 300*ms), d.between(300*ms, 1200*ms)),
		TTL:     d.oneOf(time.Minute, time.Minute, d.spread(200*ms, 4*time.Second)),
		MaxWait: d.oneOf(150*ms, 2*time.Second, 2*time.Second), LoadTimeout: d.oneOf(time.Minute, time.Minute, 2*time.Second),
		MaxLoads: d.oneOf(64, 64, 64, 64, 64, 1, 4, 8), MaxQueuedLoads: d.oneOf(1000, 1000, 4), MaxBacklog: d.oneOf(1000, 1000, 1000, 2),
		Unfenced: d.chance(4), RulesOutUnused: d.chance(50), TaggedPages: d.chance(50), ItemsHaveBloom: d.chance(30), Bytes: d.chance(50),

		Local: d.oneOf(0., 40, 100, 100), Bloom: d.oneOf(0., 60, 100), Early: d.oneOf(0., 50, 100), NotFound: d.oneOf(0., 70, 100),
		OtherShape: d.oneOf(0., 0, 50), OddFlights: d.oneOf(0., 0, 40),

		Instances: d.oneOf(2, 3, 3, 3), Keys: d.oneOf(4, 8, 12), HotKeys: d.oneOf(1, 2, 4),
		Length: d.between(5*time.Second, 8*time.Second), StepGap: d.oneOf(20*ms, 40*ms, 80*ms), FaultGap: d.oneOf(200*ms, 600*ms, 1500*ms),
		Absent: d.oneOf(5., 25, 50), Slow: d.oneOf(2., 10, 30), Failing: d.oneOf(0., 5, 20),
		Noise: d.oneOf(0, 0, 0, 0.5, 3), Contested: d.oneOf(3., 10, 40),
	}
	s.Stages, s.SceneGap = 1, readLease
	if d.chance(55) { // little gets in the way of the scenes
		s.Stages, s.SceneGap, s.StepGap, s.FaultGap = 2, 100*ms, 300*ms, 0
		s.Slow, s.Failing, s.Noise, s.Contested = 0, 0, 0, 0
		s.TTL = time.Minute
		s.Latency = min(s.Latency, ms)
		s.Local = d.oneOf(0., 70, 100, 100)
		s.OddFlights = d.oneOf(0., 50)
	}
	if s.Shards == 1 && d.chance(12) {
		s.BulkKeys = d.oneOf(150, 150, 150, 1100) // the last is more than a batch, a window or an announcement takes
	}
	return s
}

func (s *setup) markLifetime() time.Duration { return s.MarkTTL + 2*(s.MarkTTL/3) }

// features are an instance's own. They differ between instances, as during a rollout.
type features struct {
	shape
	early                  resicache.EarlyMode
	local, bloom, notFound bool
	lacksKeyTags           bool // its tags all come from loaders
	processOnly, noSharing bool
	blindScans             bool // its scans list nothing, as behind a proxy that prefixes keys
}

// shape is what makes one instance's values misses to another.
type shape struct {
	bytes    bool // its values are []byte, and not string
	untagged bool
}

func (s *setup) newFeatures(d dice) features {
	f := features{local: d.chance(s.Local), bloom: d.chance(s.Bloom), notFound: d.chance(s.NotFound)}
	f.bytes = s.Bytes
	if d.chance(s.Early) {
		f.early = d.oneOf(resicache.EarlySync, resicache.EarlyAsync, resicache.EarlyLogical)
	}
	if d.chance(s.OtherShape) {
		switch d.IntN(4) {
		case 0:
			f.untagged = true
		case 1:
			f.lacksKeyTags = true
		default:
			f.bytes = !f.bytes
		}
	}
	if d.chance(s.OddFlights) {
		f.processOnly = d.chance(70)
		f.noSharing = !f.processOnly
	}
	return f
}

func (f features) sharesFlights() bool { return !f.processOnly && !f.noSharing }

func (f features) String() string {
	type plain features
	return fmt.Sprintf("%+v", plain(f))
}
