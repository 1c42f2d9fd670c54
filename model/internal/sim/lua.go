package sim

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// speedUpStrings replaces the functions of Lua's string library in which the scripts spend most time.
func speedUpStrings(l *lua.LState) {
	library := l.GetGlobal("string").(*lua.LTable)
	for name, wrap := range map[string]func(lua.LGFunction) lua.LGFunction{"find": memoized, "match": memoized, "format": integersFirst} {
		library.RawSetString(name, l.NewFunction(wrap(library.RawGetString(name).(*lua.LFunction).GFunction)))
	}
}

// memoized is for a search of a text for a pattern. Each probe searches the same reply to INFO.
func memoized(search lua.LGFunction) lua.LGFunction {
	const mostKept = 1024
	known := map[[2]lua.LValue][]lua.LValue{}
	return func(l *lua.LState) int {
		if l.GetTop() != 2 {
			return search(l)
		}
		args := [2]lua.LValue{l.Get(1), l.Get(2)}
		if results, found := known[args]; found {
			for _, result := range results {
				l.Push(result)
			}
			return len(results)
		}
		results := make([]lua.LValue, search(l))
		for i := range results {
			results[i] = l.Get(i - len(results))
		}
		if len(known) == mostKept {
			clear(known)
		}
		known[args] = results
		return len(results)
	}
}

// integersFirst formats numbers itself if every verb ends in d.
func integersFirst(format lua.LGFunction) lua.LGFunction {
	return func(l *lua.LState) int {
		layout := l.CheckString(1)
		if strings.Trim(layout, "%0123456789d") != "" {
			return format(l)
		}
		numbers := make([]any, l.GetTop()-1)
		for i := range numbers {
			numbers[i] = int64(l.CheckNumber(i + 2))
		}
		l.Push(lua.LString(fmt.Sprintf(layout, numbers...)))
		return 1
	}
}
