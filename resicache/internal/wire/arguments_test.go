package wire

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests want each argument to reach its script as it was given, however small or large.

// spans are milliseconds around a second, an hour, a day and 32 bits, and a year's.
var spans = []int64{1, 999, 1001, 59_999, 3_599_999, 3_600_001, 86_400_001, 1<<31 + 1, 1<<32 + 1, 365 * 86_400_000}

// awkwardTexts are keys that a limit, a trim or a change of case would confuse.
var awkwardTexts = []string{
	"", "k", "K", " k ", "{k}:\x00\xff", "rc:c:k",
	strings.Repeat("k", 300), strings.Repeat("k", MaxLiteralBytes), strings.Repeat("k", MaxLiteralBytes+1),
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func callOf(script *lua.Script, key string, args ...any) Call {
	call := Call{Script: script, Key: key}
	for _, arg := range args {
		call.Args = append(call.Args, fmt.Sprint(arg))
	}
	return call
}

func (c Call) weighing(weight int) Call {
	c.Weight = weight
	return c
}

// Each table is made whole before it is compared, so that a call that alters an earlier one's arguments shows.
func TestCallsOnAnEntryKeepTheirIDAndTheirTime(t *testing.T) {
	const version = "1700000000000456"
	for _, text := range awkwardTexts {
		id := "rc:c:" + text
		for _, n := range spans {
			for _, mode := range []Mode{Load, Refresh, Force} {
				h := NewHolder(sampleWriter, mode, ms(n))
				for _, c := range []struct{ got, want Call }{
					{h.Acquire(id, "", 5), callOf(lua.Acquire, id, sampleWriter, n, mode, "").weighing(5)},
					{h.Acquire(id, version, 6), callOf(lua.Acquire, id, sampleWriter, n, mode, version).weighing(6)},
					{h.AcquireCarrying(id, version, 7), callOf(lua.Acquire, id, sampleWriter, n, "carry", version).weighing(7)},
					{h.Acquire(id, "another", 0), callOf(lua.Acquire, id, sampleWriter, n, mode, "another")},
					{h.Acquire(id, "", 0), callOf(lua.Acquire, id, sampleWriter, n, mode, "")},
					{h.Renew(id, sampleGrant), callOf(lua.Renew, id, sampleGrant, n)},
					{h.Renew(id, "another"), callOf(lua.Renew, id, "another", n)},
					{h.Release(id, Ending{}), callOf(lua.Release, id, sampleWriter, 0, "")},
					{h.Release(id, Ending{Outdated: true}), callOf(lua.Release, id, sampleWriter, "drop", "")},
					{h.Release(id, Ending{Backoff: ms(n + 1), InVain: true}), callOf(lua.Release, id, sampleWriter, n+1, 1)},
					{h.Release(id, Ending{Backoff: ms(n), Outdated: true}), callOf(lua.Release, id, sampleWriter, "drop", "")},
					{h.Release(id, Ending{Backoff: ms(n), Outdated: true, InVain: true}), callOf(lua.Release, id, sampleWriter, "drop", 1)},
					{Shorten(id, version, ms(n)), callOf(lua.Shorten, id, version, n)},
					{PinTag(id, sampleWriter, ms(n)), callOf(lua.TagPin, id, sampleWriter, n)},
					{Lookup(id, 9), Call{Key: id, Weight: 9}},
					{LookupTag(id), Call{Key: id, Small: true}},
				} {
					expect.Same(t, "the call", c.got, c.want)
				}
			}
		}
	}
}

func TestEachChangeOfEachKindOfKeyIsItsOwnCall(t *testing.T) {
	for _, space := range []*Space{NewSpace("rc", "c"), TagSpace("rc"), SlotSpace("rc")} {
		for _, text := range awkwardTexts {
			key, id := space.Key(text), space.Prefix+text
			expect.Same(t, "whether a key is its whole cache", key.Whole(), false)
			for _, n := range spans {
				for change, want := range map[*Change]Call{
					Invalidate:                       callOf(lua.Invalidate, id),
					Unmark(sampleWriter):             callOf(lua.Unmark, id, sampleWriter),
					Mark(sampleWriter, ms(n)):        callOf(lua.Mark, id, sampleWriter, n, ""),
					MarkInDoubt(ms(n), ""):           callOf(lua.Mark, id, inDoubt, n, ""),
					MarkInDoubt(ms(n), sampleWriter): callOf(lua.Mark, id, inDoubt, n, sampleWriter),
				} {
					got := change.Of(key)
					expect.Same(t, "the change of an entry", change.OfEntry(id), want)
					expect.Same(t, "whether it marks", change.Marks(), want.Script == lua.Mark)
					switch {
					case space.Name == "c":
					case want.Script == lua.Unmark:
						want = callOf(lua.TagRenew, id, sampleWriter, space.TagLife.Milliseconds())
					case want.Script == lua.Invalidate:
						want = callOf(lua.TagRenew, id, got.Args[0], space.TagLife.Milliseconds())
					}
					expect.Same(t, "the change of a key of "+space.Name, got, want)
				}
			}
		}
	}
}

func TestCallsOnAFilterKeepTheirSizesAndTheirTime(t *testing.T) {
	const filter = "app:{users}:bloom"
	s := NewSpace("app", "users")
	chunk := strings.Repeat("\x00\x81\x00", 100)
	for _, n := range spans {
		for _, c := range []struct{ got, want Call }{
			{s.BeginFilter(sampleWriter, Load, ms(n), FilterSize{1 << 31, 30}), callOf(lua.BloomBegin, filter, sampleWriter, n, "load", uint64(1<<31), 30)},
			{s.MergeFilter(sampleGrant, ms(n), 0, nil), callOf(lua.BloomMerge, filter, sampleGrant, n, 0, "")},
			{s.MergeFilter(sampleGrant, ms(n), 1<<28-300, []byte(chunk)), callOf(lua.BloomMerge, filter, sampleGrant, n, 1<<28-300, chunk).weighing(300)},
			{s.FinishFilter(sampleGrant, ms(n)), callOf(lua.BloomFinish, filter, sampleGrant, n)},
			{s.DiscardFilter(""), callOf(lua.BloomDiscard, filter, "")},
		} {
			expect.Same(t, "the call", c.got, c.want)
		}
	}
	for _, text := range awkwardTexts {
		h1, h2 := filterHashes(s.Prefix + text)
		expect.Same(t, "an addition", AddToFilter(s.Key(text)), callOf(lua.BloomAdd, filter, h1, h2))
		expect.Same(t, "a check", CheckFilter(s.Key(text)), callOf(lua.BloomCheck, filter, h1, h2))
	}
}

func TestNamespacesShareNoKey(t *testing.T) {
	for _, namespace := range []string{"rc", "App", strings.Repeat("n", 200)} {
		for _, name := range []string{"c", "User.v2", strings.Repeat("c", 200)} {
			expect.Same(t, "a cache", *NewSpace(namespace, name), Space{Name: name, Prefix: namespace + ":" + name + ":", Filter: namespace + ":{" + name + "}:bloom"})
		}
		expect.Same(t, "tags", *TagSpace(namespace), Space{Name: "#tag", Prefix: namespace + ":#tag:", TagLife: 10 * time.Minute})
		expect.Same(t, "slots", *SlotSpace(namespace), Space{Name: "#slot", Prefix: namespace + ":#slot:", TagLife: 24 * time.Hour})
		expect.Same(t, "the roster", NewRoster(namespace+":{#}:", sampleMember).Leave().Key, namespace+":{#}:roster")
		for _, tag := range []int{0, 16_384, 131_071} {
			key := RecordKey(namespace, tag)
			expect.Same(t, "a record", key, fmt.Sprintf("%s:{%d}:primary", namespace, tag))
			expect.Same(t, "whose it is", []bool{IsRecordKey(namespace, key), IsRecordKey(namespace[:1], key), IsRecordKey(namespace, key+"x")}, []bool{true, false, false})
		}
		for size, want := range map[int]bool{MaxLiteralBytes: false, MaxLiteralBytes + 1: true} {
			expect.Same(t, "whether a key is digested", NewSpace(namespace, "users").Key(strings.Repeat("k", size)).Digested(), want)
		}
	}
}

// everySection has each kind of answer, with and without tags.
func everySection(fingerprint uint64) (all []Section) {
	for _, plain := range []Section{sampleSection(fingerprint, "four"), {Kind: Absent, Body: NewBody(Absent, fingerprint, nil)}} {
		tagged := plain
		tagged.Tagged = true
		listing := tagged
		listing.Tags = listing.Tags.With("tag", sampleGrant)
		all = append(all, plain, tagged, listing)
	}
	return all
}

func TestAFillHasItsTimesAndWhatItCarriesWhateverItStores(t *testing.T) {
	for _, own := range everySection(1) {
		for _, fresh := range spans {
			for _, kept := range []int64{fresh, 2*fresh + 1} {
				filling := Filling{Section: own, Fresh: ms(fresh), Kept: ms(kept)}
				check := func(tag string, deadline any, content string) {
					want := callOf(lua.Fill, "k", sampleGrant, tag, kept, fmt.Sprintf("%011d", fresh), deadline, content)
					expect.Same(t, "the fill", Fill("k", sampleGrant, filling), want.weighing(len(content)))
				}
				switch {
				case own.Tagged:
					check("2V", "", entryOf(own)[atBody:])
				case own.Kind == Absent:
					check("1A", "", string(own.Body))
				default:
					check("1V", "", string(own.Body))
				}
				for _, other := range everySection(2) {
					for _, left := range []int64{1, 3 * kept} {
						filling.Carried = Carried{other, describedAt + ms(left)}
						check("2V", describedAt.Milliseconds()+left, entryOf(other, own)[atBody:])
					}
				}
			}
		}
	}
}

func TestACommandOfAnySizeLeavesOutNoCall(t *testing.T) {
	space := NewSpace("rc", "c")
	for _, callAt := range []func(i int) Call{
		func(i int) Call { return Invalidate.OfEntry(fmt.Sprint(i / 2)) }, // each comes twice
		func(i int) Call { return Mark(fmt.Sprint(i), time.Second).OfEntry("k") },
		func(i int) Call { return AddToFilter(space.Key(fmt.Sprint(i / 2))) },
		func(i int) Call { return NewHolder("token", Load, time.Second).Acquire(fmt.Sprint(i), "", 0) },
		func(i int) Call { return NewRoster("rc:", "store").Announce("", Changed(fmt.Sprint(i))) },
	} {
		for _, n := range []int{1, 2, 257, 512} {
			calls := []Call{Lookup("another command's", 0)}
			var indexes []int
			var keys, args []string
			for i := range n {
				call := callAt(i)
				indexes = append(indexes, len(calls))
				calls = append(calls, call)
				keys = append(keys, call.Key)
				args = append(args, call.Args...)
			}
			for shared, text := range map[SharedArgs]string{
				{"primary1", true, "rc:", describedAt + time.Millisecond}: "primary1,true,rc:,1700000000001",
				{NoIdentity, true, "rc:", 0}:                              "00000000,true,rc:,0",
				{"primary1", false, "rc:", describedAt}:                   "primary1,false,rc:,1700000000000",
			} {
				want := slices.Concat([]string{fmt.Sprint(n)}, keys, []string{text}, args)
				for _, withSource := range []bool{false, true} {
					expect.Same(t, "the command", spell(ScriptCommand(calls, indexes, shared, withSource)[2:]), strings.Join(want, ","))
				}
			}
		}
	}
}

func TestAProbeKeepsItsRecordsAndItsSwitchTime(t *testing.T) {
	for _, n := range append([]int64{0}, spans...) {
		for _, token := range []string{"", sampleWriter} {
			for _, known := range []string{"", "expected", "known"} {
				probe := Identify{Key: "k", NewToken: token, Expected: Record{Text: "expected"}, Known: Record{Text: known}, SwitchTime: ms(n)}
				expect.Same(t, "the command", spell(probe.Command()[2:]), fmt.Sprintf("1,k,,false,,0,%s,expected,%s,%d", token, known, n))
			}
		}
	}
}

// Tokens tell apart the marks and grants of all instances, so none of their bits may be fixed, or count up.
func TestEachBitOfATokenIsRandom(t *testing.T) {
	seen := map[string]bool{}
	var ones, zeros uint64
	for range 200 {
		token := NewToken()
		random, err := base64.RawStdEncoding.DecodeString(token)
		if err != nil || len(token) != tokenSize || seen[token] {
			t.Fatalf("the token %q is malformed or not new", token)
		}
		seen[token] = true
		ones |= binary.BigEndian.Uint64(random)
		zeros |= ^binary.BigEndian.Uint64(random)
	}
	expect.Same(t, "the bits that vary", ones&zeros, math.MaxUint64)
}
