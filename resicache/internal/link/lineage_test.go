package link

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	isAReplica    memredis.Refusal = "READONLY You can't write against a read only replica."
	lacksReplicas memredis.Refusal = "NOREPLICAS Not enough good replicas to write."
)

// infoAccess is who gets a server's INFO.
type infoAccess string

const (
	infoForAll     infoAccess = "INFO for all"
	infoForScripts infoAccess = "INFO for scripts"
	infoForNone    infoAccess = "no INFO"
)

// lineage is the servers that answer at one address, one after another.
type lineage struct {
	*fixture
	access         infoAccess
	promotions     int
	replica, proxy bool // a replica takes writes here
}

// onEachLineage runs a test for each access to INFO.
func onEachLineage(t *testing.T, test func(*lineage)) {
	for _, access := range []infoAccess{infoForAll, infoForScripts, infoForNone} {
		t.Run(string(access), func(t *testing.T) {
			onPrimary(t, func(f *fixture) {
				l := &lineage{fixture: f, access: access}
				f.link.SwitchTime = time.Minute
				f.server.Server().SetPreHook(l.answer)
				l.setFault(nil)
				test(l)
			})
		})
	}
}

func (l *lineage) replicationID() string { return fmt.Sprintf("node%04d", l.promotions) }

func (l *lineage) answer(client *miniserver.Peer, command string, args ...string) bool {
	infoRole, helloRole := "master", "master"
	if l.replica {
		infoRole, helloRole = "slave", "replica"
	}
	isSample := command == "EVALSHA" && strings.HasSuffix(args[2], ":probe")
	switch {
	case command == "INFO" && l.access == infoForNone:
		client.WriteBulk(noInfo)
	case command == "INFO":
		client.WriteBulk(fmt.Sprintf("role:%s master_replid:%s second_repl_offset:%d", infoRole, l.replicationID(), l.promotions-1))
	case command == "HELLO":
		client.WriteMapLen(1)
		client.WriteBulk("role")
		client.WriteBulk(helloRole)
	case isSample && l.proxy:
		client.WriteError(string(noScript))
	case isSample: // to run them all takes long
		client.WriteBulk("")
	default:
		return false
	}
	return true
}

// setFault also keeps INFO from a client that is not to get it.
func (l *lineage) setFault(fault memredis.Fault) {
	l.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
		if fault != nil {
			if err := fault(ctx, cmd); err != nil {
				return err
			}
		}
		if cmd.Name() == "info" && l.access == infoForScripts {
			return notYours
		}
		return nil
	})
}

func (l *lineage) flushScripts() { l.server.Direct.ScriptFlush(l.Context()) }

// failOver promotes another server, which has the keys and none of the scripts.
func (l *lineage) failOver() {
	l.promotions++
	l.flushScripts()
}

func (l *lineage) storedRecord() string {
	text, _ := l.server.Get(wire.RecordKey("rc", 0)) // a missing key is ""
	return text
}

// probeFails checks that a probe under a fault fails, and leaves the view as it is.
func (l *lineage) probeFails(what string, fault memredis.Fault, want error) {
	l.Helper()
	s := l.link.only
	before := s.view.Load()
	l.setFault(fault)
	view, err := s.probe(l.Context())
	l.setFault(nil)
	expect.Is(l, what, err, want)
	expect.Same(l, what+" gives no view, and keeps the last", []bool{view == nil, s.view.Load() == before}, []bool{true, true})
}

// demoteAndPromote leaves the server its scripts. A probe sees it as a replica.
func (l *lineage) demoteAndPromote() {
	l.probeFails("a probe of a replica", failing("eval", isAReplica), errReplica)
	l.promotions++
}
