package link

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
)

var testChannels = []string{"first", "second", "third"}

// listen notes each break and each message of a channel.
func (f *fixture) listen(channel string) {
	f.link.Listen(channel, Listener{
		Message: func(text string) { f.note(channel+" hears "+text, true) },
		Broken:  func() { f.note(channel+" is broken, and says so", f.link.Listening(channel) != nil) },
	})
}

// toldOfABreak also takes the other events that are wanted, in any order.
func (f *fixture) toldOfABreak(want ...string) {
	f.Helper()
	for _, channel := range testChannels {
		want = append(want, channel+" is broken, and says so: true")
	}
	slices.Sort(want)
	synctest.Wait()
	slices.Sort(f.events)
	f.told(want...)
}

// hears checks that one connection has every channel.
func (f *fixture) hears(server *memredis.Server, channels ...string) {
	f.Helper()
	synctest.Wait()
	for _, channel := range channels {
		expect.Is(f, channel, f.link.Listening(channel), nil)
		expect.Same(f, "the subscribers of "+channel, server.Publish("rc:{#}:0:"+channel, "news"), 1)
		f.told(channel + " hears news: true")
	}
}

// answering has a server take a command in its own way.
func answering(server *memredis.Server, name string, reply func(*miniserver.Peer)) {
	server.Server().SetPreHook(func(client *miniserver.Peer, command string, _ ...string) bool {
		if command == name {
			reply(client)
		}
		return command == name
	})
}

func (f *fixture) startListening() {
	for _, channel := range testChannels {
		f.listen(channel)
		expect.Is(f, "before the start", f.link.Listening(channel), errNotSubscribed)
	}
	f.link.running.Go(f.link.listen)
	synctest.Wait()
}

func TestEveryListenerHearsItsOwnChannelAndOfEveryBreak(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.startListening()
		f.hears(f.server, testChannels...)

		f.server.SetInfo(secondPrimary)
		f.lookUp("k")
		f.toldOfABreak("failover certain: true")
		f.hears(f.server, testChannels...)

		answering(f.server, "PING", func(*miniserver.Peer) {})
		time.Sleep(maxSilence - 1)
		f.told()
		time.Sleep(time.Nanosecond)
		f.toldOfABreak()
		expect.Is(f, "after a silence", f.link.Listening("first"), ErrUnavailable)

		answering(f.server, "SUBSCRIBE", func(client *miniserver.Peer) { client.WriteError("NOPERM no access to the channel") })
		time.Sleep(Beat)
		f.toldOfABreak()
		expect.Same(f, "after a denial", fmt.Sprint(f.link.Listening("first")), "resicache: the ACL denies pub/sub: allow &rc:* and +subscribe +publish")
		answering(f.server, "", nil)
		time.Sleep(maxSilence - 1)
		expect.Same(f, "it has tried again", f.link.Listening("first") == nil, false)
		time.Sleep(time.Nanosecond)
		f.hears(f.server, testChannels...)

		f.listen("later")
		f.toldOfABreak()
		f.hears(f.server, "later", "first")

		expect.Same(f, "Close", expect.Timed(func() { expect.Is(f, "Close", f.link.Close(), nil) }), 0)
		synctest.Wait()
		expect.Same(f, "the channels after Close", f.server.PubSubChannels(""), nil)
	})
}

func TestAStoreListensOnThePrimaryOfItsRoster(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.slotsOfA.Store(int64(slotOf(c.link.Home)) + 1)
		a := c.shard(addrA)
		c.startListening()
		c.hears(c.a, testChannels...)

		c.slotsOfA.Store(0)
		c.link.Remap(c.Context())
		c.link.watchShard(a)
		c.toldOfABreak("failover certain: true")
		c.hears(c.b, testChannels...)

		c.slotsOfA.Store(int64(slotOf(c.link.Home)) + 1) // B keeps its other slots
		c.link.Remap(c.Context())
		time.Sleep(Beat)
		c.toldOfABreak()
		c.hears(c.a, testChannels...)
	})
}

func TestASubscriptionIsReplacedAtOnceWhenAskedAndABeatAfterAFailure(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		var heard []string
		f.link.Listen("news", Listener{Message: func(text string) { heard = append(heard, text) }, Broken: func() { f.note("broken", true) }})
		f.server.SetFault(failing("eval", busy))
		f.link.running.Go(f.link.listen)
		f.told("broken: true")
		f.server.SetFault(nil)
		time.Sleep(Beat - 1)
		expect.Is(f, "before the next try", f.link.Listening("news"), ErrUnavailable)
		time.Sleep(time.Nanosecond)
		f.told()
		f.link.Resubscribe()
		f.told("broken: true")
		expect.Is(f, "after a new subscription", f.link.Listening("news"), nil)

		time.Sleep(3 * time.Second)
		f.server.Publish("rc:{#}:0:news", "a message")
		synctest.Wait()
		expect.Same(f, "the messages", heard, []string{"a message"})
		f.told()
	})
}

func TestAChannelCountsOnlyOnceTheServerHasConfirmedItOnThisConnection(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.startListening()
		for _, confirmed := range testChannels {
			answering(f.server, "SUBSCRIBE", func(client *miniserver.Peer) {
				client.WriteLen(3)
				client.WriteBulk("subscribe")
				client.WriteBulk("rc:{#}:0:" + confirmed)
				client.WriteInt(1)
			})
			f.link.Resubscribe()
			f.toldOfABreak()
			for _, channel := range testChannels {
				expect.Same(f, channel+" counts when the server confirms "+confirmed, f.link.Listening(channel) == nil, channel == confirmed)
			}
		}
	})
}

func TestAChannelThatIsAddedWhileTheLinkConnectsIsNotForgotten(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "eval" { // of its first probe
				time.Sleep(ms)
			}
			return nil
		})
		f.startListening()
		f.listen("later")
		time.Sleep(Beat)
		f.toldOfABreak()
		f.hears(f.server, "later", "first")
	})
}

func TestAListenerGetsEveryMessageInOrderAndOneAtATime(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.Listen("news", Listener{Message: func(text string) {
			f.note(text+" is handled", false)
			time.Sleep(ms)
			f.note(text+" is handled", true)
		}})
		f.link.running.Go(f.link.listen)
		synctest.Wait()
		var want []string
		for _, text := range []string{"a", "a", "", "b"} {
			f.server.Publish("rc:{#}:0:news", text)
			want = append(want, text+" is handled: false", text+" is handled: true")
			synctest.Wait()
			time.Sleep(ms * 3 / 4)
		}
		time.Sleep(Beat / 2)
		f.told(want...)
	})
}

func TestAListenerHearsOnlyItsOwnChannelWhateverItsName(t *testing.T) {
	const prefix = "rc:{#}:3:"
	channels := []string{"changes", "change", "acks:0", "acks:00", "3:changes", prefix + "changes"}
	onPrimary(t, func(f *fixture) {
		f.link.only.view.Store(&View{channels: prefix})
		for i, channel := range channels {
			f.link.Listen(channel, Listener{Message: func(string) { f.note("a listener that was replaced hears", true) }})
			listener := Listener{Message: func(text string) { f.note(channel+" hears "+text, true) }}
			if i%2 == 0 {
				listener.Broken = func() { f.note("broken", true) }
			}
			f.link.Listen(channel, listener)
		}
		f.link.running.Go(f.link.listen)
		for range 3 {
			synctest.Wait()
			for _, channel := range channels {
				expect.Is(f, channel, f.link.Listening(channel), nil)
				f.server.Publish(prefix+channel, " any\x00bytes\xff\n")
				f.told(channel + " hears  any\x00bytes\xff\n: true")
			}
			for _, foreign := range []string{"changes", "rc:{#}:0:changes", "other:{#}:3:changes", prefix + "changes2"} {
				expect.Same(f, "the subscribers of "+foreign, f.server.Publish(foreign, "news"), 0)
			}
			expect.Same(f, "it listens to a channel that nobody asked for", f.link.Listening("another") == nil, false)
			f.link.Resubscribe()
			f.told("broken: true", "broken: true", "broken: true")
		}
	})
}

// subscriptionFaults each keep a link from listening until they are lifted.
var subscriptionFaults = map[string]func(*fixture){
	"its probe hangs":   func(f *fixture) { f.failProbes(hang) },
	"its probe is lost": func(f *fixture) { f.failProbes(failing("", errReset)) },
	"it is on a replica": func(f *fixture) {
		f.failProbes(failing("", memredis.Refusal("READONLY it is a replica")))
	},
	"the server is silent": func(f *fixture) {
		f.server.Server().SetPreHook(func(_ *miniserver.Peer, command string, _ ...string) bool {
			return command == "SUBSCRIBE" || command == "PING"
		})
	},
	"it is denied": func(f *fixture) {
		answering(f.server, "SUBSCRIBE", func(client *miniserver.Peer) { client.WriteError("NOPERM no access to the channel") })
	},
	"it is refused": func(f *fixture) {
		answering(f.server, "SUBSCRIBE", func(client *miniserver.Peer) { client.WriteError(string(busy)) })
	},
}

// failProbes also makes the next subscription need one.
func (f *fixture) failProbes(fault memredis.Fault) {
	f.link.Failover = func(bool) {}
	f.link.only.outdated.Store(true)
	f.server.SetFault(fault)
}

func TestASubscriptionThatCannotBeRenewedCountsAsBrokenUntilItIsOrTheLinkCloses(t *testing.T) {
	for name, spoil := range subscriptionFaults {
		for _, closes := range []bool{false, true} {
			onPrimary(t, func(f *fixture) {
				f.link.only.view.Store(&View{embedded: true, channels: "rc:{#}:0:"})
				f.startListening()
				spoil(f)
				f.link.Resubscribe()
				for range 12 {
					time.Sleep(Beat/2 + ms)
					expect.Same(f, "it listens though "+name, f.link.Listening("first") == nil, false)
				}
				if closes {
					expect.Same(f, "Close while "+name, expect.Timed(func() { expect.Is(f, "Close", f.link.Close(), nil) }), 0)
					synctest.Wait()
					expect.Same(f, "the connections after Close while "+name, f.link.only.node.PoolStats().PubSubStats.Active, 0)
					return
				}
				f.server.SetFault(nil)
				answering(f.server, "", nil)
				if name == "the server is silent" { // it has dropped the request, which a real one would answer late
					f.link.Resubscribe()
				}
				time.Sleep(maxSilence + Beat)
				synctest.Wait()
				f.events = nil
				f.hears(f.server, testChannels...)
				expect.Same(f, "the connections after "+name, f.link.only.node.PoolStats().PubSubStats.Active, 1)
			})
		}
	}
}

// go-redis would connect again in silence, and what was published in between would be lost unnoticed.
func TestEveryLossOfTheConnectionIsReportedAtOnce(t *testing.T) {
	for name, lose := range map[string]func(*miniserver.Peer){
		"the server hangs up": func(client *miniserver.Peer) { client.Close() },
		"it replies an error": func(client *miniserver.Peer) { client.WriteError(string(busy)) },
		"it replies nonsense": func(client *miniserver.Peer) { client.WriteRaw("?\r\n") },
	} {
		onPrimary(t, func(f *fixture) {
			f.link.only.view.Store(&View{channels: "rc:{#}:0:"})
			f.startListening()
			for range 3 {
				answering(f.server, "PING", lose)
				time.Sleep(Beat)
				f.toldOfABreak()
				expect.Is(f, name, f.link.Listening("first"), ErrUnavailable)
				answering(f.server, "", nil)
				time.Sleep(Beat)
				f.hears(f.server, testChannels...)
			}
			expect.Is(f, "Close", f.link.Close(), nil)
			f.toldOfABreak()
		})
	}
}

func TestASilenceIsNoticedASecondAfterTheLastWordHoweverOldTheSubscription(t *testing.T) {
	for _, timeout := range []time.Duration{10 * ms, time.Minute} {
		onPrimary(t, func(f *fixture) {
			f.link.Timeout = timeout
			f.link.only.view.Store(&View{channels: "rc:{#}:0:"})
			f.startListening()
			for _, age := range []time.Duration{0, Beat, 10 * Beat} {
				time.Sleep(age)
				f.told()
				answering(f.server, "PING", func(*miniserver.Peer) {})
				time.Sleep(time.Second - 1)
				f.told()
				time.Sleep(time.Nanosecond)
				f.toldOfABreak()
				answering(f.server, "", nil)
				time.Sleep(Beat)
				f.hears(f.server, testChannels...)
			}
		})
	}
}

// What a listener fetches between a break and the news of it would be kept, though a message about it was lost.
func TestNoChannelCountsAgainBeforeEveryListenerHasDealtWithTheBreak(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.link.only.view.Store(&View{channels: "rc:{#}:0:"})
		for _, channel := range testChannels {
			f.link.Listen(channel, Listener{Broken: func() {
				time.Sleep(ms)
				f.note(channel+" is broken, and says so", f.link.Listening(channel) != nil)
			}})
		}
		f.link.running.Go(f.link.listen)
		for range 2 {
			synctest.Wait()
			f.link.Resubscribe()
			time.Sleep(Beat / 2)
			f.toldOfABreak()
		}
	})
}
