// Package linearizability records what the clients of a cache did, and checks that history with
// porcupine against one of two promises:
//
//   - [Linearizable] (P2): the reads and writes of each key behave as one register.
//   - [Fresh] (P1): once an Invalidate, Update or Clear has succeeded, a read that begins later
//     returns something that the origin held at or after that call began (for Update: its commit).
//
// # The caller's duties
//
//   - Every key starts absent. Record the writes that seed the origin.
//   - Each write of a key carries a value that no other write of that key has. Deletions write [Absent].
//   - Call [Recorder.Begin] before an operation starts, and end it after it has finished.
//   - End an operation as [Failed] only if it certainly had no effect. When in doubt it is [Unknown].
//     Keep unknown deletions rare: each can excuse one run of absent reads, at any later time.
//
// # Other processes
//
// One Recorder stamps a whole history, so no clocks are compared. To record a child process, its
// parent calls Begin before it lets the child start the operation, and ends it on hearing the result.
// When the child is killed, the parent ends its operations as Unknown. A child that reported a start
// or a commit without waiting for the parent would be stamped too late, and a correct history could
// be rejected.
//
// # Soaks
//
// [Recorder.Take] hands over a round and forgets it, so memory stays flat. Each round is checked
// alone: give it new keys, or let the last round's writes settle and begin by writing and
// invalidating every key.
//
// # How a check stays fast
//
// Porcupine's search is exponential in the number of concurrent operations on a key. So a sweep in
// O(n log n) first proposes an order, and porcupine checks the history with each operation narrowed
// to its place in that order. If the sweep finds none, the history is shrunk to the few operations
// that conflict, and porcupine searches those in full. Either way the verdict is porcupine's.
package linearizability
