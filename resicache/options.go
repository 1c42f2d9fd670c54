package resicache

import (
	"context"
	"iter"
	"time"

	"github.com/resicache/resicache-go/resicache/codec"
	"github.com/resicache/resicache-go/resicache/internal/keys"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// Limits that no option changes.
const (
	// MaxKeyBytes limits a key, as encoded. One of over 1,024 bytes is stored under its SHA-256.
	MaxKeyBytes = keys.MaxBytes
	// MaxBatchKeys limits the keys of one GetMany or Invalidate.
	MaxBatchKeys = 1 << 20
	// MaxUpdateKeys limits the keys of one UpdateMany, and the keys and tags of one [Changes], whose marks must be renewed in time.
	MaxUpdateKeys = 10_000
	// MaxTags limits the tags of one value, from its key and its loader together.
	MaxTags = tags.Max
	// MaxTagBytes limits a tag.
	MaxTagBytes = wire.MaxTagBytes
	// MaxTTL limits every TTL.
	MaxTTL = 365 * 24 * time.Hour
)

// StoreOptions configures a [Store]. The zero value is ready for production.
type StoreOptions struct {
	// Namespace starts every Redis key and channel. Default "rc". It follows the rules of [Options.Name].
	Namespace string
	// Timeout bounds each call to Redis, whatever the client's options. Time in which
	// the process waits for a CPU does not count, up to 10 s. Default 500 ms.
	Timeout time.Duration
	// LeaseTTL is what a crashed leader costs. A running load renews its lease. Default 2 s.
	LeaseTTL time.Duration
	// MarkTTL is how long after a write has failed, or its process has died, its commit may
	// still land. The key stays uncached for that long, and after a death for up to two
	// thirds longer. Give every instance the same. Default 5 s.
	MarkTTL time.Duration
	// ReplicaLag, if set, is the most that a replica of the origin may be behind. Loaders can
	// then ask [MustReadPrimary]. Give every instance the same, above all those that write.
	ReplicaLag time.Duration
	// MaxLoads limits the loaders that run at once. The store's caches share it fairly. A load
	// that would not get its turn in time fails early with [ErrOverloaded]. Default 64.
	MaxLoads int
	// MaxQueuedLoads limits the loads that wait their turn; more fail with [ErrOverloaded]. Default 16,384.
	MaxQueuedLoads int
	// Workers limits the early-expiration tasks that run at once. Default 8.
	Workers int
	// MaxQueuedTasks limits those that wait; more are dropped and counted. Default 1,024.
	MaxQueuedTasks int
	// MaxBacklog limits the failed invalidations that are remembered per cache.
	// Past it the whole cache is bypassed, and then cleared. Default 10,000.
	MaxBacklog int
	// SwitchTime is how long after a failover some clients may still write to the old
	// primary. For that long, what is cached on the new one lives for a second. Default 20 s.
	SwitchTime time.Duration
	// NoFailoverFence trusts entries whichever primary they were written under, and caches
	// where a failover cannot be noticed. The cache stays warm after a failover, and
	// may serve invalidated values until their TTL.
	NoFailoverFence bool
	// NoLocalTiers declares that no store of the namespace, on any instance, has a local
	// tier. Writes then do not need the roster's primary. [New] refuses [Options.LocalEntries].
	NoLocalTiers bool
	// NoBloomGuards declares the same of Bloom guards. Writes then do not need the
	// primary of their cache's filter. [New] refuses [Options.Bloom].
	NoBloomGuards bool
	// Observers watch every cache of the store.
	Observers []Observer
}

// Options configures a [Cache]. Only Name is required.
type Options[K comparable, V any] struct {
	// Name sets the cache's keys apart: 1 to 64 letters, digits, '_', '-' or '.'.
	Name string
	// TTL is how long a value lives, unless its loader calls [SetTTL]. Default 10 minutes.
	TTL time.Duration
	// Jitter is the largest share of a TTL that is cut off at random, so that
	// entries made together do not expire together. Default 0.1.
	Jitter float64
	// NotFoundTTL, if set, is how long [ErrNotFound] is remembered.
	NotFoundTTL time.Duration
	// LoadTimeout bounds a load, its time in the queue included. Default 30 s.
	LoadTimeout time.Duration
	// MaxWait bounds the wait for another instance's load. After it the caller
	// loads for itself, and stores nothing. Default 15 s.
	MaxWait time.Duration
	// ProcessOnly limits single-flight to this process: nobody waits for another instance.
	ProcessOnly bool

	// Codec encodes values. Default [codec.CBOR].
	Codec codec.Codec[V]
	// MaxValueBytes limits an encoded value. A larger one is returned but not cached. Default 8 MiB.
	MaxValueBytes int
	// Key encodes keys: two keys are the same if it gives them the same text,
	// which must depend on nothing but the key. It is needed unless K is a string,
	// an integer, an encoding.TextMarshaler, or a struct or array of plain fields.
	// It is also needed if equal values of K have several texts, as with time.Time.
	Key func(K) string

	// Tags, if set, gives the tags that follow from a key: a write of any of them
	// invalidates its value. It must depend on nothing but the key, and may
	// return nil. The cache keeps the slice, and does not change it. It is also needed for loaders to add more with [Tag].
	Tags func(K) []string

	// Bloom, if set, rejects keys that the origin does not have.
	Bloom *Bloom[K]
	// Early renews or retires hot values before they expire.
	Early Early

	// LocalEntries, if set, keeps up to this many copies in the process. The promise holds for them too.
	LocalEntries int
	// LocalBytes, if set, also bounds the copies by their encoded size.
	LocalBytes int64
	// Clone, if set, makes each caller's deep copy of a local value. It spares
	// types with a custom codec a decode on every local hit.
	Clone func(V) V

	// Handlers join the chain, by their order.
	Handlers []Handler[K, V]
	// Disable switches protections off, configured or not. TTL, the store and the fence stay on.
	Disable Protection
}

// Protection is a set of protections, for [Options.Disable].
type Protection uint8

// The protections.
const (
	BloomGuard Protection = 1 << iota
	SingleFlight
	EarlyExpiration
	Jitter
	NotFoundCaching
	AllProtections = BloomGuard | SingleFlight | EarlyExpiration | Jitter | NotFoundCaching
)

// Bloom configures the Bloom guard. Every write to the origin must then be
// announced by Update or Invalidate, or a new row stays rejected.
type Bloom[K comparable] struct {
	// Keys lists every key of the origin, as of the call or later. Required.
	Keys func(context.Context) iter.Seq2[K, error]
	// ExpectedKeys sizes the filter. Required.
	ExpectedKeys int
	// FalsePositiveRate is the share of absent keys that pass at that size. Default 0.01.
	FalsePositiveRate float64
	// TTL is how long a filter lives before it is built anew, without the deleted keys. Default 24 hours.
	TTL time.Duration
}

// Early configures early expiration.
type Early struct {
	// Mode says what a hit does to a value that is due. Default: nothing.
	Mode EarlyMode
	// Threshold is the last share of its TTL in which a value is due. Default 0.3.
	Threshold float64
	// Grace is the TTL that [EarlyAsync] leaves. Default 5 s.
	Grace time.Duration
	// StaleFor is how long past its TTL [EarlyLogical] may serve a value. Default: Options.TTL.
	StaleFor time.Duration
	// Backoff is how long all instances hold off after a reload fails. Default 1 s.
	Backoff time.Duration
}

// EarlyMode is a way to expire early.
type EarlyMode uint8

const (
	// EarlyOff lets values run out.
	EarlyOff EarlyMode = iota
	// EarlySync has one caller, across all instances, reload while the others keep the current value.
	EarlySync
	// EarlyAsync shortens the TTL to the grace period in the background, and never calls the loader.
	EarlyAsync
	// EarlyLogical reloads in the background, and meanwhile serves the value even
	// past its TTL. The loader then runs after the call that gave it has returned.
	EarlyLogical
)
