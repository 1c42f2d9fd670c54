package link

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const keyLeft memredis.Refusal = "ERR Script attempted to access a non local key in a cluster node"

var otherPrimary = map[string]string{addrA: addrB, addrB: addrA}

// redirectChain turns a call away with each of its kinds in turn, and notes where the call arrives.
type redirectChain struct {
	kinds    []string
	arrivals []hop
}

func (r *redirectChain) faultAt(t *testing.T, addr string) memredis.Fault {
	asking := false
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer func() { asking = cmd.Name() == "asking" }()
		expect.Same(t, "the caller of "+cmd.Name(), ctx.Value(callerKey{}), "caller")
		if keysOf(cmd) == nil {
			return nil
		}
		r.arrivals = append(r.arrivals, hop{addr, asking})
		if len(r.arrivals) > len(r.kinds) {
			return nil
		}
		if kind := r.kinds[len(r.arrivals)-1]; kind != "left" {
			return memredis.Refusal(kind + " 1 " + otherPrimary[addr])
		}
		return keyLeft
	}
}

func (r *redirectChain) wantedArrivals() []hop {
	hops := []hop{{addr: addrA}}
	for i, kind := range r.kinds[:min(len(r.kinds), maxHops)] {
		next := hop{hops[i].addr, kind == "ASK"}
		if kind != "left" {
			next.addr = otherPrimary[next.addr]
		}
		hops = append(hops, next)
	}
	return hops
}

func TestACallFollowsEveryChainOfRedirectsAsFarAsItMay(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		ctx := context.WithValue(c.Context(), callerKey{}, "caller")
		for _, server := range []*memredis.Server{c.a, c.b} {
			_ = server.Set(keyOfA, echoed(keyOfA))
			server.Direct.ScriptLoad(ctx, echoRead.Source)
		}
		longestChains := map[*lua.Script]int{nil: maxHops + 1, echoRead: 2}
		for _, identified := range []lua.Script{*lua.Announce, *lua.Heartbeat} { // of other traits than a read
			identified.Source, identified.SHA = echoRead.Source, echoRead.SHA
			longestChains[&identified] = 1
		}
		for script, longest := range longestChains {
			for length := range longest + 1 {
				for _, kinds := range sequencesOf([]string{"MOVED", "ASK", "left"}, length) {
					c.shard(addrA).noteSuccess() // or the chains that fail would open its breaker
					chain := &redirectChain{kinds: kinds}
					c.a.SetFault(chain.faultAt(c.T, addrA))
					c.b.SetFault(chain.faultAt(c.T, addrB))
					reply := c.link.Do(ctx, echo(script, keyOfA))
					what, want := fmt.Sprint(kinds), chain.wantedArrivals()
					expect.Same(c, what, chain.arrivals, want)
					if length > maxHops {
						expect.Is(c, what, reply.Err, ErrUnavailable)
					} else {
						expect.Same(c, what, reply, Reply{Text: echoed(keyOfA), View: c.shard(want[length].addr).view.Load()})
					}
				}
			}
		}
	})
}

func TestARedirectedWriteSucceedsOnlyIfItsNewPrimaryRanIt(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		// The map gives these keys to B, which has none of the scripts.
		calls := []wire.Call{echo(echoWrite, "{a}1"), echo(echoWrite, "{a}2"), echo(echoWrite, "{a}3")}
		for _, redirect := range []error{movedToB, askB, keyLeft} {
			for failed, failure := range []error{errReset, busy, keyLeft} {
				c.a.SetFault(failing("{a}", redirect))
				c.b.SetFault(failing(calls[failed].Key, failure))
				c.b.Direct.ScriptFlush(c.Context())
				replies, _ := a.execute(c.Context(), &a.scripts, calls)
				for i, reply := range replies {
					what := fmt.Sprintf("write %d after %v", i, redirect)
					if i == failed {
						expect.Same(c, what+" failed, and was sent", []bool{reply.Err != nil, reply.Sent}, []bool{true, true})
					} else {
						expect.Same(c, what, []any{reply.Text, reply.Err}, []any{echoed(calls[i].Key), nil})
					}
				}
				expect.Same(c, "the replies", len(replies), len(calls))
			}
		}
	})
}

func TestARedirectWithoutAHostStaysOnThatOfItsSender(t *testing.T) {
	onCluster(t, func(c *cluster) {
		s := c.shard(addrA)
		for _, host := range []string{"name", "[::1]"} {
			s.rdb.Options().Addr = host + ":1"
			for redirect, want := range map[memredis.Refusal]hop{
				"ASK 1 :2": {host + ":2", true}, "ASK 1 other:2": {"other:2", true}, keyLeft: {host + ":1", false},
			} {
				expect.Same(c, string(redirect), s.hopOf(redirect), want)
			}
		}
	})
}

func TestAPrimaryIsFoundByItsOwnAddressesAlone(t *testing.T) {
	const reported = "reported:2" // what the Cluster calls B, if the client dials another address
	for _, known := range []bool{false, true} {
		onCluster(t, func(c *cluster) {
			a := c.shard(addrA)
			a.node.Options().NodeAddress = ""
			b, _ := c.link.primaryOf("a")
			b.Options().NodeAddress = reported
			for _, addrs := range [][]string{{addrB}, {reported}, {"unlisted:2", addrB}, {reported, ""}, {""}, {"127.0.0.1:22"}, {"127.0.0.2:2"}} {
				c.link.shards.Delete(b)
				if known {
					_, _ = c.link.shardOf(b)
				}
				s, err := c.link.shardAt(c.Context(), addrs...)
				what := fmt.Sprintf("%q, known %t", addrs, known)
				if slices.Contains(addrs, addrB) || slices.Contains(addrs, reported) {
					expect.Same(c, what+" is B", err == nil && s.node == b, true)
				} else {
					expect.Is(c, what, err, errUnlisted)
				}
			}
		})
	}
}

func TestARedirectFindsAPrimaryThatJoinedAfterTheMapWasLoaded(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.slotsOfA.Store(0)
		c.link.tryMap()
		c.slotsOfA.Store(allSlots / 2)
		_ = c.a.Set(keyOfA, "moved")
		c.b.SetFault(failing("get "+keyOfA, memredis.Refusal("ASK 1 "+addrA)))
		expect.Same(c, "a lookup", c.lookUp(keyOfA).Text, "moved")
	})
}
