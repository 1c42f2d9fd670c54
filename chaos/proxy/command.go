package proxy

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"iter"
	"strconv"
	"strings"
	"sync"
)

// A Command is what a rule is matched against: a request, or a push from the server.
// It and its Args are valid only during the call that receives it, and must not be changed.
type Command struct {
	Name     string   // in upper case; for a push its kind, such as MESSAGE or INVALIDATE
	Args     [][]byte // without the name
	Upstream string
	// Push marks a pub/sub message or a RESP3 push. Confirmations of SUBSCRIBE count as replies.
	Push bool
	// Subscribed says that the connection has a confirmed subscription.
	Subscribed bool
	// InTransaction marks the commands from a MULTI to its EXEC or DISCARD, both included.
	InTransaction bool

	scripts *scriptNames
}

// Keys yields the keys or channels that c names. It knows scripts and the common commands that take
// several keys or none; of any other command it yields the first argument.
func (c *Command) Keys() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		from, to, step := c.keyRange()
		for i := from; i < min(to, len(c.Args)); i += step {
			if !yield(c.Args[i]) {
				return
			}
		}
	}
}

func (c *Command) keyRange() (from, to, step int) {
	switch c.Name {
	case "EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO", "FCALL", "FCALL_RO":
		if len(c.Args) < 2 {
			return 0, 0, 1
		}
		n, _ := strconv.Atoi(string(c.Args[1])) // the server refuses a bad count; it names no keys
		return 2, 2 + min(n, len(c.Args)), 1
	case "MGET", "DEL", "UNLINK", "EXISTS", "TOUCH", "WATCH",
		"SUBSCRIBE", "SSUBSCRIBE", "PSUBSCRIBE", "UNSUBSCRIBE", "SUNSUBSCRIBE", "PUNSUBSCRIBE":
		return 0, len(c.Args), 1
	case "MSET", "MSETNX":
		return 0, len(c.Args), 2
	case "PMESSAGE":
		return 1, 2, 1
	case "HELLO", "AUTH", "SELECT", "CLIENT", "PING", "ECHO", "INFO", "SCAN", "KEYS", "SCRIPT", "FUNCTION",
		"CLUSTER", "SENTINEL", "CONFIG", "COMMAND", "ACL", "PUBSUB", "FLUSHALL", "FLUSHDB", "WAIT":
		return 0, 0, 1
	}
	return 0, 1, 1
}

// ScriptSHA returns the SHA-1, in lower-case hex, of the script that c runs, or "".
func (c *Command) ScriptSHA() string {
	switch {
	case c.bySHA():
		return strings.ToLower(string(c.Args[0]))
	case c.bySource():
		return shaOf(c.Args[0])
	}
	return ""
}

// ScriptName returns the name of the script that c runs, or "". A script whose first line is
// "-- fill" is named "fill". EVALSHA has a name only once the source has passed through this
// proxy, in EVAL or SCRIPT LOAD: on a server that is not fresh, send SCRIPT FLUSH first.
func (c *Command) ScriptName() string {
	switch {
	case c.bySHA():
		return c.scripts.lookup(c.ScriptSHA())
	case c.bySource():
		return nameOf(c.Args[0])
	}
	return ""
}

func (c *Command) bySHA() bool {
	return len(c.Args) > 0 && (c.Name == "EVALSHA" || c.Name == "EVALSHA_RO")
}

func (c *Command) bySource() bool {
	return len(c.Args) > 0 && (c.Name == "EVAL" || c.Name == "EVAL_RO")
}

func (c *Command) opensSession() bool {
	return c.Name == "HELLO" || c.Name == "AUTH" || c.Name == "SELECT"
}

const (
	maxScripts    = 4096 // later ones stay unnamed
	maxScriptName = 128
)

// scriptNames maps the SHA-1 of each script seen to its name.
type scriptNames struct {
	mu    sync.RWMutex
	names map[string]string
}

// source returns the script that c runs or loads, or nil.
func (c *Command) source() []byte {
	switch {
	case c.bySource():
		return c.Args[0]
	case c.Name == "SCRIPT" && len(c.Args) == 2 && bytes.EqualFold(c.Args[0], []byte("LOAD")):
		return c.Args[1]
	}
	return nil
}

func (s *scriptNames) learn(c *Command) {
	source := c.source()
	if source == nil {
		return
	}
	name, sha := nameOf(source), shaOf(source)
	s.mu.Lock()
	defer s.mu.Unlock()
	if name != "" && len(s.names) < maxScripts {
		if s.names == nil {
			s.names = map[string]string{}
		}
		s.names[sha] = name
	}
}

func (s *scriptNames) lookup(sha string) string {
	if s == nil { // a Command made by hand, to test a predicate
		return ""
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.names[sha]
}

func shaOf(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

func nameOf(source []byte) string {
	line, _, _ := bytes.Cut(source, []byte("\n"))
	name, ok := bytes.CutPrefix(line, []byte("--"))
	if !ok || len(name) > maxScriptName {
		return ""
	}
	return string(bytes.TrimSpace(name))
}
