package system

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// mostCommands ends a run in which the stores never stop sending.
const mostCommands = 300_000

// network carries requests, replies and messages between instances and servers.
type network struct {
	rules      []*rule
	messageLag time.Duration // of every message
	source     bytes.Reader
	reader     *resp.Reader

	serversHarmedUntil time.Time
	calmFrom           time.Time // no fault is felt by any instance after this
}

// conn is one connection. It keeps the order of what it carries, in each direction.
type conn struct {
	*sim.Socket
	from      *instance
	node      *servers.Node
	session   servers.Session
	channels  []string
	silent    bool      // it has lost a request or a reply, and so all that follows
	lastSent  time.Time // when the server gets the last request
	lastHeard time.Time // and the client the last reply
}

// request is what a client wrote in one go.
type request struct {
	conn     *conn
	commands []*command
	identity string // of the node, when it was sent
	replies  []byte
}

func (w *world) dialer(in *instance) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, _, addr string) (net.Conn, error) {
		if !w.redis.IsCluster() {
			addr = (*in.slots.Load())[0].Nodes[0].Addr
		}
		c := &conn{from: in}
		c.Socket = sim.NewSocket(func(data []byte) { w.post(requestSent, in.name+addr+sortKey(data), func() { w.collect(c) }) })
		w.post(dialed, in.name, func() { w.accept(c, addr) })
		return c, nil
	}
}

// sortKey is the start of a request, which tells most from any other that an instance sends at the same time.
func sortKey(data []byte) string { return string(data[:min(len(data), 100)]) }

func (w *world) accept(c *conn, addr string) {
	c.node = w.redis.Node(addr)
	c.from.conns = append(only(c.from.conns, (*conn).Open), c)
	if c.node.Role == sim.Down || c.from.crashed {
		c.Cut()
	}
}

// disconnect breaks the instance's connections to a node or, given none, to any.
func (in *instance) disconnect(node *servers.Node) {
	for _, c := range in.conns {
		if node == nil || c.node == node {
			c.Cut()
		}
	}
}

func (in *instance) subscriptions() []*conn {
	return only(in.conns, func(c *conn) bool { return c.channels != nil && c.Open() })
}

// collect takes a request from a connection, and decides its fate.
func (w *world) collect(c *conn) {
	sent, _ := c.Take()
	if len(sent) == 0 || c.from.crashed || c.silent {
		return
	}
	r := &request{conn: c, identity: c.node.Identity}
	w.source.Reset(sent)
	for left := len(sent); left > 0; {
		frame := must(w.reader.ReadCommand())
		left -= len(frame.Raw)
		r.commands = append(r.commands, w.parse(c, frame))
	}
	w.Commands += len(r.commands)
	if w.Commands > mostCommands {
		w.violate("P5", "", "the stores have sent %d commands, and go on", w.Commands)
	}
	w.noteSent(r)
	w.route(r)
}

// latency is that of one trip with no fault.
func (w *world) latency(in *instance) time.Duration { return in.dice.between(w.Latency/5, w.Latency) }

// send has the server get a request after a delay, unless it has been restarted by then.
func (w *world) send(r *request, delay time.Duration, arrived func()) {
	c := r.conn
	c.lastSent = later(c.lastSent, time.Now().Add(w.latency(c.from)+delay))
	w.at(c.lastSent, func() {
		if w.reaches(r) {
			arrived()
		} else {
			c.Cut()
		}
	})
}

// reaches reports whether the process that a request was sent to is still there.
func (w *world) reaches(r *request) bool {
	return r.conn.node.Role != sim.Down && (r.conn.node.Identity == r.identity || !w.NoInfo && r.conn.Open())
}

// execute runs some of a request's commands.
func (w *world) execute(r *request, commands []*command) {
	for _, cmd := range commands {
		r.replies = append(r.replies, w.run(r.conn, cmd)...)
	}
}

// reply has the client get a request's replies after a delay.
func (w *world) reply(r *request, delay time.Duration) {
	w.deliver(r.conn, r.replies, delay, func() { w.noteAnswered(r) })
}

func (w *world) deliver(c *conn, data []byte, delay time.Duration, delivered func()) {
	c.lastHeard = later(c.lastHeard, time.Now().Add(w.latency(c.from)+delay))
	w.at(c.lastHeard, func() {
		if c.Open() && !c.silent {
			c.Receive(data)
			delivered()
		}
	})
}

// serve runs a command on its node.
func (c *conn) serve(args []string) (reply []byte) {
	switch args[0] {
	case "subscribe":
		for _, channel := range args[1:] {
			c.channels = append(c.channels, channel)
			reply = slices.Concat(reply, []byte("*3\r\n"), sim.Bulk("subscribe"), sim.Bulk(channel), []byte(":"+strconv.Itoa(len(c.channels))+"\r\n"))
		}
		return reply
	case "scan":
		if c.from.blindScans {
			args = []string{"scan", args[1], "match", "nothing*"}
		}
	case "ping":
		return resp.AppendCommand(nil, "pong", "")
	}
	return c.node.Do(&c.session, args)
}

// publish reaches the subscribers of every node, except across the partition that keeps an old primary going.
func (w *world) publish(from *servers.Node, channel, message string) (own int) {
	isOld := func(n *servers.Node) bool { return n.Role == sim.Primary && n != n.Shard.Primary }
	kind, _, _ := strings.Cut(strings.TrimPrefix(channel, "rc:{#}:0:"), ":")
	for _, in := range w.started {
		for _, c := range in.conns {
			if !slices.Contains(c.channels, channel) || !c.Open() || c.node != from && (isOld(c.node) || isOld(from)) {
				continue
			}
			if c.node == from {
				own++
			}
			w.routeMessage(c, kind, resp.AppendCommand(nil, "message", channel, message))
		}
	}
	return own
}
