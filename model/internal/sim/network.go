package sim

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

// Flush is long enough for a batch that is queued behind a held one to be sent.
const Flush = 3 * time.Millisecond

// Network joins instances to one Redis. It belongs to the bubble's root
// goroutine, and acts only while every other is blocked.
type Network struct {
	// OnRequest decides the fate of each request. Handshakes and subscriptions never reach it.
	OnRequest func(*Request)
	// OnRest is called when no request is left, and reports whether it set anything going.
	OnRest func() bool
	// OnMessage reports whether a published message goes on to an instance.
	OnMessage func(to *Instance, channel, message string) bool

	redis     Redis
	decoder   decoder
	written   chan struct{}
	instances []*Instance
	closing   sync.WaitGroup

	mu    sync.Mutex
	conns []*conn
}

// conn is a socket, and what the network knows of it.
type conn struct {
	*Socket
	from     *Instance
	channels []string
	stalled  []byte // messages that have yet to get through
}

// NewNetwork empties Redis. The caller sets the three functions, and defers Close.
func NewNetwork(redis Redis) *Network {
	n := &Network{redis: redis, written: make(chan struct{}, 1)}
	n.Do("flushall")
	return n
}

// Do runs a command of the test's own.
func (n *Network) Do(args ...string) Reply { return n.decoder.reply(n.redis.Do(n.publish, args...)) }

// Disconnect breaks every connection.
func (n *Network) Disconnect() {
	for _, in := range n.instances {
		in.Disconnect()
	}
}

// Wake makes Pass call OnRest now. Any goroutine may call it.
func (n *Network) Wake() { signal(n.written) }

// Pass moves time on, and serves the traffic meanwhile.
func (n *Network) Pass(d time.Duration) { n.PassUntil(d, func() bool { return false }) }

// PassUntil is Pass that stops early, and reports whether it did.
func (n *Network) PassUntil(limit time.Duration, done func() bool) bool {
	end := time.Now().Add(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		for busy := true; busy; busy = n.collect() || n.OnRest() {
			synctest.Wait()
			select {
			case <-n.written:
			default:
			}
		}
		if finished := done(); finished || !time.Now().Before(end) {
			return finished
		}
		select {
		case <-n.written:
		case <-timer.C:
		}
	}
}

// collect hands over the new requests, in an order that does not depend on the scheduler.
func (n *Network) collect() (found bool) {
	var requests []*Request
	n.mu.Lock()
	n.conns = slices.DeleteFunc(n.conns, func(c *conn) bool {
		sent, open := c.Take()
		if len(sent) > 0 {
			if found = true; !c.from.crashed {
				requests = append(requests, n.split(c, sent)...)
			}
		}
		return !open
	})
	n.mu.Unlock()
	if len(requests) > 1 {
		slices.SortStableFunc(requests, func(a, b *Request) int { return cmp.Compare(a.String(), b.String()) })
	}
	for _, r := range requests {
		n.OnRequest(r)
	}
	return found
}

// split answers what concerns only the connection, and returns the rest.
func (n *Network) split(c *conn, sent []byte) []*Request {
	r, known := &Request{From: c.from, conn: c}, true
	for reader := n.decoder.reset(sent); len(sent) > 0; {
		frame := must(reader.ReadCommand())
		sent = sent[len(frame.Raw):]
		command, ok := parse(r, texts(frame))
		switch known = known && ok; {
		case command.Name == "subscribe":
			for _, channel := range command.args[1:] {
				c.channels = append(c.channels, channel)
				c.push(fmt.Appendf(nil, "*3\r\n%s%s:%d\r\n", Bulk("subscribe"), Bulk(channel), len(c.channels)))
			}
		case command.Name == "ping" && c.channels != nil:
			c.push(resp.AppendCommand(nil, "pong", ""))
		default:
			r.Commands = append(r.Commands, command)
		}
	}
	if !known { // as after SCRIPT FLUSH: the same request comes again, with the scripts' text
		for _, command := range r.Commands {
			if command.IsCheck() {
				c.Receive(command.Run().Raw)
			} else {
				c.Receive(noScript)
			}
		}
	}
	if !known || r.Commands == nil {
		return nil
	}
	return []*Request{r}
}

func (n *Network) connsOf(in *Instance) []*conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.conns), func(c *conn) bool { return c.from != in || !c.Open() })
}

func (n *Network) publish(channel, message string) (listeners int) {
	for _, in := range n.instances {
		for _, c := range n.connsOf(in) {
			if slices.Contains(c.channels, channel) {
				if listeners++; n.OnMessage(in, channel, message) {
					c.push(resp.AppendCommand(nil, "message", channel, message))
				}
			}
		}
	}
	return listeners
}

func (c *conn) push(frame []byte) {
	if c.from.deaf {
		c.stalled = append(c.stalled, frame...)
	} else {
		c.Receive(frame)
	}
}

// Close crashes every instance, and waits for its goroutines.
func (n *Network) Close() {
	for _, in := range n.instances {
		in.Crash()
	}
	n.closing.Wait()
}
