package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/chaos/server"
)

// ErrNotFound is how a Loader, and then Cache.Get, say that a row does not exist.
var ErrNotFound = errors.New("chaos: no such row")

// A Loader reads one row of the suite's origin. Values are never empty.
type Loader func(ctx context.Context, key string) (string, error)

type replicaKey struct{}

// OnReplica makes a loader that is called with the returned context read the origin's replica,
// which is always Env.ReplicaLag behind.
func OnReplica(ctx context.Context) context.Context {
	return context.WithValue(ctx, replicaKey{}, true)
}

func onReplica(ctx context.Context) bool { return ctx.Value(replicaKey{}) != nil }

// Cache is one instance of the code under test. Its methods are called from many goroutines.
// It may also be an Updater, a Transactor, a BatchGetter, a Refresher, a Clearer, an Explainer, a Counter or a Sharer;
// the suite uses what it has.
type Cache interface {
	// Get returns the row, from the cache or through load.
	Get(ctx context.Context, key string, load Loader) (string, error)
	// Invalidate is called after the origin has committed a change of the row.
	Invalidate(ctx context.Context, key string) error
	// Close ends the instance. It leaves Env.Redis open.
	Close() error
}

// An Updater wraps the origin's write. Without one, a write is a commit followed by Invalidate.
type Updater interface {
	Update(ctx context.Context, key string, commit func(context.Context) error) error
}

// ErrRolledBack is how a Transactor's commit says that it has surely changed nothing.
var ErrRolledBack = errors.New("chaos: the transaction was rolled back")

// A Transactor wraps a commit that changes several rows at once.
type Transactor interface {
	Commit(ctx context.Context, keys []string, commit func(context.Context) error) error
}

// A BatchGetter reads many rows at once, and leaves out those that do not exist.
type BatchGetter interface {
	GetMany(ctx context.Context, keys []string, load func(context.Context, []string) (map[string]string, error)) (map[string]string, error)
}

// A Refresher reloads a row into the cache on request.
type Refresher interface {
	Refresh(ctx context.Context, key string, load Loader) error
}

// A Clearer invalidates every row.
type Clearer interface {
	Clear(ctx context.Context) error
}

// An Explainer can say why it is not caching. Where a subject may cache nothing, it must then do so.
type Explainer interface {
	// Trouble returns what keeps the instance from caching, or nil.
	Trouble() error
}

// A Counter counts the uses of the features that it is tested for. The suite demands that each count,
// summed over the instances, grows before the first fault, and again during a workload.
type Counter interface {
	// Counts returns the counts so far, by name.
	Counts() map[string]int
}

// A Sharer shares its limit on loads with other caches in the same process.
type Sharer interface {
	// OpenOther opens one such cache, for other rows. The suite only reads through it, and closes only the Sharer.
	OpenOther() (Cache, error)
}

// Env is what an instance is opened with.
type Env struct {
	// Redis is a client with go-redis's default options, behind this instance's fault proxy.
	Redis redis.UniversalClient
	// Options made that client. A client of your own must connect through Options.Dialer, which also does
	// any TLS handshake, and log in with Options.Username and Options.Password.
	Options *redis.UniversalOptions
	// TTL is how long the instance should cache a row. If it keeps a TTL of its own, a scenario that needs this one is not applicable.
	TTL time.Duration
	// Keys lists the rows that exist, for building a guard. It is nil for a Service.
	Keys func(context.Context) ([]string, error)
	// Plain asks for an instance without local tier or guard, like another service that shares the cache.
	Plain bool
	// TwoPrimaries says that for some seconds of this scenario, an old and a new primary both accept writes.
	TwoPrimaries bool
	// ReplicaLag is how far the origin's replica is behind; see OnReplica. It is 0 without Subject.Replica.
	ReplicaLag time.Duration
	// NextRelease is set for every second instance of a subject with TwoReleases.
	NextRelease bool
	// RedisAddr, for a Service on a standalone Redis, is the address of this instance's fault proxy.
	// It is for a client that cannot use Options.Dialer, such as one in another process.
	RedisAddr string
	// Dir, for a Service, is a directory that the scenario's instances share. It is removed afterwards.
	Dir string
}

// Subject is the cache code under test, and what it promises.
type Subject struct {
	// Name consists of letters, digits, '.', '_' and '-'.
	Name string
	// Claims says in a sentence or two what the code claims for itself. Reports show it.
	Claims string
	// Open makes one instance, which caches the suite's origin. It is also called in child processes.
	Open func(ctx context.Context, env Env) (Cache, error)
	// Start, in place of Open, makes one instance of code that has its own origin. The instances of a
	// scenario start one after another. Scenarios that need a hold on the origin are not applicable.
	Start func(ctx context.Context, env Env) (Service, error)
	// Prepare, if set beside Start, runs before each scenario, for example to make a database. dir is Env.Dir.
	// cleanup, if not nil, runs once the instances have ended.
	Prepare func(ctx context.Context, dir string) (cleanup func() error, err error)
	// Linearizable says that a Service's writes keep P2. Without it only P1 is asked of them.
	Linearizable bool
	// Waives lists the promises that it does not make. Breaking one is reported, but is no failure.
	Waives []Promise
	// Topologies lists those that it supports. The default is all.
	Topologies []server.Topology
	// Unsupported names the scenarios whose deployment it cannot work with at all, as behind a proxy that lacks a
	// command it needs. They are reported as not applicable.
	Unsupported []string
	// Scenarios, if set, names the only scenarios that it runs. The others are left out of the report.
	Scenarios []string
	// Replica says that instances load from a lagging replica when they may. The suite then leaves rows unwritten for that long.
	Replica bool
	// TwoReleases says that instances of two releases run side by side; see Env.NextRelease. The suite then
	// demands that a row is cached for both at once.
	TwoReleases bool
	// LocalTier says that instances keep copies in their own memory. The suite then demands to see reads
	// that do not reach Redis, and runs the scenarios about peers.
	LocalTier bool
	// Guard says that instances reject unknown keys without a load, as a Bloom filter does. The suite
	// then demands to see that.
	Guard bool
	// SharedKeys lists the Redis keys that a write of any row needs. While the Cluster shard of one is dead,
	// Update may be refused, and Invalidate may return an error but must still take effect in Redis.
	SharedKeys []string
	// Limits are the bounds that it is held to.
	Limits Limits
	// SettingNames, if set, renames the settings in messages, such as "Subject.Waives", for a subject made from a config file.
	SettingNames *strings.Replacer
}

// Limits are the numbers in a Subject's promise.
type Limits struct {
	// Lease is how long a dead loader may hold up a key. The default is 3 s.
	Lease time.Duration
	// PeerLease is how long a dead instance's local tier may hold up a writer. The default is 1 s.
	PeerLease time.Duration
	// ReadTime is how long any read may take while Redis misbehaves. The default is 5 s, or 2 s more than a longer Lease.
	ReadTime time.Duration
	// FailoverWindow is how long running instances may return revived entries after a failover or a
	// restart has lost writes. The default is not at all. Above 20 s, those scenarios are not applicable.
	FailoverWindow time.Duration
	// Loads is how many loads one instance may run at once. The default is 64.
	Loads int
	// Overloaded is the error with which a read may be refused when too many wait for the origin.
	Overloaded error
}

func (s Subject) runs(scenario string) bool {
	return len(s.Scenarios) == 0 || slices.Contains(s.Scenarios, scenario)
}

func (s Subject) isService() bool { return s.Start != nil }

var subjectName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]*$`)

func (s Subject) withDefaults() (Subject, error) {
	l := &s.Limits
	switch {
	case !subjectName.MatchString(s.Name):
		return s, fmt.Errorf("chaos: Subject.Name %q must consist of letters, digits, '.', '_' and '-'", s.Name)
	case s.Open == nil && s.Start == nil:
		return s, fmt.Errorf("chaos: subject %s has no Open or Start", s.Name)
	case s.isService() && (s.Open != nil || s.Guard || s.Replica):
		return s, fmt.Errorf("chaos: subject %s has Start, but Open, Guard and Replica are for the suite's origin", s.Name)
	case !s.isService() && (s.Prepare != nil || s.Linearizable):
		return s, fmt.Errorf("chaos: subject %s has Open, but Prepare and Linearizable go with Start", s.Name)
	case min(l.Lease, l.PeerLease, l.ReadTime, l.FailoverWindow) < 0 || l.Loads < 0:
		return s, fmt.Errorf("chaos: subject %s has a negative value in Limits", s.Name)
	}
	for _, p := range s.Waives {
		if !slices.Contains(Promises(), p) {
			return s, fmt.Errorf("chaos: subject %s waives the unknown promise %q", s.Name, p)
		}
	}
	for _, name := range slices.Concat(s.Unsupported, s.Scenarios) {
		if !slices.ContainsFunc(Scenarios(), func(known Scenario) bool { return known.Name == name }) {
			return s, fmt.Errorf("chaos: subject %s has the unknown scenario %q in Unsupported or Scenarios", s.Name, name)
		}
	}
	l.Lease = cmp.Or(l.Lease, 3*time.Second)
	l.PeerLease = cmp.Or(l.PeerLease, time.Second)
	l.ReadTime = cmp.Or(l.ReadTime, max(5*time.Second, l.Lease+slack))
	l.Loads = cmp.Or(l.Loads, 64)
	return s, nil
}
