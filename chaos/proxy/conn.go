package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

// A conn joins a client to a server. One goroutine forwards requests and another replies.
type conn struct {
	proxy          *Proxy
	upstream       string
	client, server net.Conn
	ctx            context.Context
	close          context.CancelFunc
	notes          notes
	tap            tap
	subscribed     atomic.Bool
}

func (p *Proxy) serve(client net.Conn, upstream string) {
	server, err := p.dial(p.ctx, upstream)
	if err != nil {
		reset(client)
		return
	}
	if p.opts.TLS != nil {
		client = tls.Server(client, p.opts.TLS)
	}
	c := &conn{proxy: p, upstream: upstream, client: client, server: server, tap: tap{log: p.opts.Log, client: p.opts.Client}}
	c.ctx, c.close = context.WithCancel(p.ctx)
	var both sync.WaitGroup
	both.Go(c.forwardRequests)
	both.Go(c.forwardReplies)
	<-c.ctx.Done()
	client.Close()
	server.Close()
	both.Wait()
}

func reset(c net.Conn) {
	if encrypted, ok := c.(*tls.Conn); ok {
		c = encrypted.NetConn()
	}
	_ = c.(*net.TCPConn).SetLinger(0) // fails only if c is closed already
	c.Close()
}

// A stream is one direction of a conn. It writes only when it is about to wait, so a pipeline
// costs as few system calls as it arrived in. A failed write surfaces at the next read.
type stream struct {
	conn    *conn
	from    io.Reader
	in      *resp.Reader
	out     *bufio.Writer
	arrived time.Time // of the bytes last read
	command Command
	names   map[string]string
}

func newStream(c *conn, from io.Reader, to io.Writer) *stream {
	s := &stream{conn: c, from: from, out: bufio.NewWriterSize(to, resp.MaxLine), names: map[string]string{}}
	s.in = resp.NewReader(s)
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	if err := s.out.Flush(); err != nil {
		return 0, err
	}
	n, err := s.from.Read(p)
	s.arrived = time.Now()
	return n, err
}

func (s *stream) write(p []byte) { _, _ = s.out.Write(p) }

func (s *stream) flush() { _ = s.out.Flush() }

// hold waits out a's Delay. It counts from arrival, so that the commands of a pipeline share one delay.
func (s *stream) hold(a *Active) {
	if wait := time.Until(s.arrived.Add(a.rule.Delay)); wait > 0 {
		s.flush()
		ctx, cancel := context.WithCancel(s.conn.ctx)
		defer cancel()
		defer context.AfterFunc(a.ctx, cancel)()
		sleep(ctx, wait)
	}
}

// swallow discards the rest of the stream. The connection cannot resume, so removing a closes it.
func (s *stream) swallow(a *Active) {
	defer context.AfterFunc(a.ctx, s.conn.close)()
	s.discard()
}

func (s *stream) discard() {
	s.flush()
	_, _ = io.Copy(io.Discard, s.from)
}

// parse views a non-empty aggregate as a Command, valid until the next call.
func (s *stream) parse(f resp.Frame, push bool) *Command {
	s.command = Command{
		Name: s.upper(f.Elems[0]), Args: f.Elems[1:], Upstream: s.conn.upstream,
		Push: push, Subscribed: s.conn.subscribed.Load(), scripts: &s.conn.proxy.scripts,
	}
	return &s.command
}

// upper remembers the few names that a connection uses, so that a command allocates nothing.
func (s *stream) upper(name []byte) string {
	const maxNames, maxName = 64, 32
	upper, ok := s.names[string(name)]
	if !ok {
		upper = strings.ToUpper(string(name))
		if len(s.names) < maxNames && len(name) <= maxName {
			s.names[string(name)] = upper
		}
	}
	return upper
}

// A note tells the reply side about a request whose reply needs care. Ordinary requests leave none.
type note struct {
	seq     int     // which request of the connection, from 0
	name    string  // the command, if it changes subscriptions
	args    int     // how many channels it names
	fault   *Active // what to do to the reply
	drop    bool    // the request was a duplicate
	refusal string  // the request was malformed: answer with this and hang up
}

const maxNotes = 1 << 18 // a client with more of them unanswered is disconnected

type notes struct {
	mu    sync.Mutex
	queue []note
}

func (n *notes) push(next note) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queue = append(n.queue, next)
	return len(n.queue) <= maxNotes
}

// at returns the note on request seq, or the zero note, and forgets earlier ones.
func (n *notes) at(seq int) note {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.queue) > 0 && n.queue[0].seq < seq {
		n.queue = n.queue[1:]
	}
	if len(n.queue) > 0 && n.queue[0].seq == seq {
		return n.queue[0]
	}
	return note{}
}
