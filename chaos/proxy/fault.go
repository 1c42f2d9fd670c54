package proxy

// A Fault is what a Rule does to a command.
type Fault string

// Faults of the network. Delay is the Rule's.
const (
	// Latency holds the request, and those behind it, until Delay after it arrived. It needs a Delay.
	Latency Fault = "latency"
	// ReplyLatency runs the command at once and holds its reply likewise. It also acts on pushes.
	ReplyLatency Fault = "reply-latency"
	// DropRequest loses the command and those behind it. The connection is silent for Delay, then closes.
	DropRequest Fault = "drop-request"
	// DropReply runs the command and loses its reply. The connection is silent for Delay, then closes.
	DropReply Fault = "drop-reply"
	// DeliverLate closes the connection as DropRequest does, at once, yet the command runs after
	// Delay, on a connection of its own with the same user and database. It needs a Delay.
	// At most 512 commands are held at once; beyond that the rule does not fire.
	DeliverLate Fault = "deliver-late"
	// Duplicate runs the command twice and returns the first reply. With a Delay, the copy is delivered late.
	Duplicate Fault = "duplicate"
	// CutReply runs the command and sends half of its reply. The connection is silent for Delay, then closes.
	CutReply Fault = "cut-reply"
	// Reset answers the command with a TCP reset, and does not run it.
	Reset Fault = "reset"
	// BlackholeRequests swallows the command and all that its connection sends later.
	// The connection stays open until the rule is removed.
	BlackholeRequests Fault = "blackhole-requests"
	// BlackholeReplies swallows the reply and all that its connection receives later; commands still
	// run. The connection stays open until the rule is removed. It also acts on pushes.
	BlackholeReplies Fault = "blackhole-replies"
	// BlackholePubSub swallows pushes alone. Replies, PONGs included, still flow, and the connection
	// outlives the rule, so nothing tells the client what it missed.
	BlackholePubSub Fault = "blackhole-pubsub"
)

// Faults that answer with a server's error and do not run the command. Inside MULTI they abort the
// transaction. Unless a rule names the Command, they spare HELLO, AUTH, SELECT and CLIENT, as Redis does.
const (
	Loading  Fault = "loading"
	ReadOnly Fault = "readonly"
	OOM      Fault = "oom"
	NoScript Fault = "noscript" // acts only on EVALSHA and EVALSHA_RO
)

// Substitute answers with Rule.Reply, as a server with old knowledge might, and does not run the command.
// Inside MULTI it aborts the transaction.
const Substitute Fault = "substitute"

var errorReplies = map[Fault]string{
	Loading:  "-LOADING Redis is loading the dataset in memory\r\n",
	ReadOnly: "-READONLY You can't write against a read only replica.\r\n",
	OOM:      "-OOM command not allowed when used memory > 'maxmemory'.\r\n",
	NoScript: "-NOSCRIPT No matching script. Please use EVAL.\r\n",
}

// Faults lists every fault.
func Faults() []Fault {
	return []Fault{
		Latency, ReplyLatency, DropRequest, DropReply, DeliverLate, Duplicate, CutReply, Reset,
		BlackholeRequests, BlackholeReplies, BlackholePubSub, Loading, ReadOnly, OOM, NoScript, Substitute,
	}
}

func (f Fault) needsDelay() bool { return f == Latency || f == ReplyLatency || f == DeliverLate }

func (f Fault) takesDelay() bool {
	return f.needsDelay() || f == DropRequest || f == DropReply || f == Duplicate || f == CutReply
}

// actsOn reports whether f can happen to c. named says that the rule asked for this command by name.
func (f Fault) actsOn(c *Command, named bool) bool {
	if c.Push {
		return f == BlackholePubSub || f == BlackholeReplies || f == ReplyLatency
	}
	switch f {
	case BlackholePubSub:
		return false
	case NoScript:
		return c.bySHA()
	case Loading, ReadOnly, OOM, Substitute:
		return named || !c.opensSession() && c.Name != "CLIENT"
	}
	return true
}
