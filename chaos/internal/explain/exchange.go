package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/chaos/proxy"
)

// An exchange is a Redis command on the history's clock.
type exchange struct {
	*proxy.Exchange
	arrived int64
	at      int64 // when it went on to Redis, or else arrived
}

func (r *Traffic) exchanges() []*exchange {
	all := make([]*exchange, len(r.Exchanges))
	for i := range r.Exchanges {
		e := &exchange{Exchange: &r.Exchanges[i]}
		e.arrived = int64(e.Arrived.Sub(r.Epoch))
		e.at = e.arrived
		if e.sent() {
			e.at = int64(e.Forwarded.Sub(r.Epoch))
		}
		all[i] = e
	}
	slices.SortStableFunc(all, func(a, b *exchange) int { return cmp.Compare(a.at, b.at) })
	return all
}

func (e *exchange) is(names ...string) bool { return slices.Contains(names, e.Name) }

func (e *exchange) sent() bool { return !e.Forwarded.IsZero() }

func (e *exchange) ran() bool { return e.sent() && !e.Refused }

func (e *exchange) flushes() bool { return e.is("FLUSHALL", "FLUSHDB") }

func (e *exchange) deletes() bool { return e.flushes() || e.is("DEL", "UNLINK", "GETDEL", "HDEL") }

func (e *exchange) gets() bool {
	return e.is("GET", "GETEX", "MGET", "HGET", "HMGET", "HGETALL", "JSON.GET", "LRANGE", "ZRANGE", "SMEMBERS")
}

func (e *exchange) sets() bool {
	return e.is("SET", "SETEX", "PSETEX", "SETNX", "MSET", "HSET", "HMSET", "JSON.SET")
}

func (e *exchange) changesNothing() bool {
	return e.gets() || e.is("TTL", "PTTL", "EXISTS", "TYPE", "WATCH", "EVAL_RO", "EVALSHA_RO", "FCALL_RO")
}

// declined reports whether a conditional SET stored nothing.
func (e *exchange) declined() bool {
	return e.is("SET") && slices.Equal(e.Reply, []string{proxy.Null}) || e.is("SETNX") && slices.Equal(e.Reply, []string{"0"})
}

// during reports whether o's client sent e while o ran.
func (e *exchange) during(o *op) bool {
	return o != nil && e.Client == o.Client && o.Call <= e.arrived && e.arrived <= o.Return
}

func (e *exchange) on(key string) bool { return slices.Contains(e.Keys, key) || e.flushes() }

// replyFor is the part of the reply that is about key.
func (e *exchange) replyFor(key string) []string {
	if i := slices.Index(e.Keys, key); e.is("MGET") && i >= 0 && i < len(e.Reply) {
		return e.Reply[i : i+1]
	}
	return e.Reply
}

// hit reports whether a plain read found key.
func (e *exchange) hit(key string) bool {
	return e.gets() && e.ran() && slices.ContainsFunc(e.replyFor(key), func(text string) bool { return text != proxy.Null })
}

// payload is the arguments that are not keys.
func (e *exchange) payload() []string {
	return slices.DeleteFunc(slices.Clone(e.Args), func(arg string) bool { return slices.Contains(e.Keys, arg) })
}

func anyShows(texts []string, value string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return shows(text, value) })
}

func (e *exchange) title() string {
	if e.Script != "" {
		return "script " + printable(e.Script, maxValue)
	}
	return printable(e.Name, maxValue)
}

// spell gives the command and its reply, with only the keys that matter, and long texts cut to the part that shows a value.
func (e *exchange) spell(keys []string, valueIn func(texts ...string) string) string {
	const maxWords = 4
	words := []string{e.title()}
	var reply []string
	for _, key := range e.Keys {
		if slices.Contains(keys, key) {
			words = append(words, printable(key, maxKey))
			reply = append(reply, e.replyFor(key)...)
		}
	}
	if len(words) <= len(e.Keys) {
		words = append(words, "(and other keys)")
	}
	if !e.is("MGET") {
		reply = e.Reply
	}
	if e.Script != "" { // whose other arguments mean nothing without its source
		words = append(words, shorten(e.payload(), 0, valueIn)...)
	} else {
		words = append(words, shorten(e.payload(), maxWords, valueIn)...)
	}
	switch {
	case !e.sent():
		words = append(words, "→ not delivered")
	case e.Reply == nil:
		words = append(words, "→ no reply")
	case e.Refused:
		words = append(words, "→", printable(strings.Join(reply, " "), maxKey))
	default:
		words = append(words, "→", cmp.Or(strings.Join(shorten(reply, maxWords, valueIn), " "), "(empty)"))
	}
	return strings.Join(words, " ")
}

// shorten keeps the first texts, and of the others a few that show a value.
func shorten(texts []string, first int, valueIn func(texts ...string) string) (words []string) {
	const maxShown = 8
	for i, text := range texts {
		switch value := valueIn(text); {
		case i < first || value != "" && len(words) < maxShown:
			words = append(words, cmp.Or(excerpt(text, value), `""`))
		case i == first:
			words = append(words, "…")
		}
	}
	return words
}
