package tier

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Members may still serve copies under the leases of the primary before it, whatever its own roster says.
func TestEachNewPrimaryIsWaitedOutAndItsEmptyRosterIsNotIdleForALease(t *testing.T) {
	for _, clustered := range []bool{false, true} {
		for _, member := range []string{"", self} {
			t.Run(fmt.Sprintf("on a Cluster: %v, as member %q", clustered, member), func(t *testing.T) {
				onScriptedNetwork(t, func(n network, redis *scripted) {
					n.clustered = clustered
					n.server.SetInfo("role:master master_replid:primary1 second_repl_offset:-1")
					r := n.writer(self)
					if member != "" {
						newCopies(n, r, "c")
					}
					waitOutNewPrimary(n, redis, r, member)

					time.Sleep(Lease - link.Beat)
					synctest.Wait()
					n.server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
					time.Sleep(link.Beat) // until the next probe
					waitOutNewPrimary(n, redis, r, member)
				})
			})
		}
	}
}

// waitOutNewPrimary takes one lease, from the moment that the store first saw the primary.
func waitOutNewPrimary(n network, redis *scripted, r *Roster, member string) {
	heartbeat := func(known string) {
		redis.answer(first + " 0 0 0")
		r.heartbeat()
		expect.Same(n, "sent", redis.takeSent(), []string{callOf(lua.Heartbeat, known, member)})
	}
	began := time.Now()
	heartbeat("")
	// Every member that the new primary lists has acknowledged already.
	r.onOwnChannel(message(first, 1, writerA, ""))
	waits := make(chan time.Duration, 2)
	for _, reply := range []string{first + " 0 0", first + " 1 0 " + writerA + " 1000"} {
		go func() {
			n.announce(r)
			waits <- time.Since(began)
		}()
		if sent := redis.takeSent(); len(sent) != 1 {
			n.Fatalf("after %v, a write sends %v", time.Since(began), sent)
		}
		redis.answer(reply)
		time.Sleep(Lease/2 - ms)
		heartbeat(first)
	}
	for range cap(waits) {
		expect.Same(n, "the end of a write", <-waits, Lease)
	}
	heartbeat(first)
	expect.Same(n, "the roster is idle at last", r.Now().before(*r.idleUntil.Load()), true)
}
