package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Role is what a Server is to its replica or its primary.
type Role int

// The roles.
const (
	Primary  Role = iota
	Refusing      // a primary that has lost its replica, under min-replicas-to-write
	Replica
)

var writes = []string{"set", "setrange", "setbit", "bitop", "del", "pexpire", "hset", "hdel", "hincrby"}

// Server is one of several Memories, with an identity and a role that the test sets.
type Server struct {
	Identity   string // eight characters
	Role       Role
	Promoted   bool
	DeniesInfo bool

	memory  *Memory
	started time.Time
}

// NewServer empties the memory and takes it over for good.
func NewServer(memory *Memory, identity string) *Server {
	s := &Server{Identity: identity, memory: memory, started: time.Now().Add(-time.Hour)}
	memory.scripts.dispatch = s.dispatch
	memory.Do(nil, "flushall")
	return s
}

// Do implements Redis.
func (s *Server) Do(publish func(channel, message string) int, args ...string) []byte {
	if reply := s.ownReply(args); reply != nil {
		return reply
	}
	return s.memory.Do(publish, args...)
}

func (s *Server) dispatch(args []string) []byte {
	if reply := s.ownReply(args); reply != nil {
		return reply
	}
	return s.memory.dispatch(args)
}

// ownReply is nil for a command that the memory answers.
func (s *Server) ownReply(args []string) []byte {
	switch name := strings.ToLower(args[0]); {
	case name == "hello":
		return Failure("ERR unknown command")
	case name == "info":
		return s.info()
	case s.Role == Replica && slices.Contains(writes, name):
		return Failure("READONLY You can't write against a read only replica.")
	case s.Role == Refusing && slices.Contains(writes, name):
		return Failure("NOREPLICAS Not enough good replicas to write.")
	}
	return nil
}

func (s *Server) info() []byte {
	if s.DeniesInfo {
		return Failure("NOPERM this user has no permissions to run the 'info' command")
	}
	role, offset := "master", -1
	if s.Role == Replica {
		role = "slave"
	}
	if s.Promoted {
		offset = 1
	}
	return Bulk(fmt.Sprintf("uptime_in_seconds:%d\r\nrole:%s\r\nmin_slaves_good_slaves:1\r\nmaster_replid:%s\r\nsecond_repl_offset:%d\r\n",
		time.Since(s.started)/time.Second, role, strings.Repeat(s.Identity, 5), offset))
}

// Restart keeps the data, and loses the witnesses.
func (s *Server) Restart(identity string) {
	s.Identity, s.started = identity, time.Now()
	s.memory.scripts.ForgetWitnesses()
}

// CopyFrom replaces the data by another server's.
func (s *Server) CopyFrom(other *Server) {
	from, to := other.memory, s.memory
	from.tick()
	to.tick()
	to.mini.FlushAll()
	for _, key := range from.mini.Keys() {
		if from.mini.Type(key) == "hash" {
			for _, field := range must(from.mini.HKeys(key)) {
				to.mini.HSet(key, field, from.mini.HGet(key, field))
			}
		} else {
			to.dispatch([]string{"set", key, must(from.mini.Get(key))})
		}
		to.dispatch([]string{"pexpire", key, strconv.FormatInt(from.mini.TTL(key).Milliseconds(), 10)})
	}
}

// Switch is a Redis that stands for whichever server the test picks.
type Switch struct{ Redis }
