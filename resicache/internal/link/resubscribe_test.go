package link

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/resicache/resicache-go/internal/expect"
)

func TestEachReasonForANewConnectionEndsTheOldOneConfirmedOrNot(t *testing.T) {
	for name, reason := range map[string]func(*fixture){
		"a request":           func(f *fixture) { f.link.Resubscribe() },
		"a new listener":      func(f *fixture) { f.listen("later") },
		"a replaced listener": func(f *fixture) { f.listen("first") },
	} {
		for _, confirmed := range []bool{false, true} {
			onPrimary(t, func(f *fixture) {
				f.link.only.view.Store(&View{channels: "rc:{#}:0:"})
				if !confirmed {
					answering(f.server, "SUBSCRIBE", func(*miniserver.Peer) {})
				}
				f.startListening()
				expect.Same(f, "it listens before "+name, f.link.Listening("first") == nil, confirmed)
				answering(f.server, "", nil)
				reason(f)
				f.toldOfABreak()
				f.hears(f.server, testChannels...)
			})
		}
	}
}

func TestAStoreListensToEveryKindOfServerInEveryStateOfItsBreaker(t *testing.T) {
	onEachTopology(t, func(f *fixture, s *shard) {
		s.view.Store(&View{channels: "rc:{#}:0:"})
		f.startListening()
		for _, become := range serverKinds {
			for _, failures := range []int64{breakerFailures, 0} {
				view := &View{channels: "rc:{#}:0:"}
				become(view)
				s.view.Store(view)
				s.failures.Store(failures)
				f.link.Resubscribe()
				f.toldOfABreak()
				time.Sleep(maxSilence + Beat)
				f.hears(f.server, testChannels...)
			}
		}
	})
}

func TestASubscriptionOutlastsAMapWithoutPrimariesAndThenFollowsTheRoster(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		c.startListening()
		c.slotsOfA.Store(emptyMap)
		c.link.Remap(c.Context())
		time.Sleep(2*maxSilence + ms)
		c.hears(c.a, testChannels...)

		c.slotsOfA.Store(1)
		c.link.Remap(c.Context())
		time.Sleep(Beat)
		c.toldOfABreak()
		c.hears(c.b, testChannels...)
		expect.Same(c, "the channels that are left on A", c.a.PubSubChannels(""), nil)
	})
}

// A message that is dropped with no break leaves a local copy stale.
func TestABurstOfMessagesOfAnySizeReachesASlowListenerWhole(t *testing.T) {
	burst := slices.Concat([]string{strings.Repeat("x", 1<<20)}, slices.Repeat([]string{"a", "a", "b"}, 400))
	onPrimary(t, func(f *fixture) {
		f.link.only.view.Store(&View{channels: "rc:{#}:0:"})
		var heard []string
		f.link.Listen("news", Listener{Message: func(text string) {
			time.Sleep(time.Microsecond)
			heard = append(heard, text)
		}})
		f.link.running.Go(f.link.listen)
		synctest.Wait()
		answering(f.server, "PING", func(client *miniserver.Peer) {
			for _, text := range burst {
				client.WriteStrings([]string{"message", "rc:{#}:0:news", text})
			}
		})
		time.Sleep(Beat + Beat/2)
		synctest.Wait()
		expect.Same(f, "their number, and they are the same", []any{len(heard), slices.Equal(heard, burst)}, []any{len(burst), true})
	})
}
