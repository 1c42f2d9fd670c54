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

		expect.Same(f, "Close", timed(func() { expect.Is(f, "Close", f.link.Close(), nil) }), 0)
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
