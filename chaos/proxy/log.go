package proxy

import (
	"sync"
	"time"
)

// An Exchange is one command and its reply, as a Log keeps them. Its keys, its arguments and its reply are each cut to 16 KiB and 256 elements.
type Exchange struct {
	Client int      // the proxy's Options.Client
	Name   string   // in upper case
	Script string   // what a script calls itself, or else the commands in it, or else the start of its SHA-1
	Keys   []string // see Command.Keys
	Args   []string // all of them; for a script, those after its keys
	Fault  Fault    // that fired on it, if any
	// Arrived is when it reached the proxy, and Forwarded when it went on to the server: zero if it never did.
	// It ran between that and Answered.
	Arrived, Forwarded, Answered time.Time
	// Reply has the elements of the server's reply, or the one of a scalar, with Null for a null or a
	// nested aggregate. It is nil if the proxy saw no reply.
	Reply   []string
	Refused bool // the reply is an error
}

// Null stands for a null in Exchange.Reply.
const Null = "(nil)"

// A Log keeps the latest commands that name a key, and FLUSHALL and FLUSHDB, for any number of proxies.
// It is safe for concurrent use.
type Log struct {
	limit int

	mu      sync.Mutex
	entries []*entry // oldest first
	bytes   int
	dropped time.Time         // when the last one that did not fit arrived
	scripts map[string]string // by SHA-1
}

type entry struct {
	Exchange
	sha   string
	bytes int // 0 once it has left the log
}

// NewLog returns a Log that holds about limit bytes, and drops its oldest commands to stay within them.
func NewLog(limit int) *Log { return &Log{limit: limit, scripts: map[string]string{}} }

// Take empties the log. It returns the commands in the order of their arrival, and the time up to which
// some were dropped, which is zero if none was.
func (l *Log) Take() (exchanges []Exchange, droppedUntil time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	exchanges, droppedUntil = make([]Exchange, len(l.entries)), l.dropped
	for i, e := range l.entries {
		exchanges[i] = e.Exchange
		if name, known := l.scripts[e.sha]; known { // only now, as any client may have loaded it
			exchanges[i].Script = name
		}
		e.bytes = 0
	}
	l.entries, l.bytes, l.dropped = nil, 0, time.Time{}
	return exchanges, droppedUntil
}

func (l *Log) add(e *entry) {
	const overhead = 288 // the entry itself
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, e)
	l.grow(e, overhead+sizeOf(e.Keys)+sizeOf(e.Args))
}

func (l *Log) forwarded(e *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Forwarded = time.Now()
}

func (l *Log) answered(e *entry, reply []string, refused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.bytes > 0 {
		e.Reply, e.Refused, e.Answered = reply, refused, time.Now()
		l.grow(e, sizeOf(reply))
	}
}

func (l *Log) grow(e *entry, bytes int) {
	e.bytes += bytes
	l.bytes += bytes
	for l.bytes > l.limit && len(l.entries) > 0 {
		oldest := l.entries[0]
		l.entries[0] = nil
		l.entries = l.entries[1:]
		l.bytes -= oldest.bytes
		l.dropped, oldest.bytes = oldest.Arrived, 0
	}
}

func (l *Log) learn(source []byte) {
	sha := shaOf(source)
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.scripts[sha]; !known && len(l.scripts) < maxScripts {
		l.scripts[sha] = describeScript(source, sha)
	}
}

const stringHeader = 16

func sizeOf(texts []string) (bytes int) {
	for _, text := range texts {
		bytes += stringHeader + len(text)
	}
	return bytes
}
