package link

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// echoing returns a script with another's traits, which replies each key and its argument.
func echoing(like *lua.Script) *lua.Script {
	script := *like
	script.Source = "-- " + like.Name + "\nlocal r = {} for i, key in ipairs(KEYS) do r[i] = key .. '=' .. ARGV[4 + i] end return r"
	script.SHA = redis.NewScript(script.Source).Hash()
	return &script
}

var echoRead, echoWrite = echoing(lua.Acquire), echoing(lua.Invalidate)

// echo is a call whose reply is echoed(key). With no script, the key must hold that.
func echo(script *lua.Script, key string) wire.Call {
	return wire.Call{Script: script, Key: key, Args: []string{"of " + key}}
}

func echoed(key string) string { return key + "=of " + key }

// keysOf returns the keys of a lookup or of an echoing script.
func keysOf(cmd redis.Cmder) (keys []string) {
	args := cmd.Args()
	switch {
	case cmd.Name() == "get" || cmd.Name() == "mget":
		args = args[1:]
	case len(args) > 2 && slices.Contains([]any{echoRead.SHA, echoRead.Source, echoWrite.SHA, echoWrite.Source}, args[1]):
		args = args[3 : 3+args[2].(int)]
	default:
		return nil
	}
	for _, key := range args {
		keys = append(keys, key.(string))
	}
	return keys
}

// delivery is one batch, of which one command is struck.
type delivery struct {
	*fixture
	nodes  []*node
	calls  []wire.Call
	left   int               // commands, up to the one that is struck
	strike func(*node) error // its error fails the command
	ranOn  map[string]string // by key, the identity of the last primary to get it
	toldOf map[string]string // by key, the identity that its script was last given
	turned map[string]bool   // the writes that were redirected
}

type node struct {
	*memredis.Server
	addr, info string
	identity   string // "" after a failover
	asking     bool
}

func (n *node) failOver() error {
	n.identity = ""
	n.Direct.ScriptFlush(context.Background())
	n.SetInfo(strings.Replace(n.info, "primary", "another", 1))
	return nil
}

// redirect goes by a key's name. The client's map gives them all to A.
func (d *delivery) redirect(n *node, key string) error {
	onA := n.addr == addrA
	switch {
	case strings.Contains(key, "write"): // the client follows a write's redirect, which memredis keeps it from
		if strings.Contains(key, "stays") || d.turned[key] {
			return nil
		}
		d.turned[key] = true
		return memredis.Refusal("ASK 1 " + addrB)
	case strings.Contains(key, "moved") && onA, strings.Contains(key, "returning") && onA && !n.asking:
		return memredis.Refusal("MOVED 1 " + addrB)
	case strings.Contains(key, "leaving") && onA:
		return memredis.Refusal("ASK 1 " + addrB)
	case strings.Contains(key, "leaving") && !n.asking:
		return memredis.Refusal("MOVED 1 " + addrA)
	case strings.Contains(key, "returning") && !onA:
		return memredis.Refusal("ASK 1 " + addrA)
	}
	return nil
}

func (d *delivery) fault(n *node) memredis.Fault {
	return func(_ context.Context, cmd redis.Cmder) error {
		defer func() { n.asking = cmd.Name() == "asking" }()
		if !strings.Contains(fmt.Sprint(cmd.Args()[1:]), ":probe") { // a probe's samples are all alike
			d.left--
			if d.left == 0 {
				if err := d.strike(n); err != nil {
					return err
				}
			}
		}
		for _, key := range keysOf(cmd) {
			if err := d.redirect(n, key); err != nil {
				return err
			}
			d.ranOn[key] = n.identity
			if strings.HasPrefix(cmd.Name(), "eval") {
				d.toldOf[key] = fmt.Sprint(cmd.Args()[3+len(keysOf(cmd))])
			}
		}
		return nil
	}
}

// run checks each reply, and reports whether the strike fell.
func (d *delivery) run(what string, mayFail bool, shardOf func(*node) *shard) bool {
	var known []string
	for _, n := range d.nodes {
		n.SetInfo(n.info)
		view, _ := shardOf(n).probe(d.Context())
		n.identity = view.record.Identity
		known = append(known, n.identity)
		for _, call := range d.calls {
			_ = n.Set(call.Key, echoed(call.Key))
		}
		n.SetFault(d.fault(n))
	}
	d.ranOn, d.toldOf, d.turned = map[string]string{}, map[string]string{}, map[string]bool{}
	s := shardOf(d.nodes[0])
	replies, _ := s.execute(d.Context(), &s.scripts, d.calls)
	for i, call := range d.calls {
		what := what + ", " + call.Key
		primary, ran := d.ranOn[call.Key]
		reply := replies[i]
		if reply.Err != nil {
			expect.Is(d, what, reply.Err, ErrUnavailable)
			expect.Same(d, fmt.Sprintf("%s: with %v it may fail, is said to be sent, and has a text", what, reply.Err), []any{mayFail, reply.Sent, reply.Text}, []any{true, true, ""})
			continue
		}
		expect.Same(d, what+": it ran, and its reply", []any{ran, reply.Text}, []any{true, echoed(call.Key)})
		if call.Script == echoRead {
			expect.Same(d, what+": the identity that it was given", d.toldOf[call.Key], reply.View.record.Identity)
		}
		if call.Script != echoWrite {
			for _, identity := range known {
				expect.Same(d, what+": it trusts "+identity, reply.View.Trusts(identity), identity == primary)
			}
		}
	}
	return d.left <= 0
}

func mixedCalls(kinds ...string) (calls []wire.Call) {
	for _, kind := range kinds {
		calls = append(calls, echo(echoWrite, "{b} write "+kind), echo(echoRead, "{b} read "+kind), echo(nil, "{b} lookup "+kind))
	}
	return append(calls, echo(echoWrite, "{b} write that stays last"))
}

func TestEachCallGetsItsOwnReplyAndThePrimaryThatGaveItWhicheverCommandIsStruck(t *testing.T) {
	expect.Long(t)
	for name, c := range map[string]struct {
		strike  func(*node) error
		infos   [2]string
		mayFail bool
	}{
		"a failover":              {(*node).failOver, [2]string{firstPrimary, secondPrimary}, false},
		"a failover without INFO": {(*node).failOver, [2]string{noInfo, noInfo}, false},
		"a lost command":          {func(*node) error { return errReset }, [2]string{firstPrimary, secondPrimary}, true},
		"a failover, and no answer to any probe": {func(n *node) error {
			n.SetReply("TIME", fixed("no time"))
			return n.failOver()
		}, [2]string{firstPrimary, secondPrimary}, true},
	} {
		for at, fell := 1, true; fell; at++ {
			onPrimary(t, func(f *fixture) {
				d := &delivery{fixture: f, left: at, strike: c.strike, calls: mixedCalls("stays", "stays too"), nodes: []*node{{Server: f.server, info: c.infos[0]}}}
				fell = d.run(fmt.Sprintf("%s at %d", name, at), c.mayFail, func(*node) *shard { return f.link.only })
			})
		}
		for at, fell := 1, true; fell; at++ {
			onCluster(t, func(cl *cluster) {
				d := &delivery{fixture: cl.fixture, left: at, strike: c.strike, calls: mixedCalls("moved", "stays", "leaving", "returning")}
				d.nodes = []*node{{Server: cl.a, addr: addrA, info: c.infos[0]}, {Server: cl.b, addr: addrB, info: c.infos[1]}}
				fell = d.run(fmt.Sprintf("%s at %d on a Cluster", name, at), c.mayFail, func(n *node) *shard { return cl.shard(n.addr) })
			})
		}
	}
}

func TestNoReplyCountsFromAPrimaryThatHasStoppedTakingWrites(t *testing.T) {
	const (
		readOnly, noReplicas memredis.Refusal = "READONLY it is a replica", "NOREPLICAS Not enough good replicas to write"
		needing                               = firstPrimary + " min_slaves_good_slaves:1"
	)
	demoted := strings.Replace(firstPrimary, "role:master", "role:slave", 1)
	for name, c := range map[string]struct {
		before, after string
		refusal       error // of every write
	}{
		"demoted":                     {firstPrimary, demoted, readOnly},
		"demoted, and taking writes":  {firstPrimary, demoted, nil},
		"demoted, without INFO":       {noInfo, noInfo, readOnly},
		"short of replicas":           {needing, needing, noReplicas},
		"newly in need of replicas":   {firstPrimary, needing, noReplicas},
		"short of them, without INFO": {noInfo, noInfo, noReplicas},
	} {
		onPrimary(t, func(f *fixture) {
			for range 2 { // it is reported again after a recovery
				f.server.SetInfo(c.before)
				f.server.SetFault(nil)
				expect.Is(f, "before it is "+name, f.lookUp("k").Err, nil)
				f.events = nil
				f.server.SetInfo(c.after)
				f.server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
					if slices.Contains([]string{"eval", "evalsha", "pexpire"}, cmd.Name()) {
						return c.refusal
					}
					return nil
				})
				first, second := f.lookUp("k").Err, f.lookUp("k").Err
				expect.Is(f, name, first, ErrUnavailable)
				expect.Same(f, name+", and both lookups say so", first, second)
				f.told("failover certain: false")
			}
		})
	}
}

func TestNoReplyCountsIfPartOfItsCheckIsLost(t *testing.T) {
	for _, lost := range []string{"pexpire", "info replication"} {
		onPrimary(t, func(f *fixture) {
			f.server.SetInfo(firstPrimary + " min_slaves_good_slaves:1")
			f.probe()
			f.server.SetFault(failing(lost, errReset))
			expect.Is(f, "a lookup without "+lost, f.lookUp("k").Err, errReset)
		})
	}
}

// A proxy would send it to the server of its first key.
func TestNoCommandOfSeveralKeysIsSentAgainToAServerThatTakesOnlyOne(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		f.probe()
		f.server.SetInfo(secondPrimary)
		f.server.SetFault(ofSeveralKeys(memredis.Refusal("CROSSSLOT Keys")))
		replies, _ := f.link.only.execute(f.Context(), &f.link.only.lookups, []wire.Call{echo(nil, "a"), echo(nil, "b"), echo(echoRead, "c")})
		expect.Same(f, "the errors", []error{replies[0].Err, replies[1].Err, replies[2].Err}, []error{errUnconfirmed, errUnconfirmed, nil})
	})
}

func TestOnlyWritesAreSentWhereReadsAreOfNoUse(t *testing.T) {
	for want, spoil := range map[error]func(*fixture){
		errRouter: func(f *fixture) { f.server.SetFault(failing(":probe", noScript)) },
		errBreakerOpen: func(f *fixture) {
			for range breakerFailures {
				f.link.only.noteFailure(errReset)
			}
		},
	} {
		onPrimary(t, func(f *fixture) {
			spoil(f)
			for _, script := range []*lua.Script{nil, echoRead} {
				expect.Same(f, "a read", f.link.Do(f.Context(), echo(script, "k")), Reply{Err: want})
			}
			expect.Same(f, "a write", f.link.Do(f.Context(), echo(echoWrite, "k")).Text, echoed("k"))
		})
	}
}

func TestARedirectToAPrimaryThatCannotBeUsedFailsOnlyItsOwnCalls(t *testing.T) {
	onCluster(t, func(c *cluster) {
		a := c.shard(addrA)
		c.a.SetFault(func(_ context.Context, cmd redis.Cmder) error {
			if keys := keysOf(cmd); keys != nil && keys[0] != keyOfA {
				return memredis.Refusal("MOVED 1 " + keys[0])
			}
			return nil
		})
		calls := []wire.Call{echo(nil, "127.0.0.1:3"), echo(nil, "127.0.0.1:4"), echo(nil, addrB), echo(nil, keyOfA)}
		for _, failure := range []error{errReset, nil} {
			c.b.SetFault(failing("eval", failure))
			replies, _ := a.execute(c.Context(), &a.lookups, calls)
			for i, want := range []error{errUnlisted, errUnlisted, failure, nil} {
				expect.Is(c, calls[i].Key, replies[i].Err, want)
			}
		}
	})
}
