package sim

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func init() { lua.CompatVarArg = false } // or each script would be given a table that it never reads

// Scripts is EVAL and EVALSHA, with Redis's conversions for the types that the
// cache's scripts use.
type Scripts struct {
	state     *lua.LState
	bySHA     map[string]*lua.LFunction
	witnesses []string // their SHAs
	dispatch  func(args []string) []byte
	decoder   decoder
	refusal   string // the error of the command that has ended the script
}

// NewScripts takes what runs a command of a script, and returns its reply as RESP.
func NewScripts(dispatch func([]string) []byte) *Scripts {
	s := &Scripts{state: lua.NewState(), bySHA: map[string]*lua.LFunction{}, dispatch: dispatch}
	s.state.SetGlobal("redis", s.state.SetFuncs(s.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(l *lua.LState) int { return s.call(l, false) },
		"pcall": func(l *lua.LState) int { return s.call(l, true) },
	}))
	speedUpStrings(s.state)
	return s
}

// ForgetWitnesses is all that another server's script cache changes: other scripts are just sent again.
func (s *Scripts) ForgetWitnesses() {
	for _, sha := range s.witnesses {
		delete(s.bySHA, sha)
	}
	s.witnesses = nil
}

// SHAOf returns the digest by which EVALSHA names a script.
func SHAOf(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

// Eval runs an EVAL or an EVALSHA.
func (s *Scripts) Eval(args []string) []byte {
	l, sha := s.state, args[1]
	if args[0] == "eval" {
		if sha = SHAOf(args[1]); s.bySHA[sha] == nil {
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
	s.refusal = ""
	if err := l.CallByParam(lua.P{Fn: s.bySHA[sha], NRet: 1, Protect: true}); err != nil {
		return Failure(cmp.Or(s.refusal, "ERR "+strings.Join(strings.Fields(err.Error()), " ")))
	}
	return encode(l.Get(-1))
}

func (s *Scripts) list(texts []string) *lua.LTable {
	table := s.state.CreateTable(len(texts), 0)
	for _, text := range texts {
		table.Append(lua.LString(text))
	}
	return table
}

func (s *Scripts) call(l *lua.LState, protected bool) int {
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
			s.refusal = string(frame.Elems[0])
			l.RaiseError("%s", s.refusal)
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
		return Bulk(string(value))
	case lua.LNumber:
		return []byte(":" + strconv.Itoa(int(value)) + "\r\n")
	case *lua.LTable:
		if text, failed := value.RawGetString("err").(lua.LString); failed {
			return Failure(string(text))
		}
		raw := []byte("*" + strconv.Itoa(value.Len()) + "\r\n")
		for i := range value.Len() {
			raw = append(raw, encode(value.RawGetInt(i+1))...)
		}
		return raw
	}
	return []byte("$-1\r\n")
}
