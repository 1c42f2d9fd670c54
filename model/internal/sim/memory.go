package sim

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// Memory is miniredis on the bubble's clock. Scripts run in one long-lived Lua
// state over miniredis's commands: its own EVAL builds a state for each call,
// which would be most of the cost of a run.
type Memory struct {
	mini    *miniredis.Miniredis
	peer    *server.Peer
	out     bytes.Buffer
	scripts *Scripts
	publish func(channel, message string) int
	now     time.Time

	// DeniesInfo makes INFO fail, as a stock ACL does.
	DeniesInfo bool
	promotions int
}

// NewMemory is called outside any bubble.
func NewMemory() *Memory {
	m := &Memory{mini: miniredis.NewMiniRedis()}
	_ = must(m.mini.Dial()).Close() // starts it with no listener
	m.peer = server.NewPeer(bufio.NewWriter(&m.out))
	m.scripts = NewScripts(m.dispatch)
	return m
}

// Close stops miniredis.
func (m *Memory) Close() { m.mini.Close() }

// Do implements Redis. FLUSHALL also starts the clock anew, as each bubble does.
func (m *Memory) Do(publish func(channel, message string) int, args ...string) []byte {
	if m.publish = publish; args[0] == "flushall" {
		m.now, m.promotions = time.Now(), 0
		m.scripts.ForgetWitnesses()
	}
	m.tick()
	if args[0] == "eval" || args[0] == "evalsha" {
		return m.scripts.Eval(args)
	}
	return slices.Clone(m.dispatch(args))
}

// tick gives each command a microsecond of its own, as a real server does.
func (m *Memory) tick() {
	passed := max(time.Since(m.now), time.Microsecond)
	m.now = m.now.Add(passed)
	m.mini.SetTime(m.now)
	m.mini.FastForward(passed)
}

func (m *Memory) dispatch(args []string) []byte {
	if args[0] == "PUBLISH" {
		return []byte(":" + strconv.Itoa(m.publish(args[1], args[2])) + "\r\n")
	}
	if strings.EqualFold(args[0], "info") {
		return m.info()
	}
	m.out.Reset()
	m.mini.Server().Dispatch(m.peer, args)
	m.peer.Flush()
	return m.out.Bytes()
}

// Identity is what INFO gives as the start of the replication id.
func (m *Memory) Identity() string { return fmt.Sprintf("%08x", 0xa0000000+m.promotions) }

// Promote makes this another server, which was a replica until now.
func (m *Memory) Promote() {
	m.promotions++
	m.scripts.ForgetWitnesses()
}

func (m *Memory) info() []byte {
	status := NewStatus(m.Identity())
	status.Promoted = m.promotions > 0
	status.DeniesInfo = m.DeniesInfo
	return status.Info()
}

// Snapshot copies the data, as a replica would. restore rolls back to the copy,
// less what has expired since.
func (m *Memory) Snapshot() (restore func()) {
	type saved struct {
		command []string
		expires time.Time
	}
	m.tick()
	var all []saved
	for _, key := range m.mini.Keys() {
		command := []string{"hset", key}
		if m.mini.Type(key) == "hash" {
			for _, field := range must(m.mini.HKeys(key)) {
				command = append(command, field, m.mini.HGet(key, field))
			}
		} else {
			command = []string{"set", key, must(m.mini.Get(key))}
		}
		all = append(all, saved{command, m.now.Add(m.mini.TTL(key))})
	}
	return func() {
		m.tick()
		m.mini.FlushAll()
		for _, s := range all {
			if left := s.expires.Sub(m.now); left > 0 {
				m.dispatch(s.command)
				m.mini.SetTTL(s.command[1], left)
			}
		}
	}
}
