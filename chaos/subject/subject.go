// Package subject puts ResiCache under the chaos suite, in the configurations that it ships tested in.
package subject

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/resicache"
)

// Options are those of a cache of the suite's rows.
type Options = resicache.Options[string, string]

// All returns the configurations. All keep every promise, but for "unfenced", which shows what the
// failover fence is for. Those of tags, pages, replicas and shapes run some of the scenarios.
func All() []chaos.Subject {
	local := Options{LocalEntries: 10_000, NotFoundTTL: time.Minute, Early: resicache.Early{Mode: resicache.EarlySync}}
	guarded := Options{Bloom: &resicache.Bloom[string]{ExpectedKeys: 100_000}, NotFoundTTL: time.Minute, Early: resicache.Early{Mode: resicache.EarlyLogical}}
	everything := guarded
	everything.LocalEntries, everything.Early.Mode = 1000, resicache.EarlyAsync
	unfenced := New("unfenced", "ResiCache with NoFailoverFence: it keeps P1, P4 and P6 only while Redis keeps what it acknowledged.",
		resicache.StoreOptions{NoFailoverFence: true}, Options{})
	unfenced.Waives = []chaos.Promise{chaos.Fresh, chaos.HarmlessTasks, chaos.NoFalseAbsence}
	return slices.Concat([]chaos.Subject{
		New("resicache", "P1 to P7, with the default options.", resicache.StoreOptions{}, Options{}),
		New("resicache-guarded", "P1 to P7, with the Bloom guard, not-found caching and EarlyLogical.", resicache.StoreOptions{}, guarded),
		New("resicache-local", "P1 to P7, with the local tier, not-found caching and EarlySync.", resicache.StoreOptions{}, local),
		New("everything", "P1 to P7: ResiCache with the local tier, the Bloom guard, not-found caching and EarlyAsync.", resicache.StoreOptions{}, everything),
		unfenced,
	}, features())
}

// New returns ResiCache with your options as a subject, held to the limits that they imply. The suite
// supplies Name, TTL and Bloom.Keys. An unset MarkTTL becomes 2 s, because scenarios wait it out.
// So does an unset SwitchTime, except in the scenarios with two primaries.
func New(name, claims string, store resicache.StoreOptions, options Options) chaos.Subject {
	return newSubject(name, claims, store, options, func(env chaos.Env, store *resicache.Store, options Options) (chaos.Cache, error) {
		rows, err := resicache.New(store, options)
		return cache{rows, store}, err
	})
}

// A builder makes an instance's caches.
type builder func(env chaos.Env, store *resicache.Store, options Options) (chaos.Cache, error)

func newSubject(name, claims string, store resicache.StoreOptions, options Options, build builder) chaos.Subject {
	const defaultLease, tierLease = 2 * time.Second, time.Second
	store.MarkTTL = cmp.Or(store.MarkTTL, defaultLease)
	lease := cmp.Or(store.LeaseTTL, defaultLease)
	return chaos.Subject{
		Name: name, Claims: claims, LocalTier: options.LocalEntries > 0, Guard: options.Bloom != nil,
		SharedKeys: []string{"rc:{chaos}:bloom", "rc:{#}:roster"},
		Limits: chaos.Limits{
			Lease: lease, PeerLease: tierLease, ReadTime: lease + 3*time.Second,
			Loads: store.MaxLoads, Overloaded: resicache.ErrOverloaded,
		},
		Open: func(_ context.Context, env chaos.Env) (chaos.Cache, error) { return open(env, store, options, build) },
	}
}

func open(env chaos.Env, storeOptions resicache.StoreOptions, options Options, build builder) (chaos.Cache, error) {
	options.Name, options.TTL = "chaos", env.TTL
	options.NotFoundTTL = min(options.NotFoundTTL, env.TTL)
	storeOptions.ReplicaLag = cmp.Or(env.ReplicaLag, storeOptions.ReplicaLag)
	if !env.TwoPrimaries {
		storeOptions.SwitchTime = cmp.Or(storeOptions.SwitchTime, 2*time.Second)
	}
	if env.Plain {
		options.Bloom, options.LocalEntries, options.LocalBytes = nil, 0, 0
	}
	if options.Bloom != nil {
		options.Bloom = new(*options.Bloom)
		options.Bloom.Keys = scan(env)
	}
	store, err := resicache.NewStore(env.Redis, storeOptions)
	if err != nil {
		return nil, err
	}
	built, err := build(env, store, options)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return built, nil
}

func scan(env chaos.Env) func(context.Context) iter.Seq2[string, error] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			keys, err := env.Keys(ctx)
			if err != nil {
				yield("", err)
			}
			for _, key := range keys {
				if !yield(key, nil) {
					return
				}
			}
		}
	}
}

// cache takes Update, GetMany and Clear from ResiCache as they are.
type cache struct {
	*resicache.Cache[string, string]
	store *resicache.Store
}

var _ interface {
	chaos.Cache
	chaos.Updater
	chaos.BatchGetter
	chaos.Refresher
	chaos.Clearer
	chaos.Explainer
	chaos.Sharer
} = cache{}

func (c cache) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	value, err := c.Cache.Get(ctx, key, loader(load))
	return value, forSuite(err)
}

func (c cache) Refresh(ctx context.Context, key string, load chaos.Loader) error {
	_, err := c.Cache.Refresh(ctx, key, loader(load))
	return err
}

func (c cache) Invalidate(ctx context.Context, key string) error { return c.Cache.Invalidate(ctx, key) }

// Trouble leaves out Health.Redis, which a passing timeout would set.
func (c cache) Trouble() error {
	health := c.store.Health()
	return errors.Join(health.Permissions, health.Routing, health.FailoverFence)
}

func (c cache) OpenOther() (chaos.Cache, error) {
	rows, err := resicache.New(c.store, Options{Name: "other"})
	return cache{rows, c.store}, err
}

func (c cache) Close() error { return c.store.Close() }

func loader(load chaos.Loader) chaos.Loader {
	return func(ctx context.Context, key string) (string, error) {
		value, err := load(ctx, key)
		if errors.Is(err, chaos.ErrNotFound) {
			err = resicache.ErrNotFound
		}
		return value, err
	}
}

func forSuite(err error) error {
	if errors.Is(err, resicache.ErrNotFound) {
		return chaos.ErrNotFound
	}
	return err
}
