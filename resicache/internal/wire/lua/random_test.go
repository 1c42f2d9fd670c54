package lua_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// The rules must hold for entries of any age and size, for any lifetime, and in the largest call that a link sends.

// spans are milliseconds around each round number, up to the longest TTL. The first shortSpans are under an hour.
var spans = []int64{1, 150, 999, 1000, 1001, 3001, 30_001, 600_001, hour - 1, hour + 1, 24*hour + 1, 1<<31 + 1, 1<<32 + 1, 365 * 24 * hour}

const shortSpans = 9

// tokens are alike but for one end or their case, or look like a pattern, a number or an entry.
var tokens = []string{alice, "blice" + alice[5:], alice[:10] + "B", strings.ToUpper(alice), "M+/1V+a/b++", "00000000001"}

type dice struct{ *rand.Rand }

func (d dice) oneOf[T any](options ...T) T { return options[d.IntN(len(options))] }
func (d dice) rarely() bool                { return d.IntN(4) == 0 }
func (d dice) span() int64                 { return d.oneOf(spans...) }
func (d dice) shortSpan() int64            { return d.oneOf(spans[:shortSpans]...) }

// past is now and then in the future, as after Redis's clock was set back.
func (d dice) past() int64 { return now - d.oneOf(d.span(), d.shortSpan(), d.shortSpan(), 0, -50) }

func (d dice) stamp() string { return fmt.Sprintf("%013d%s", d.past(), d.oneOf("000", "999")) }

func (d dice) grant() string {
	return d.oneOf(here, here, here, here, elsewhere, "q"+here[1:], "00000000") + d.oneOf(tokens...) + d.stamp()
}

// near is mostly the text itself, and else differs from it in one of its last digits or in its first letter.
func (d dice) near(text string) string {
	if !d.rarely() {
		return text
	}
	other := []byte(text)
	other[d.oneOf(len(text)-1, len(text)-4, len(text)-7, 0)] ^= 1
	return string(other)
}

// entry is mostly of the kinds that a script is for.
func (d dice) entry(kinds ...string) entry {
	e := entry{kind: d.oneOf(kinds...), grant: d.grant(), life: d.span()}
	if d.rarely() {
		e.kind = d.oneOf("", "1N", "1L", "1V", "1A", "2V", "1T", "M")
	}
	switch {
	case e.kind == "":
		return entry{}
	case e.kind == "1N":
		return entry{junk: "1N", life: d.oneOf[int64](1, 1000)}
	case e.kind == "M":
		return entry{kind: "M", writers: d.writers(), life: e.life}
	case e.isLease():
		e.flag = d.oneOf("-", "W", "n", "N")
	case e.isValue():
		e.version = d.stamp()
		e.deadline = d.oneOf(0, now-d.span(), now+d.span(), now+d.span())
		e.fresh = d.span()
		e.body = strings.Repeat("\x00M1V", d.oneOf(0, 1, 1, 1, 3, 3, 30, 300, 1100))
	}
	return e
}

// writers has some of the tokens, among others of which all, some or none are live.
func (d dice) writers() []markRecord {
	deadline := func() int64 { return now + d.oneOf(d.shortSpan(), d.span(), -d.span()) }
	all := overdueWriters(d.oneOf(0, 0, 0, 0, 0, 0, 1, 4, 20))
	if d.rarely() {
		for i := range all {
			all[i].deadline = deadline()
		}
	}
	for _, token := range append([]string{inDoubt}, tokens...) {
		if d.rarely() {
			all = slices.Insert(all, d.IntN(len(all)+1), markRecord{token, deadline()})
		}
	}
	return all
}

// grantIn, tokenIn and versionIn are mostly the entry's own, if it has one.
func (d dice) grantIn(e entry) string {
	if e.grant == "" {
		return d.grant()
	}
	return d.near(e.grant)
}

func (d dice) tokenIn(e entry) string {
	token := d.grantIn(e)[8:19]
	if len(e.writers) > 0 {
		token = d.oneOf(e.writers...).token
	}
	if token == inDoubt || d.rarely() {
		return d.oneOf(tokens...)
	}
	return token
}

func (d dice) versionIn(e entry) string {
	if e.version == "" {
		return d.stamp()
	}
	return d.near(e.version)
}

var randomRules = []struct {
	script *lua.Script
	kinds  []string
	draw   func(dice, entry) rule
}{
	{lua.Acquire, []string{"1L", "1L", "1V", "1A", "2V", "M"}, func(d dice, e entry) rule {
		return acquireRule(d.oneOf(d.tokenIn(e), bob, bob), d.oneOf("load", "carry", "refresh", "force"), d.oneOf(d.versionIn(e), d.versionIn(e), ""), d.span())
	}},
	{lua.Fill, []string{"1L", "1L", "1V", "1A", "2V"}, func(d dice, e entry) rule {
		kept := d.span()
		return fillRule(d.grantIn(e), d.oneOf("1V", "1A", "2V"), min(d.span(), kept), kept, d.oneOf(0, 0, now+d.span(), now+d.span(), d.past()))
	}},
	{lua.Renew, []string{"1L", "1L", "1V", "1A", "2V"}, func(d dice, e entry) rule { return renewRule(d.grantIn(e), d.span()) }},
	{lua.Release, []string{"1L", "1L", "1V", "1A", "2V"}, func(d dice, e entry) rule {
		return releaseRule(d.tokenIn(e), d.oneOf(0, d.span()), d.oneOf(false, true), d.oneOf(false, true))
	}},
	{lua.Shorten, []string{"1V", "1A", "2V"}, func(d dice, e entry) rule { return shortenRule(d.versionIn(e), d.oneOf(d.span(), d.shortSpan())) }},
	{lua.Invalidate, []string{"1L", "1V", "1A", "2V", "1T", "M", "M"}, func(dice, entry) rule { return invalidateRule }},
	{lua.Mark, []string{"1L", "1V", "1A", "1T", "M", "M", "M"}, func(d dice, e entry) rule {
		if d.rarely() {
			return markRule(inDoubt, d.shortSpan(), d.oneOf(d.tokenIn(e), ""))
		}
		return markRule(d.tokenIn(e), d.shortSpan(), "")
	}},
	{lua.Unmark, []string{"1L", "1V", "1A", "2V", "M", "M", "M"}, func(d dice, e entry) rule { return unmarkRule(d.tokenIn(e)) }},
	{lua.TagRenew, []string{"1T", "M"}, func(d dice, e entry) rule { return tagRenewRule(d.tokenIn(e), d.span()) }},
	{lua.TagPin, []string{"1T", "1T", "M"}, func(d dice, e entry) rule { return pinRule(d.tokenIn(e), d.span()) }},
}

func TestTheRulesHoldForRandomEntriesOfAnyAge(t *testing.T) {
	s, d := newStill(t), dice{rand.New(rand.NewPCG(1, 0))}
	for _, r := range randomRules {
		for _, c := range []struct {
			primary
			entries, times int
		}{
			{mature, 256, 2},
			{primary{here, true, now - 150}, 64, 1}, // some grants are from its youth
			{primary{here, true, now - 30_000}, 32, 1},
			{primary{here, true, now}, 32, 1},
			{primary{here, true, now + 1}, 32, 1},
			{primary{here, true, now + hour}, 48, 1},
			{primary{here, false, now + hour}, 48, 1},
			{primary{"00000000", true, 0}, 32, 1},
		} {
			s.primary = c.primary
			entries := make([]entry, c.entries)
			for i := range entries {
				entries[i] = d.entry(r.kinds...)
			}
			s.callOnEntries(r.script, entries, shuffled(d.Rand, len(entries), c.times), func(e entry) rule { return r.draw(d, e) })
		}
	}
}

func TestScriptsGoByEachWriterOfAFullMark(t *testing.T) {
	s := newStill(t)
	lastIsLive := entry{kind: "M", writers: append(overdueWriters(1023), markRecord{bob, now + 200}), life: 900}
	allAreLive := entry{kind: "M", writers: append(overdueWriters(1023), markRecord{alice, now + 50}), life: 900}
	for i := range 1023 {
		allAreLive.writers[i].deadline = now + 1 + int64(i%800)
	}
	for _, c := range []struct {
		script *lua.Script
		mark   entry
		rule
	}{
		{lua.Acquire, lastIsLive, acquireRule(alice, "force", "", leaseLife)}, {lua.TagPin, lastIsLive, pinRule(alice, 500)},
		{lua.Invalidate, lastIsLive, invalidateRule}, {lua.Unmark, allAreLive, unmarkRule(alice)},
	} {
		s.callOnEntries(c.script, []entry{c.mark}, []int{0}, func(entry) rule { return c.rule })
	}
}

func TestALargeValueIsRepliedAndRemovedLikeAnyOther(t *testing.T) {
	s := newStill(t)
	value := entry{kind: "1V", grant: bobsGrant, version: seenVersion, fresh: 5000, body: strings.Repeat("x", 1<<20+1), life: 4800}
	for _, c := range []struct {
		script *lua.Script
		rule
	}{
		{lua.Acquire, acquireRule(alice, "load", "", leaseLife)}, {lua.Acquire, acquireRule(alice, "carry", seenVersion, leaseLife)},
		{lua.Invalidate, invalidateRule}, {lua.Mark, markRule(alice, 100, "")}, {lua.Unmark, unmarkRule(alice)},
	} {
		s.callOnEntries(c.script, []entry{value}, []int{0}, func(entry) rule { return c.rule })
	}
}
