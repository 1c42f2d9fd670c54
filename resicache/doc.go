// Package resicache is a Redis cache-aside library that does not serve stale
// data and does not stampede the origin.
//
// Make one [Store] per Redis client and a [Cache] per kind of value. Read with
// [Cache.Get], and write to the origin inside [Store.Commit] or [Cache.Update].
// What the promise says of Update holds for Commit, and for tags as for keys.
//
// # The promise
//
//   - P1 Fresh. Once Invalidate, Update or Clear has returned nil, a read that
//     begins later, on any instance and any tier, returns something that the
//     origin held at or after that call began (for Update: its commit).
//   - P2 Linearizable. If every origin write goes through Update, the reads and
//     writes of a key are linearizable, even if a writer crashes after its
//     commit. If Redis loses the write mark before the commit, P1 remains.
//   - P3 One load. Concurrent misses of a key, across all instances, run one load
//     per lease. Loads without a lease coalesce within each process.
//   - P4 Stale tasks are harmless. A delayed load, refresh or duplicated command
//     may cost a miss. It never installs or revives stale data.
//   - P5 Available. A Redis failure never fails a read, and holds it for a bounded
//     time. The origin sees a bounded number of loads at once.
//   - P6 No false absence. The Bloom guard never reports a key as absent once its
//     write was announced.
//   - P7 Clean. Close ends our goroutines and subscription and releases our leases.
//
// # What it assumes
//
//   - The loader reads committed, current data: not an old snapshot in an open
//     transaction, and a replica only if [MustReadPrimary] allows it and the
//     replica is within [StoreOptions.ReplicaLag].
//   - write has committed when it returns, and Invalidate is called after the
//     commit. Invalidating inside an open transaction breaks P1.
//   - A commit whose outcome is unknown lands within [StoreOptions.MarkTTL] of
//     the write's failure, or of its process's death.
//   - Clock rates are roughly right, and Redis's clock does not jump. Instances'
//     wall clocks need not agree.
//   - One primary answers at a time. While two do, for at most
//     [StoreOptions.SwitchTime], reads can be stale; docs/operations.md has the bound.
//   - Redis keeps a write's mark, and of two renewals in a row one arrives in time.
//     If not, P1 still holds for a write that returns nil, but a commit whose
//     outcome is unknown can leave the old value until its TTL.
//   - Redis does not lose its list of local tiers just while a store's subscription
//     is broken and the store has not noticed. If it does, that store can serve an
//     old copy for up to 1 s. A restart or a failover is safe.
//   - [Bloom.Keys] yields every key that existed when its scan began.
//   - While Clear scans a Cluster, no slot moves twice and no migration is forgotten.
//   - For a Redis user without INFO: no server is demoted and promoted again unseen,
//     and replicas get no scripts; docs/operations.md has the details.
//
// Commit-then-Invalidate gives P1 only: between the two, one reader can load the
// new value and a later one hit the old. [Cache.Set] stores what it is handed,
// and so stands outside P1 and P2.
package resicache
