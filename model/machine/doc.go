// Package machine holds rapid state machines that drive real caches on several
// instances, and check every answer and every stored entry against package model.
//
// A failure prints its shrunk trace, and the -rapid.seed that replays it.
package machine
