package router

import (
	"context"
	"net"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

const dialTimeout = 5 * time.Second

// A conn serves one client, a command at a time, over connections to the servers that are its own.
type conn struct {
	router  *Router
	ctx     context.Context // its end closes every connection
	servers map[int]serverConn
}

type serverConn struct {
	net.Conn
	replies *resp.Reader
}

// serve hangs up on a client that sends a malformed command, or whose server fails.
func (r *Router) serve(client net.Conn) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { client.Close() })
	c := &conn{router: r, ctx: ctx, servers: map[int]serverConn{}}
	commands := resp.NewReader(client)
	for {
		command, err := commands.ReadCommand()
		if err != nil {
			return
		}
		reply, err := c.answer(command)
		if err != nil {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// ask runs a command on a server. The reply is valid until that server is asked again.
func (c *conn) ask(server int, command []byte) (resp.Frame, error) {
	upstream, err := c.connect(server)
	if err != nil {
		return resp.Frame{}, err
	}
	if _, err := upstream.Write(command); err != nil {
		return resp.Frame{}, err
	}
	c.router.count(func(s *Stats) { s.Forwarded[server]++ })
	return upstream.replies.Read()
}

func (c *conn) connect(server int) (serverConn, error) {
	if upstream, ok := c.servers[server]; ok {
		return upstream, nil
	}
	dialed, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(c.ctx, "tcp", c.router.opts.Servers[server])
	if err != nil {
		return serverConn{}, err
	}
	context.AfterFunc(c.ctx, func() { dialed.Close() })
	c.servers[server] = serverConn{dialed, resp.NewReader(dialed)}
	return c.servers[server], nil
}
