package subject

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/resicache"
)

// The scenarios that the features share. Each adds those that aim at its own rules.
var (
	workloads = []string{"eviction", "out-of-memory", "cluster-mixed-network"}
	// These read single rows only.
	rowScenarios = []string{"overtaken-load", "replayed-commands", "killed-writer"}
)

// A flaw is a mistake of the application. A feature with its flaw shows that the suite can fail it.
type flaw int

const (
	noFlaw          flaw = iota
	omitsLoaderTag       // the loader does not name the tag that its row is written through
	omitsPageTags        // a page lacks the tags of its rows
	hidesRollback        // a rollback is a plain error
	alwaysOnReplica      // the loader asks MustReadPrimary, and ignores the answer
	renamesCache         // the next release has a cache name of its own
)

func features() []chaos.Subject {
	return []chaos.Subject{tagsSubject(noFlaw), pagesSubject(noFlaw), replicaSubject(noFlaw), shapesSubject(noFlaw)}
}

func feature(name, claims string, options Options, build builder, scenarios ...[]string) chaos.Subject {
	options.NotFoundTTL = time.Minute
	subject := newSubject(name, claims, resicache.StoreOptions{}, options, build)
	subject.Scenarios = slices.Concat(append(scenarios, workloads)...)
	return subject
}

func tagsSubject(f flaw) chaos.Subject {
	return feature("resicache-tags",
		"P1 and P2 when every write goes through a tag, from the key or from the loader, with the local tier and EarlyLogical.",
		Options{LocalEntries: 10_000, Early: resicache.Early{Mode: resicache.EarlyLogical}},
		design{routes: []route{byKeyTag, byLoaderTag}, clearsByTag: true, counts: []string{hits, tagMisses}, flaw: f}.build,
		rowScenarios, []string{"late-joiner", "overtaken-refresh", "slow-origin", "cut-off-peer", "restarts", "cluster-lost-invalidation", "sentinel-planned-failover"})
}

func pagesSubject(f flaw) chaos.Subject {
	return feature("resicache-pages",
		"P1 and P2 with transactions and rollbacks over rows and over tagged pages that are built from cached rows, with the local tier.",
		Options{LocalEntries: 10_000}, buildPages(f),
		[]string{"rollback", "cluster-rollback", "batch-of-old-copies", "lost-marks", "slow-origin", "cluster-failover"})
}

func replicaSubject(f flaw) chaos.Subject {
	subject := feature("resicache-replica",
		"P1 and P2 when loaders read a lagging replica whenever MustReadPrimary allows it. Rows are written by key or through a tag.",
		Options{}, design{routes: []route{byKey, byKeyTag, byLoaderTag}, counts: []string{hits, replicaLoads, primaryLoads}, flaw: f}.build,
		rowScenarios, []string{"read-after-invalidate", "clear", "old-snapshot", "cluster-lost-invalidation", "partition"})
	subject.Replica = true
	return subject
}

func shapesSubject(f flaw) chaos.Subject {
	counts := []string{hits, shapeMisses}
	if f == renamesCache { // no release then meets the other's entries
		counts = []string{hits}
	}
	subject := feature("resicache-shapes",
		"P1 and P2 when every second instance has another value type, and tags.",
		Options{}, design{routes: []route{byKey}, counts: counts, flaw: f}.build,
		rowScenarios, []string{"slow-origin", "stopped-loader", "sentinel-lost-invalidation", "partition"})
	subject.TwoReleases = true
	return subject
}
