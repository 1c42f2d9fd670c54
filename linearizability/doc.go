// Package linearizability records what the clients of a cache did, and checks that history
// against one of two promises:
//
//   - [Linearizable] (P2): the reads and writes of each key behave as one register, whose writes take
//     effect in the order of their commits. A write takes effect by its return, or by its commit if it never returned.
//   - [Fresh] (P1): once an Invalidate, Update or Clear has succeeded, a read that begins later
//     returns something that the origin held at or after that call began (for Update: its commit).
//     A call that failed or never returned promises nothing, but what it committed counts as any commit does.
//
// # The caller's duties
//
//   - Every key starts absent. Record the writes that seed the origin.
//   - Each write of a key carries a value that no other write of that key has. Deletions write [Absent].
//   - Call [Recorder.Begin] before an operation starts, and end it after it has finished.
//   - Stamp a commit under the origin's lock, or not at all: see [Pending.Committed].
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
// # Which part of a verdict is porcupine's
//
// Porcupine's search is exponential in the number of concurrent operations on a key, so it is not given
// the whole history. Ours are the model of a register, the turning of operations into reads and writes
// of it with their bounds, and a sweep through time that proposes an order.
//
//   - A pass is ours. The sweep finds an order, and we check it against the operations' times. Porcupine
//     only replays that one order on the model, and searches nothing.
//   - A violation is shared. The sweep finds no order, and we cut the history down to a few operations,
//     dropping only what cannot cause a conflict. Porcupine searches every order of those, and finds none.
//   - If porcupine contradicts the sweep, it searches the whole key, and its verdict stands. That can time
//     out. The one known cause is rare: deletions that overlap, of which some have no commit stamp.
//
// A test compares Check with plain porcupine, on small seeded histories and on models that share no code with it.
package linearizability
