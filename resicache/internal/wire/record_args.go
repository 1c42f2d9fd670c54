package wire

import (
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// SharedArgs tell a script about its primary. lib/call.lua takes them ahead of the calls' own arguments.
type SharedArgs struct {
	Identity   string
	Fenced     bool          // entries of another identity are misses
	Channels   string        // the prefix of the store's channels
	YoungUntil time.Duration // as in the Record
}

func (s SharedArgs) appendTo(args []any) []any {
	return append(args, s.Identity, s.Fenced, s.Channels, s.YoungUntil.Milliseconds())
}

// ScriptCommand returns the one Redis command that makes the calls at these indexes, which
// all have the same script. It names the script by its digest, unless withSource is set.
func ScriptCommand(calls []Call, indexes []int, shared SharedArgs, withSource bool) []any {
	const mostOtherArgs = 9 // three for the command, two scratch keys and the shared four
	first := calls[indexes[0]]
	script := first.Script
	keys := len(indexes)
	if script.Is(lua.Scratch) {
		keys += 2
	}

	args := make([]any, 0, mostOtherArgs+len(indexes)*(1+len(first.Args)))
	if withSource {
		args = append(args, "eval", script.Source, keys)
	} else {
		args = append(args, "evalsha", script.SHA, keys)
	}
	for _, i := range indexes {
		args = append(args, calls[i].Key)
	}
	if script.Is(lua.Scratch) {
		args = append(args, first.Key+":a", first.Key+":b")
	}
	args = shared.appendTo(args)
	for _, i := range indexes {
		for n := range calls[i].Args {
			// A pointer costs no allocation, and keeps the value out of what a tracing hook prints.
			args = append(args, &calls[i].Args[n])
		}
	}
	return args
}
