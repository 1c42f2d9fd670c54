package proxy

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
)

const (
	maxLogged         = 16 << 10 // see Exchange
	maxUnanswered     = 1024     // on one connection; further commands are logged without their replies
	shortSHA, longSHA = 8, 40
)

// A tap logs the commands of one connection, and pairs them with their replies. Without a log it does nothing.
type tap struct {
	log    *Log
	client int

	mu         sync.Mutex
	unanswered []tapped // in the order sent
	queued     []*entry // since MULTI, with nil for those that are not logged
}

type tapped struct {
	seq   int
	entry *entry // nil if it is not logged
	name  string
}

// arrive logs a command on which a fires, or none does. It returns nil for one that is not logged.
func (t *tap) arrive(c *Command, at time.Time, a *Active) *entry {
	if t.log == nil {
		return nil
	}
	if source := c.source(); source != nil {
		t.log.learn(source)
	}
	keys := slices.Collect(c.Keys())
	if changesSubscriptions(c.Name) || len(keys) == 0 && c.Name != "FLUSHALL" && c.Name != "FLUSHDB" {
		return nil // which also keeps passwords out
	}
	e := &entry{Exchange: Exchange{Client: t.client, Name: c.Name, Keys: texts(keys), Arrived: at}, sha: c.ScriptSHA()}
	args := c.Args
	switch {
	case e.sha != "":
		e.sha = strings.Clone(e.sha[:min(len(e.sha), longSHA)])
		e.Script, args = e.sha[:min(len(e.sha), shortSHA)], args[2+len(keys):]
	case c.Name == "FCALL" || c.Name == "FCALL_RO":
		e.Script, args = string(args[0][:min(len(args[0]), maxScriptName)]), args[2+len(keys):]
	}
	e.Args = texts(args)
	if a != nil {
		e.Fault = a.rule.Fault
	}
	t.log.add(e)
	return e
}

// forward notes that a command goes to the server as request seq of the connection.
func (t *tap) forward(e *entry, name string, seq int) {
	if t.log == nil {
		return
	}
	if e != nil {
		t.log.forwarded(e)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.unanswered) < maxUnanswered {
		t.unanswered = append(t.unanswered, tapped{seq, e, name})
	}
}

// answer notes the reply to request seq.
func (t *tap) answer(seq int, reply resp.Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.unanswered) == 0 || t.unanswered[0].seq != seq {
		return
	}
	request := t.unanswered[0]
	t.unanswered = t.unanswered[1:]
	switch {
	case string(reply.Raw) == "+QUEUED\r\n":
		if len(t.queued) < maxUnanswered {
			t.queued = append(t.queued, request.entry)
		}
	case request.name == "EXEC" || request.name == "DISCARD":
		t.endTransaction(reply)
	case request.entry != nil:
		t.log.answered(request.entry, replyTexts(reply), reply.Type == '-')
	}
}

// endTransaction gives each queued command its part of the reply to EXEC. They ran now, or not at all.
func (t *tap) endTransaction(reply resp.Frame) {
	ran := reply.Type == resp.Array && len(reply.Elems) >= len(t.queued)
	for i, e := range t.queued {
		switch {
		case e == nil:
		case ran:
			t.log.forwarded(e)
			t.log.answered(e, texts(reply.Elems[i:i+1]), false)
		default:
			t.log.answered(e, []string{"the transaction was aborted"}, true)
		}
	}
	t.queued = nil
}

// late logs the copy of a command that is delivered now.
func (t *tap) late(original *entry) *entry {
	if original == nil {
		return nil
	}
	o := &original.Exchange // of which these fields never change
	e := &entry{sha: original.sha, Exchange: Exchange{
		Client: o.Client, Name: o.Name, Script: o.Script, Keys: o.Keys, Args: o.Args, Fault: o.Fault, Arrived: o.Arrived, Forwarded: time.Now(),
	}}
	t.log.add(e)
	return e
}

func replyTexts(reply resp.Frame) []string {
	if len(reply.Elems) == 0 && reply.Type != resp.Array {
		return []string{Null}
	}
	return texts(reply.Elems)
}

// texts copies what fits into maxLogged. A long element leaves a little room for each later one.
func texts(elems [][]byte) []string {
	const perElem = 64
	kept := make([]string, min(len(elems), maxLogged/perElem))
	room := maxLogged
	for i := range kept {
		share := room - perElem*(len(kept)-1-i)
		kept[i] = string(elems[i][:min(len(elems[i]), share)])
		room -= len(kept[i])
		if elems[i] == nil {
			kept[i] = Null
		}
	}
	return kept
}

var redisCall = regexp.MustCompile(`\.p?call\(\s*['"](\w{1,20})`)

// describeScript names a script by its first line, as ScriptName does, or else by the commands that it calls.
func describeScript(source []byte, sha string) string {
	if name := nameOf(source); name != "" {
		return name
	}
	const maxCalls = 4
	var calls []string
	for _, match := range redisCall.FindAllSubmatch(source, 64) {
		if call := strings.ToUpper(string(match[1])); !slices.Contains(calls, call) && len(calls) < maxCalls {
			calls = append(calls, call)
		}
	}
	if len(calls) == 0 {
		return sha[:shortSHA]
	}
	return strings.Join(calls, "+")
}
