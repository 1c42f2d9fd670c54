package sim

import (
	"net"
	"slices"

	"github.com/resicache/resicache-go/internal/resp"
)

// Remote is a real server, on its own clock. The bubble's time stands still
// while a command waits on the socket.
type Remote struct {
	conn   net.Conn
	reader *resp.Reader
}

// NewRemote takes a connection made outside any bubble. Only the channels that
// match the pattern are relayed, and scripts count this connection as their one listener.
func NewRemote(conn net.Conn, pattern string) *Remote {
	r := &Remote{conn: conn, reader: resp.NewReader(conn)}
	r.Do(nil, "hello", "3") // under RESP3 a subscriber may still run commands
	must(conn.Write(resp.AppendCommand(nil, "psubscribe", pattern)))
	must(r.reader.Read())
	return r
}

// Do implements Redis. Servers differ in whether a command's own messages come
// before its reply or after, so a PING marks the end of both.
func (r *Remote) Do(publish func(channel, message string) int, args ...string) (reply []byte) {
	must(r.conn.Write(resp.AppendCommand(resp.AppendCommand(nil, args...), "ping")))
	for {
		switch frame := must(r.reader.Read()); {
		case frame.Type == resp.Push:
			publish(string(frame.Elems[2]), string(frame.Elems[3]))
		case reply == nil:
			reply = slices.Clone(frame.Raw)
		default:
			return reply
		}
	}
}
