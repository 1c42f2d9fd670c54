package sim

import (
	"slices"
	"strconv"
	"strings"
)

var writes = []string{"set", "setrange", "setbit", "bitop", "del", "pexpire", "hset", "hdel", "hincrby"}

// Server is one of several Memories, with an identity and a role that the test sets.
type Server struct {
	Status
	memory *Memory
}

// NewServer empties the memory and takes it over for good.
func NewServer(memory *Memory, identity string) *Server {
	s := &Server{Status: NewStatus(identity), memory: memory}
	s.NeedsReplicas = true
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
		return s.Info()
	case slices.Contains(writes, name):
		return s.Role.Refusal()
	}
	return nil
}

// Restart keeps the data, and loses the witnesses.
func (s *Server) Restart(identity string) {
	s.Status.Restart(identity)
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
