package sim

import (
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// scripts is EVAL and EVALSHA, with Redis's conversions for the types that the
// cache's scripts use.
type scripts struct {
	state     *lua.LState
	bySHA     map[string]*lua.LFunction
	witnesses []string // their SHAs
	dispatch  func(args []string) []byte
	decoder   decoder
}

func newScripts(dispatch func([]string) []byte) *scripts {
	s := &scripts{state: lua.NewState(), bySHA: map[string]*lua.LFunction{}, dispatch: dispatch}
	s.state.SetGlobal("redis", s.state.SetFuncs(s.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(l *lua.LState) int { return s.call(l, false) },
		"pcall": func(l *lua.LState) int { return s.call(l, true) },
	}))
	return s
}

// forgetWitnesses is all that another server's script cache changes: other scripts are just sent again.
func (s *scripts) forgetWitnesses() {
	for _, sha := range s.witnesses {
		delete(s.bySHA, sha)
	}
	s.witnesses = nil
}

func shaOf(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

func (s *scripts) eval(args []string) []byte {
	l, sha := s.state, args[1]
	if args[0] == "eval" {
		if sha = shaOf(args[1]); s.bySHA[sha] == nil {
			s.bySHA[sha] = must(l.LoadString(args[1]))
			if strings.HasPrefix(args[1], "-- witness") {
				s.witnesses = append(s.witnesses, sha)
			}
		}
	}
	if s.bySHA[sha] == nil {
		return noScript
	}
	keys := 3 + must(strconv.Atoi(args[2]))
	l.SetGlobal("KEYS", s.list(args[3:keys]))
	l.SetGlobal("ARGV", s.list(args[keys:]))
	defer l.SetTop(0)
	if err := l.CallByParam(lua.P{Fn: s.bySHA[sha], NRet: 1, Protect: true}); err != nil {
		return failure("ERR " + strings.Join(strings.Fields(err.Error()), " "))
	}
	return encode(l.Get(-1))
}

func (s *scripts) list(texts []string) *lua.LTable {
	table := s.state.CreateTable(len(texts), 0)
	for _, text := range texts {
		table.Append(lua.LString(text))
	}
	return table
}

func (s *scripts) call(l *lua.LState, protected bool) int {
	args := make([]string, l.GetTop())
	for i := range args {
		l.CheckType(i+1, lua.LTString) // some servers print a large number with an exponent
		args[i] = l.CheckString(i + 1)
	}
	frame := s.decoder.frame(s.dispatch(args))
	switch frame.Type {
	case '*':
		table := l.CreateTable(len(frame.Elems), 0)
		for _, element := range frame.Elems {
			table.Append(textOrFalse(element))
		}
		l.Push(table)
	case ':':
		l.Push(lua.LNumber(must(strconv.Atoi(string(frame.Elems[0])))))
	case '-':
		if !protected {
			l.RaiseError("%s", frame.Elems[0])
		}
		table := l.NewTable()
		table.RawSetString("err", lua.LString(frame.Elems[0]))
		l.Push(table)
	default:
		l.Push(textOrFalse(append(frame.Elems, nil)[0]))
	}
	return 1
}

func textOrFalse(element []byte) lua.LValue {
	if element == nil {
		return lua.LFalse
	}
	return lua.LString(element)
}

func encode(value lua.LValue) []byte {
	switch value := value.(type) {
	case lua.LString:
		return bulk(string(value))
	case lua.LNumber:
		return []byte(":" + strconv.Itoa(int(value)) + "\r\n")
	case *lua.LTable:
		raw := []byte("*" + strconv.Itoa(value.Len()) + "\r\n")
		for i := range value.Len() {
			raw = append(raw, encode(value.RawGetInt(i+1))...)
		}
		return raw
	}
	return []byte("$-1\r\n")
}
