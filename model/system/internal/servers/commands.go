package servers

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/internal/resp"
	"github.com/resicache/resicache-go/model/internal/sim"
)

// command acts on one key. run gets what the key holds, and the arguments after it.
type command struct {
	effect effect
	kind   kind
	run    func(n *Node, key string, r Record, args []string) []byte
}

// effect tells which servers refuse a command.
type effect int

const (
	reads  effect = iota
	writes        // a replica does
	grows         // a full server does too
)

// kind is the type that a command's key must have.
type kind int

const (
	anyKind kind = iota
	text
	hash
)

// commands are those that the cache sends, or calls from a script, with a key.
var commands = map[string]command{
	"get":      {reads, text, get},
	"getrange": {reads, text, getRange},
	"strlen":   {reads, text, strlen},
	"getbit":   {reads, text, getBit},
	"pttl":     {reads, anyKind, pttl},
	"hget":     {reads, hash, hget},
	"hmget":    {reads, hash, hmget},
	"hgetall":  {reads, hash, hgetAll},
	"del":      {writes, anyKind, del},
	"pexpire":  {writes, anyKind, pexpire},
	"hdel":     {writes, hash, hdel},
	"set":      {grows, anyKind, set},
	"setrange": {grows, text, setRange},
	"setbit":   {grows, text, setBit},
	"bitop":    {grows, text, bitOr},
	"hset":     {grows, hash, hset},
	"hincrby":  {grows, hash, hincrBy},
}

var (
	okay       = []byte("+OK\r\n")
	null       = []byte("$-1\r\n")
	notInteger = sim.Failure("ERR value is not an integer or out of range")
)

func integer(n int) []byte { return []byte(":" + strconv.Itoa(n) + "\r\n") }

func arrayOf(n int) []byte { return []byte("*" + strconv.Itoa(n) + "\r\n") }

func bulkIf(found bool, text string) []byte {
	if !found {
		return null
	}
	return sim.Bulk(text)
}

// number reads an offset or a count. The scripts compute none that could be malformed.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func get(_ *Node, _ string, r Record, _ []string) []byte { return bulkIf(r.Exists, r.Text) }

func strlen(_ *Node, _ string, r Record, _ []string) []byte { return integer(len(r.Text)) }

func getRange(_ *Node, _ string, r Record, args []string) []byte {
	end := min(number(args[1])+1, len(r.Text))
	return sim.Bulk(r.Text[min(number(args[0]), end):end])
}

func set(n *Node, key string, old Record, args []string) []byte {
	r, options := Record{Exists: true, Text: args[0]}, args[1:]
	if at := slices.Index(options, "PX"); at >= 0 {
		ms, err := strconv.Atoi(options[at+1])
		if err != nil || ms <= 0 {
			return sim.Failure("ERR invalid expire time in 'set' command")
		}
		r.Expires = n.all.inMilliseconds(ms)
	}
	if old.Exists && slices.Contains(options, "NX") {
		return null
	}
	n.Put(key, r)
	return okay
}

func (n *Node) putText(key string, r Record, text []byte) {
	r.Exists = true
	r.Text = string(text)
	n.Put(key, r)
}

// padded returns the text, with zeros up to a size.
func padded(text string, size int) []byte {
	data := make([]byte, max(size, len(text)))
	copy(data, text)
	return data
}

func setRange(n *Node, key string, r Record, args []string) []byte {
	offset := number(args[0])
	data := padded(r.Text, offset+len(args[1]))
	copy(data[offset:], args[1])
	n.putText(key, r, data)
	return integer(len(data))
}

// Bit reads a string as a bitmap.
func Bit(text string, offset int) int {
	if offset/8 >= len(text) {
		return 0
	}
	return int(text[offset/8]>>(7-offset%8)) & 1
}

func getBit(_ *Node, _ string, r Record, args []string) []byte {
	return integer(Bit(r.Text, number(args[0])))
}

func setBit(n *Node, key string, r Record, args []string) []byte {
	offset := number(args[0])
	old, bit := Bit(r.Text, offset), number(args[1])
	if old != bit || offset/8 >= len(r.Text) {
		data := padded(r.Text, offset/8+1)
		data[offset/8] ^= byte(old^bit) << (7 - offset%8)
		n.putText(key, r, data)
	}
	return integer(old)
}

// bitOr is BITOP OR, whose first argument is not a key.
func bitOr(n *Node, operation string, _ Record, keys []string) []byte {
	if operation != "OR" {
		return sim.Failure("ERR only BITOP OR is simulated")
	}
	var union []byte
	for _, key := range keys[1:] {
		source := n.Get(key).Text
		union = padded(string(union), len(source))
		for i := range len(source) {
			union[i] |= source[i]
		}
	}
	n.putText(keys[0], Record{}, union)
	return integer(len(union))
}

func del(n *Node, first string, _ Record, others []string) []byte {
	deleted := 0
	for _, key := range append([]string{first}, others...) {
		if n.Get(key).Exists {
			n.Put(key, Record{})
			deleted++
		}
	}
	return integer(deleted)
}

func pttl(n *Node, _ string, r Record, _ []string) []byte {
	switch {
	case !r.Exists:
		return integer(-2)
	case r.Expires.IsZero():
		return integer(-1)
	}
	return integer(int(r.Expires.Sub(n.all.millisecond()) / time.Millisecond))
}

func pexpire(n *Node, key string, r Record, args []string) []byte {
	ms, err := strconv.Atoi(args[0])
	if err != nil {
		return notInteger
	}
	expires := n.all.inMilliseconds(ms)
	onlyLater := len(args) > 1 && strings.EqualFold(args[1], "gt")
	if !r.Exists || onlyLater && (r.Expires.IsZero() || !expires.After(r.Expires)) {
		return integer(0)
	}
	r.Exists = ms > 0
	r.Expires = expires
	n.Put(key, r)
	return integer(1)
}

func hget(_ *Node, _ string, r Record, args []string) []byte {
	value, found := r.Fields[args[0]]
	return bulkIf(found, value)
}

func hmget(n *Node, key string, r Record, fields []string) []byte {
	reply := arrayOf(len(fields))
	for i := range fields {
		reply = append(reply, hget(n, key, r, fields[i:])...)
	}
	return reply
}

func hgetAll(_ *Node, _ string, r Record, _ []string) []byte {
	var pairs []string
	for _, field := range slices.Sorted(maps.Keys(r.Fields)) {
		pairs = append(pairs, field, r.Fields[field])
	}
	return resp.AppendCommand(nil, pairs...)
}

// editFields changes a copy of a hash, and returns how many fields it has gained.
func (n *Node) editFields(key string, r Record, edit func(map[string]string)) int {
	fields := map[string]string{}
	maps.Copy(fields, r.Fields)
	edit(fields)
	n.Put(key, Record{Exists: len(fields) > 0, Fields: fields, Expires: r.Expires})
	return len(fields) - len(r.Fields)
}

func hset(n *Node, key string, r Record, pairs []string) []byte {
	return integer(n.editFields(key, r, func(fields map[string]string) {
		for pair := range slices.Chunk(pairs, 2) {
			fields[pair[0]] = pair[1]
		}
	}))
}

func hdel(n *Node, key string, r Record, args []string) []byte {
	return integer(-n.editFields(key, r, func(fields map[string]string) { delete(fields, args[0]) }))
}

func hincrBy(n *Node, key string, r Record, args []string) []byte {
	sum := number(r.Fields[args[0]]) + number(args[1])
	hset(n, key, r, []string{args[0], strconv.Itoa(sum)})
	return integer(sum)
}
