package proxy

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

// standIn is sent in place of a command that must not run. The server refuses it in every mode, so
// its one reply holds the command's place in the pipeline, and a transaction around it aborts.
var standIn = resp.AppendCommand(nil, "CHAOS-PROXY-FAULT")

const maxLate = 512 // with this many commands held, rules that would hold another do not fire

type requests struct {
	*stream
	sent    int
	inMulti bool
	session []sessionCommand // in the order sent
	logged  *entry           // the current command
}

// A sessionCommand is the latest HELLO, AUTH or SELECT: a late command's connection repeats them.
type sessionCommand struct {
	name string
	raw  []byte
}

func (c *conn) forwardRequests() {
	r := requests{stream: newStream(c, c.client, c.server)}
	for r.forward() {
	}
	// A client that has only stopped sending still gets its replies. Errors mean that the connection is gone.
	r.flush()
	_ = c.server.(interface{ CloseWrite() error }).CloseWrite()
	timer := time.AfterFunc(ioTimeout, c.close)
	<-c.ctx.Done()
	timer.Stop()
}

// forward handles one request, and reports whether to go on.
func (r *requests) forward() bool {
	frame, err := r.in.ReadCommand()
	if errors.Is(err, resp.ErrProtocol) {
		r.send(standIn, note{refusal: "-ERR proxy: " + err.Error() + "\r\n"})
		r.discard()
	}
	if err != nil {
		return false
	}
	command := r.parse(frame, false)
	command.InTransaction = r.inMulti || command.Name == "MULTI"
	r.inMulti = command.InTransaction && command.Name != "EXEC" && command.Name != "DISCARD"
	r.conn.proxy.scripts.learn(command)
	if command.opensSession() {
		r.session = slices.DeleteFunc(r.session, func(s sessionCommand) bool { return s.name == command.Name })
		r.session = append(r.session, sessionCommand{command.Name, slices.Clone(frame.Raw)})
	}
	var n note
	if changesSubscriptions(command.Name) {
		n.name, n.args = command.Name, len(command.Args)
	}
	a := r.conn.proxy.fire(command)
	r.logged = r.conn.tap.arrive(command, r.arrived, a)
	if a == nil {
		r.send(frame.Raw, n)
		return true
	}
	if a.rule.deliversLate() {
		r.deliverLate(a, frame.Raw)
	}
	switch a.rule.Fault {
	case Latency:
		r.hold(a)
		r.send(frame.Raw, n)
	case Duplicate:
		r.send(frame.Raw, n)
		if !a.rule.deliversLate() {
			n.drop = true
			r.send(frame.Raw, n)
		}
	case DropRequest, DeliverLate:
		r.send(standIn, note{fault: a})
		r.discard()
		return false
	case Reset:
		r.flush()
		reset(r.conn.client)
		return false
	case BlackholeRequests:
		r.swallow(a)
		return false
	case Loading, ReadOnly, OOM, NoScript, Substitute:
		r.send(standIn, note{fault: a})
	default:
		n.fault = a
		r.send(frame.Raw, n)
	}
	return true
}

func (r *requests) send(raw []byte, n note) {
	if n != (note{}) {
		n.seq = r.sent
		if !r.conn.notes.push(n) {
			r.conn.close()
			return
		}
	}
	if !n.drop && !bytes.Equal(raw, standIn) {
		r.conn.tap.forward(r.logged, r.command.Name, r.sent)
	}
	r.sent++
	r.write(raw)
}

// deliverLate runs a command after a's Delay. It connects at once, so that, like a packet in
// flight, the command is lost if the server restarts meanwhile.
func (r *requests) deliverLate(a *Active, raw []byte) {
	p, upstream := r.conn.proxy, r.conn.upstream
	tap, original := &r.conn.tap, r.logged
	var request []byte
	for _, s := range r.session {
		request = append(request, s.raw...)
	}
	request, replies := append(request, raw...), len(r.session)+1
	p.running.Go(func() {
		defer a.late.Done()
		defer func() { <-p.late }()
		server, err := p.dial(p.ctx, upstream)
		if err != nil {
			return
		}
		defer server.Close()
		defer context.AfterFunc(p.ctx, func() { server.Close() })()
		sleep(a.ctx, a.rule.Delay)
		if p.ctx.Err() != nil || server.SetDeadline(time.Now().Add(ioTimeout)) != nil {
			return
		}
		logged := tap.late(original)
		var reply resp.Frame
		_, err = server.Write(request)
		for in := resp.NewReader(server); err == nil && replies > 0; replies-- {
			reply, err = in.Read()
		}
		if err == nil && logged != nil {
			tap.log.answered(logged, replyTexts(reply), reply.Type == '-')
		}
	})
}
