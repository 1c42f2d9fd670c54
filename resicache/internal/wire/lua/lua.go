// Package lua holds the Redis scripts. Each is one action of the same name in
// the TLA+ specs, and is safe to run twice, and late.
package lua

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
)

//go:embed *.lua lib/*.lua
var files embed.FS

// Trait is something that the sender must know about a script.
type Trait uint8

const (
	// Optional scripts serve reads, and are not sent while the breaker is open.
	Optional Trait = 1 << iota
	// Identified scripts stamp or compare the primary's identity.
	Identified
	// Solo scripts take one operation a call.
	Solo
	// Scratch scripts get two more keys, in the slot of the first.
	Scratch
)

// Script is a script's text, libraries included. Its first line is "-- " and its name.
type Script struct {
	Name, Source, SHA string
	traits            Trait
}

// Is reports whether the script has a trait.
func (s *Script) Is(t Trait) bool { return s.traits&t != 0 }

// The scripts, by what they act on: entries, tags, the Bloom filter, the roster, the primary's record.
var (
	Acquire    = load("acquire", Optional|Identified, "entry", "marks")
	Fill       = load("fill", Optional, "entry")
	Renew      = load("renew", Optional, "entry")
	Release    = load("release", 0, "entry")
	Shorten    = load("shorten", Optional, "entry")
	Invalidate = load("invalidate", 0, "entry", "marks")
	Mark       = load("mark", 0, "entry", "marks")
	Unmark     = load("unmark", 0, "entry", "marks")

	TagPin   = load("tag_pin", Optional|Identified, "entry", "marks", "tag")
	TagRenew = load("tag_renew", 0, "entry", "marks", "tag")

	BloomAdd     = load("bloom_add", 0, "filter")
	BloomCheck   = load("bloom_check", Optional|Identified, "filter")
	BloomBegin   = load("bloom_begin", Optional|Identified, "filter")
	BloomMerge   = load("bloom_merge", Solo|Scratch, "filter")
	BloomFinish  = load("bloom_finish", 0, "filter")
	BloomDiscard = load("bloom_discard", 0, "filter")

	Heartbeat   = load("heartbeat", Solo|Identified, "roster")
	Announce    = load("announce", Identified, "roster")
	Acknowledge = load("acknowledge", 0)
	Leave       = load("leave", Solo)

	Identify = load("identify", Solo)
)

// Witness returns a script that only the server that was sent it has: no replica
// gets it, and a restart loses it. The token makes its text unlike any other's.
func Witness(token string) *Script {
	return newScript("witness", 0, "-- witness\n-- "+hex.EncodeToString([]byte(token))+"\n"+text("lib/witness"))
}

// load joins a script's text. It adds no "#!lua" line: a server that is full, at
// its maxmemory, refuses such a script outright, even one that only deletes.
func load(name string, traits Trait, libraries ...string) *Script {
	source := "-- " + name + "\n" + text("lib/call")
	for _, library := range libraries {
		source += text("lib/" + library)
	}
	return newScript(name, traits, source+text(name))
}

func newScript(name string, traits Trait, source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{Name: name, Source: source, SHA: hex.EncodeToString(sum[:]), traits: traits}
}

func text(name string) string {
	data, err := files.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(data)
}
