package servers

import (
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/internal/sim"
)

// Node is one Redis server.
type Node struct {
	sim.Status // its identity is new whenever it becomes a primary
	Addr       string
	Shard      *Shard
	// PromotedAt is when it took over from another primary, if it did.
	PromotedAt time.Time

	Full          bool // it is at its maxmemory
	LacksReplicas bool // it has fewer than it needs

	all     *Deployment
	data    *keyspace
	scripts map[string]bool // by SHA
}

// Session is the state of one connection.
type Session struct{ asking bool }

// running is the script that a node is in the middle of.
type running struct {
	node    *Node
	asking  bool
	written bool // a full server then lets it go on
}

// FlushScripts is SCRIPT FLUSH.
func (n *Node) FlushScripts() { clear(n.scripts) }

// KeysOf returns the keys of a client's command, whose name is in lower case.
func KeysOf(args []string) []string {
	switch args[0] {
	case "eval", "evalsha":
		return args[3 : 3+number(args[2])]
	case "mget":
		return args[1:]
	case "get", "pexpire":
		return args[1:2]
	}
	return nil
}

// Do runs a client's command, whose name is in lower case, and returns the reply as RESP.
func (n *Node) Do(s *Session, args []string) []byte {
	asking := s.asking
	s.asking = args[0] == "asking"
	if redirect := n.redirect(KeysOf(args), asking); redirect != "" {
		return sim.Failure(redirect)
	}
	switch args[0] {
	case "eval", "evalsha":
		return n.eval(args, asking)
	case "mget":
		return n.mget(args[1:])
	case "scan":
		return n.scan(args[1], args[3])
	case "cluster":
		return sim.Bulk(n.clusterNodes())
	case "asking":
		return okay
	}
	return n.run(args[0], args[1:], &running{})
}

func (n *Node) eval(args []string, asking bool) []byte {
	if args[0] == "eval" {
		n.scripts[n.all.SHAOf(args[1])] = true
	} else if !n.scripts[args[1]] {
		return sim.Failure("NOSCRIPT No matching script. Please use EVAL.")
	}
	n.all.running = running{node: n, asking: asking}
	return n.all.Scripts.Eval(args)
}

// call is redis.call.
func (r *running) call(args []string) []byte {
	name := strings.ToLower(args[0])
	if _, hasKey := commands[name]; hasKey && name != "bitop" && r.node.redirect(args[1:2], r.asking) != "" {
		return sim.Failure("ERR Script attempted to access a non local key in a cluster node")
	}
	return r.node.run(name, args[1:], r)
}

func (n *Node) run(name string, args []string, within *running) []byte {
	switch name {
	case "time":
		micros := n.all.Now().UnixMicro()
		return resp.AppendCommand(nil, strconv.FormatInt(micros/1e6, 10), strconv.FormatInt(micros%1e6, 10))
	case "info":
		return n.Info()
	case "publish":
		return integer(n.all.Publish(n, args[0], args[1]))
	}
	c, known := commands[name]
	if !known {
		return sim.Failure("ERR unknown command '" + name + "'")
	}
	r := n.Get(args[0])
	switch {
	case c.effect != reads && n.Role != sim.Primary:
		return sim.Replica.Refusal()
	case c.effect != reads && n.LacksReplicas:
		return sim.Refusing.Refusal()
	case c.effect == grows && n.Full && !within.written:
		return sim.Failure("OOM command not allowed when used memory > 'maxmemory'.")
	case r.Exists && c.kind != anyKind && (c.kind == hash) != (r.Fields != nil):
		return sim.Failure("WRONGTYPE Operation against a key holding the wrong kind of value")
	}
	within.written = within.written || c.effect != reads
	return c.run(n, args[0], r, args[1:])
}

func (n *Node) mget(keys []string) []byte {
	reply := arrayOf(len(keys))
	for _, key := range keys {
		r := n.Get(key)
		reply = append(reply, bulkIf(r.Exists && r.Fields == nil, r.Text)...)
	}
	return reply
}
