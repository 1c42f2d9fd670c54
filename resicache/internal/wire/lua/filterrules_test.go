package lua_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// filter is a Bloom filter as docs/format.md has it, but of only 64 bits.
type filter struct {
	kind, grant string
	bitmap      uint64
	life        int64
	damaged     string // its text instead, if it is not whole
}

const filterBits, filterHashes = 64, 4

func (f filter) whole() bool { return f.kind != "" }

func (f filter) stored() stored {
	if !f.whole() {
		return stored{f.damaged, f.life}
	}
	text := fmt.Appendf(nil, "%s%s%010d%02d%s", f.kind, f.grant, filterBits, filterHashes, make([]byte, 15))
	for shift := filterBits - 8; shift >= 0; shift -= 8 {
		text = append(text, byte(f.bitmap>>shift))
	}
	return stored{string(text), f.life}
}

// The two hashes of a key, which are as large as they get, and its bits.
const hash1, hash2 = 1<<48 - 59, 1<<48 - 45

func keyBits() uint64 { return bitsOf(hash1, hash2) }

func bitsOf(h1, h2 uint64) (bitmap uint64) {
	for i := range uint64(filterHashes) {
		bitmap |= 1 << 63 >> ((h1 + i*h2 + i*i*i) % filterBits)
	}
	return bitmap
}

func filterStates() []filter {
	whole := filter{kind: "1R", grant: alicesGrant}.stored().text
	all := []filter{{}}
	for _, damaged := range []string{
		otherType, whole + "!", whole[:len(whole)-1], "1V" + whole[2:], whole[:37] + "not a size" + whole[47:],
		whole[:47] + "no" + whole[49:], whole[:37] + "0000000000" + whole[47:64],
	} {
		all = append(all, filter{damaged: damaged, life: 900})
	}
	for _, kind := range []string{"1B", "1R"} {
		for _, grant := range []string{alicesGrant, bobsGrant, foreignGrant, nearGrant} {
			all = append(all, filter{kind: kind, grant: grant, bitmap: keyBits(), life: 900})
		}
	}
	for bit := uint64(1); bit != 0; bit <<= 1 { // all bits are set but one of the key's
		if keyBits()&bit != 0 {
			all = append(all, filter{kind: "1R", grant: alicesGrant, bitmap: ^bit, life: 900})
		}
	}
	return append(all, filter{kind: "1R", grant: alicesGrant, life: 900})
}

type filterRule struct {
	script *lua.Script
	args   []any
	full   bool
	does   func(primary, filter) (reply string, after filter)
}

func beginRule(token, mode string) filterRule {
	return filterRule{lua.BloomBegin, []any{token, leaseLife, mode, filterBits, filterHashes}, false, func(p primary, f filter) (string, filter) {
		trusted := f.whole() && p.trusts(f.grant)
		own := trusted && strings.Contains(f.grant, token)
		switch {
		case own && f.kind == "1B":
			return "G" + f.grant, f
		case own, trusted && mode != "force":
			return "B", f
		}
		return "G" + here + token + stamp, filter{kind: "1B", grant: here + token + stamp, life: leaseLife}
	}}
}

func (f filter) beingBuiltByAlice() bool { return f.kind == "1B" && f.grant == alicesGrant }

// mergeRule takes a chunk for the second and third bytes, and its bits.
func mergeRule(chunk string, bits uint64) filterRule {
	return filterRule{lua.BloomMerge, []any{alicesGrant, leaseLife, 1, chunk}, true, func(_ primary, f filter) (string, filter) {
		if !f.beingBuiltByAlice() {
			return "F", f
		}
		f.bitmap |= bits
		f.life = leaseLife
		return "S", f
	}}
}

func addRule(h1, h2 uint64) filterRule {
	return filterRule{lua.BloomAdd, []any{h1, h2}, true, func(_ primary, f filter) (string, filter) {
		if !f.whole() {
			return "F", filter{}
		}
		f.bitmap |= bitsOf(h1, h2)
		return "S", f
	}}
}

func checkRule(h1, h2 uint64) filterRule {
	return filterRule{lua.BloomCheck, []any{h1, h2}, true, func(p primary, f filter) (string, filter) {
		switch {
		case !f.whole() || !p.trusts(f.grant):
			return "L", f
		case f.kind == "1B":
			return "B", f
		case f.bitmap&bitsOf(h1, h2) != bitsOf(h1, h2):
			return "A", f
		}
		return "P", f
	}}
}

func finishRule(grant string, life int64) filterRule {
	return filterRule{lua.BloomFinish, []any{grant, life}, true, func(_ primary, f filter) (string, filter) {
		switch {
		case f.grant != grant:
			return "F", f
		case f.kind == "1B":
			f.kind = "1R"
			f.life = life
		}
		return "S", f
	}}
}

var filterRules = []filterRule{
	beginRule(alice, "load"), beginRule(alice, "force"), beginRule(bob, "force"), mergeRule("", 0), mergeRule("\x81\x42", 0x8142<<40),
	addRule(hash1, hash2), addRule(2, 9), checkRule(hash1, hash2), checkRule(2, 9), finishRule(alicesGrant, 7000), finishRule(alicesGrant, 8000),
	{lua.BloomDiscard, []any{""}, true, func(primary, filter) (string, filter) { return "S", filter{} }},
	{lua.BloomDiscard, []any{alicesGrant}, true, func(_ primary, f filter) (string, filter) {
		if !f.beingBuiltByAlice() {
			return "F", f
		}
		return "S", filter{}
	}},
}

func TestFilterScriptsInEveryState(t *testing.T) {
	s := newStill(t)
	for _, name := range []string{"mature", "young", "young, with the fence turned off"} {
		s.primary = primaries[name]
		s.inEveryFilter()
	}
}

func (s *still) inEveryFilter() {
	for _, r := range filterRules {
		s.full = r.full
		for _, f := range filterStates() {
			s.put("filter", f.stored())
			reply, after := r.does(s.primary, f)
			what := fmt.Sprintf("%s %q of %v, on %+v", r.script.Name, r.args, f.stored(), s.primary)
			same(s, "the reply to "+what, s.run(r.script, []string{"filter"}, r.args...), reply)
			same(s, "the filter after "+what, s.get("filter"), after.stored())
			same(s, "scratch keys after "+what, s.mini.Exists("ours") || s.mini.Exists("theirs"), false)
		}
	}
}
