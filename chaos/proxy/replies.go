package proxy

import (
	"strings"

	"github.com/resicache/resicache-go/internal/resp"
)

type replies struct {
	*stream
	answered      int                        // requests whose replies are complete
	owed          int                        // confirmations still to come for the current request
	subscriptions map[string]map[string]bool // by family, then channel
	resp3         bool                       // by the latest confirmation; if so, an array is always a reply
}

func newReplies(s *stream) *replies {
	return &replies{stream: s, subscriptions: map[string]map[string]bool{}}
}

func (c *conn) forwardReplies() {
	defer c.close()
	r := newReplies(newStream(c, c.server, c.client))
	for r.forward() {
	}
	r.flush()
}

// forward handles one frame from the server, and reports whether to go on.
func (r *replies) forward() bool {
	frame, err := r.in.Read()
	if err != nil {
		return false
	}
	n := r.conn.notes.at(r.answered)
	if seq := r.answered; r.account(frame, n) {
		n = note{fault: r.conn.proxy.fire(r.parse(frame, true))}
	} else {
		r.conn.tap.answer(seq, frame)
	}
	switch {
	case n.refusal != "":
		r.write([]byte(n.refusal))
		return false
	case n.fault != nil:
		return r.apply(n.fault, frame.Raw)
	case !n.drop:
		r.write(frame.Raw)
	}
	return true
}

func (r *replies) apply(a *Active, raw []byte) bool {
	switch a.rule.Fault {
	case ReplyLatency:
		r.hold(a)
		r.write(raw)
	case CutReply:
		r.write(raw[:len(raw)/2])
		r.hold(a)
		return false
	case DropRequest, DropReply:
		r.hold(a)
		return false
	case DeliverLate:
		return false
	case BlackholeReplies:
		r.swallow(a)
		return false
	case BlackholePubSub:
	case Substitute:
		r.write(resp.AppendCommand(nil, a.rule.Reply...))
	default:
		r.write([]byte(errorReplies[a.rule.Fault]))
	}
	return true
}

// account pairs a frame with the current request, whose note is n, unless it is a push.
// SUBSCRIBE and its kin get a confirmation for each channel, and in RESP2 a push looks like a reply.
func (r *replies) account(f resp.Frame, n note) (push bool) {
	maybePush := f.Type == resp.Push || f.Type == resp.Array && (n.name != "" || !r.resp3 && r.conn.subscribed.Load())
	var kind string
	if maybePush && len(f.Elems) > 0 {
		kind = r.upper(f.Elems[0])
	}
	switch {
	case kind != "RESET" && changesSubscriptions(kind) && len(f.Elems) == 3:
		r.resp3 = f.Type == resp.Push
		before := r.track(kind, string(f.Elems[1]))
		if kind != n.name { // the server's own doing, as when a slot moves
			return true
		}
		if r.owed == 0 {
			if r.owed = n.args; n.args == 0 {
				r.owed = max(before, 1)
			}
		}
		if r.owed--; r.owed > 0 {
			return false
		}
	case kind == "MESSAGE" || kind == "PMESSAGE" || kind == "SMESSAGE" || f.Type == resp.Push && kind != "":
		return true
	case n.name == "RESET" && f.Type == '+':
		clear(r.subscriptions)
		r.conn.subscribed.Store(false)
	}
	r.answered, r.owed = r.answered+1, 0
	return false
}

// track applies a confirmation, and returns how many subscriptions its family had before.
func (r *replies) track(kind, channel string) int {
	family := strings.Replace(kind, "UN", "", 1)
	channels := r.subscriptions[family]
	before := len(channels)
	if channels == nil {
		channels = map[string]bool{}
		r.subscriptions[family] = channels
	}
	if kind == family {
		channels[channel] = true
	} else if delete(channels, channel); len(channels) == 0 {
		delete(r.subscriptions, family)
	}
	r.conn.subscribed.Store(len(r.subscriptions) > 0)
	return before
}

func changesSubscriptions(name string) bool {
	switch name {
	case "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE", "RESET":
		return true
	}
	return false
}
