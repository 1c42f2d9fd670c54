// Package wire is everything that crosses to Redis: the names of keys, the stored
// format, and a typed call and reply for each script. It does no I/O. No other
// package sees an offset, an argument's position or a reply's letter.
package wire

import (
	"math"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Call is one script's operation on one key or, with no script, a lookup.
type Call struct {
	Script *lua.Script
	Key    string
	Args   []string
	Weight int  // the bytes expected to cross the network, or 0 if that is little or unknown
	Small  bool // it is a lookup whose reply is known to be small
}

// Done reports whether a script replied that it did what it was asked to.
func Done(reply string) bool { return reply == "S" }

// Fenced reports whether a script replied that the caller's grant is gone.
func Fenced(reply string) bool { return reply == "F" }

func formatMillis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func parseMillis(digits string) (time.Duration, bool) { return parseTime(digits, time.Millisecond) }
func parseMicros(digits string) (time.Duration, bool) { return parseTime(digits, time.Microsecond) }

// parseTime reads a field of at most 18 digits. It reports false for a time that no Duration holds.
func parseTime(digits string, unit time.Duration) (time.Duration, bool) {
	var n time.Duration
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + time.Duration(digit-'0')
	}
	if n > math.MaxInt64/unit {
		return 0, false
	}
	return n * unit, true
}
