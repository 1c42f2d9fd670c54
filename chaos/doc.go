// Package chaos puts cache code under faults, and checks what it returned against ResiCache's promise.
//
// Describe your cache as a [Subject] and call [Test] from a Go test. Each scenario starts servers of its
// own, opens several instances of the cache, each behind its own fault proxy, and breaks the network,
// the servers or the application's processes. It then heals, demands recovery, and checks the recorded
// history. A scenario in which no fault fired fails.
//
// The suite needs a Unix system. It talks only to loopback, and only to servers that it started.
package chaos
