package link

import (
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
)

func TestTheStateHasTheTroubleOfEitherPrimaryUntilItEnds(t *testing.T) {
	onCluster(t, func(c *cluster) {
		shards := []*shard{c.shard(addrA), c.shard(addrB)}
		for i, s := range shards {
			s.setUnfit(errRouter)
			expect.Same(c, "a proxy", c.link.State(), State{Routing: errRouter})
			s.setUnfit(errNoIdentity)
			s.setUnfit(errNoIdentity)
			expect.Same(c, "no identity", c.link.State(), State{Identity: errNoIdentity})
			s.setUnfit(nil)
			c.told("caching: false", "caching: false", "caching: true")

			s.notePermission(nil, notYours)
			shards[1-i].notePermission(nil, nil)
			expect.Same(c, "a denial", c.link.State(), State{Permissions: deniedError(nil, notYours)})
			s.notePermission(nil, nil)
			c.told("caching: false", "caching: true")

			s.noteFailure(errReset)
			s.noteFailure(busy)
			expect.Same(c, "two failures", c.link.State(), State{Redis: busy})
			s.noteSuccess()
			expect.Same(c, "no trouble", c.link.State(), State{})
		}
		for open, s := range shards {
			for range breakerFailures {
				s.noteFailure(errReset)
			}
			expect.Same(c, "an outage", c.link.State(), State{Redis: errReset, OpenBreakers: open + 1})
		}
	})
}

// An observer may ask for the store's health.
func TestWhoeverIsToldOfAChangeCanReadItInTheState(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		s := f.link.only
		var seen []State
		look := func() {
			if !s.mu.TryLock() {
				f.Error("the store is told under the shard's lock")
				return
			}
			s.mu.Unlock()
			seen = append(seen, f.link.State())
		}
		f.link.Caching = func(error) { look() }
		f.link.Breaker = func(error) { look() }
		f.link.Failover = func(bool) { look() }

		s.setUnfit(errRouter)
		s.setUnfit(nil)
		s.notePermission(nil, notYours)
		s.notePermission(nil, nil)
		for range breakerFailures {
			s.noteFailure(errReset)
		}
		s.noteSuccess()
		s.onWriteRefused()
		expect.Same(f, "what it read", seen, []State{
			{Routing: errRouter}, {}, {Permissions: deniedError(nil, notYours)}, {}, {Redis: errReset, OpenBreakers: 1}, {}, {},
		})
	})
}
