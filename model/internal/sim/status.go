package sim

import (
	"fmt"
	"strings"
	"time"
)

// Role is what a server is to its replica or its primary.
type Role int

// The roles.
const (
	Primary  Role = iota
	Refusing      // a primary that has lost its replica, under min-replicas-to-write
	Replica
	Down
)

// Refusal returns the reply to a write, or nil if a server in this role takes it.
func (r Role) Refusal() []byte {
	switch r {
	case Replica:
		return Failure("READONLY You can't write against a read only replica.")
	case Refusing:
		return Failure("NOREPLICAS Not enough good replicas to write.")
	}
	return nil
}

// Status is what a server says of itself.
type Status struct {
	Identity      string // the first eight characters of its replication id
	Role          Role
	Promoted      bool // it took over from another primary
	NeedsReplicas bool // min-replicas-to-write is set
	DeniesInfo    bool // as a stock ACL does

	started time.Time
}

// NewStatus is that of a primary which has been up for an hour.
func NewStatus(identity string) Status {
	return Status{Identity: identity, started: time.Now().Add(-time.Hour)}
}

// Restart makes it a new process.
func (s *Status) Restart(identity string) {
	s.Identity = identity
	s.started = time.Now()
}

// Info is the reply to INFO, with every section at once.
func (s *Status) Info() []byte {
	if s.DeniesInfo {
		return Failure("NOPERM this user has no permissions to run the 'info' command")
	}
	role, offset, replicas := "master", -1, ""
	if s.Role == Replica {
		role = "slave"
	}
	if s.Promoted {
		offset = 1
	}
	if s.NeedsReplicas {
		replicas = "min_slaves_good_slaves:1\r\n"
	}
	const format = "uptime_in_seconds:%d\r\nrole:%s\r\n%smaster_replid:%s\r\nsecond_repl_offset:%d\r\n"
	return Bulk(fmt.Sprintf(format, time.Since(s.started)/time.Second, role, replicas, strings.Repeat(s.Identity, 5), offset))
}
