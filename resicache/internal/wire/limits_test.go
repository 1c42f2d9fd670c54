package wire

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
)

// These tests put each size and each time exactly on its limit, and one past it.

var sampleReader = Reader{Fingerprints: [2]uint64{sampleFingerprint, sampleFingerprint}, MaxPayload: 4}

func sampleSection(fingerprint uint64, payload string) Section {
	return Section{Kind: Value, Body: NewBody(Value, fingerprint, []byte(payload))}
}

func entryOf(sections ...Section) string {
	text := []byte(tagSections + sampleHeader)
	for _, s := range sections {
		text = s.appendTo(text)
	}
	return string(text)
}

func TestATimeIsDigitsThatADurationHolds(t *testing.T) {
	const most = math.MaxInt64 / time.Millisecond
	for text, want := range map[string]bool{"09": true, "/": false, ":": false, strconv.Itoa(int(most)): true, strconv.Itoa(int(most) + 1): false} {
		_, ok := parseMillis(text)
		expect.Same(t, text, ok, want)
	}
}

func TestAMarkCountsUntilItsDeadlineIfThatIsWithinAnHour(t *testing.T) {
	for left, want := range map[time.Duration]Kind{0: Empty, time.Millisecond: Marked, MaxMarkLifetime - time.Millisecond: Marked, MaxMarkLifetime: Empty} {
		mark := tagMark + inDoubt + formatMillis(describedAt+left)
		expect.Same(t, left.String(), sampleReader.Parse(mark, describedAt).Kind, want)
		expect.Same(t, left.String(), len(Writers(mark, describedAt)) == 1, want == Marked)
	}
}

func TestAMarkInDoubtIsNeverCutShort(t *testing.T) {
	for lifetime, want := range map[time.Duration]string{1: "1", time.Millisecond: "1", time.Millisecond + 1: "2"} {
		expect.Same(t, lifetime.String(), MarkInDoubt(lifetime, "").OfEntry("k").Args[1], want)
	}
}

func TestWhatEachTextIs(t *testing.T) {
	own, other := sampleSection(sampleFingerprint, "four"), sampleSection(1, "four")
	value := tagValue + sampleHeader + string(own.Body)
	damagedAt := func(i int) string { return value[:i] + "x" + value[i+1:] }
	listing := own
	listing.Tags = TagList("").With("tag", sampleGrant)
	for name, c := range map[string]struct {
		text string
		want Kind
	}{
		"a payload at the limit":           {value, Value},
		"a payload over it":                {entryOf(sampleSection(sampleFingerprint, "five!")), Oversize},
		"no payload":                       {entryOf(sampleSection(sampleFingerprint, "")), Value},
		"a header alone":                   {tagValue + sampleHeader, Corrupt},
		"less than a header":               {value[:atBody-1], Foreign},
		"a damaged deadline":               {damagedAt(atDeadline), Corrupt},
		"a damaged version":                {damagedAt(atVersion), Corrupt},
		"a damaged TTL":                    {damagedAt(atTTL), Corrupt},
		"an unknown format":                {"9V" + value[2:], Foreign},
		"a lease":                          {tagLease + sampleGrant + "-", Leased},
		"a lease that is too long":         {tagLease + sampleGrant + "--", Foreign},
		"the length of a lease":            {"9L" + sampleGrant + "-", Foreign},
		"a note of a load in vain":         {tagInVain, Empty},
		"no section":                       {entryOf(), Corrupt},
		"two sections":                     {entryOf(other, own), Value},
		"three sections":                   {entryOf(other, other, own), Corrupt},
		"another's section":                {entryOf(other), OtherType},
		"a section and one byte":           {entryOf(own) + "V", Corrupt},
		"a section but for one byte":       {entryOf(own)[:len(entryOf(own))-1], Corrupt},
		"an unknown letter":                {tagSections + sampleHeader + "?" + string(own.appendTo(nil)[1:]), Corrupt},
		"tags in a section of none":        {entryOf(listing), Corrupt},
		"a damaged section, and then ours": {entryOf(listing, own), Corrupt},
		"an empty section, and then ours":  {entryOf(Section{Kind: Value}, own), Value},
	} {
		expect.Same(t, name, sampleReader.Parse(c.text, describedAt).Kind, c.want)
	}
}

func TestASectionIsReadAsItWasWritten(t *testing.T) {
	for _, kind := range []Kind{Value, Absent} {
		for _, s := range []Section{{Kind: kind}, {Kind: kind, Tagged: true, Body: "body"}, {Kind: kind, Tagged: true, Tags: TagList("").With("tag", sampleGrant)}} {
			for _, after := range []string{"", "more"} {
				got, rest, ok := cutSection(string(s.appendTo(nil)) + after)
				expect.Same(t, "a section", []any{got, rest, ok}, []any{s, after, true})
			}
		}
	}
	_, _, ok := cutSection(string(Section{Tagged: true, Tags: "\x03ta"}.appendTo(nil)))
	expect.Same(t, "a section with part of a tag", ok, false)
}

func TestOnlyALiveSectionWithinTheLimitIsCarried(t *testing.T) {
	const expires = describedAt + time.Minute
	other := sampleSection(1, "four")
	replaced := func(s Section) string { return "R" + sampleGrant + entryOf(s) }
	carried := sampleReader.Carry(replaced(other), expires-1)
	expect.Same(t, "the section", carried, Carried{other, expires})
	expect.Same(t, "its time left", carried.Left(describedAt), time.Minute)
	expect.Same(t, "one that has expired", sampleReader.Carry(replaced(other), expires), Carried{})
	expect.Same(t, "one over the limit", sampleReader.Carry(replaced(sampleSection(1, "five!")), describedAt), Carried{})
	expect.Same(t, "one that was not replaced", sampleReader.Carry("G"+replaced(other)[1:], describedAt), Carried{})
	expect.Same(t, "a grant alone", sampleReader.Carry("G"+sampleGrant, describedAt), Carried{})
	expect.Same(t, "the reader's own", sampleReader.Carry(replaced(sampleSection(sampleFingerprint, "four")), describedAt), Carried{})

	own := sampleSection(sampleFingerprint, "new")
	args := Fill("k", sampleGrant, Filling{Section: own, Carried: carried, Fresh: time.Second, Kept: time.Minute}).Args
	expect.Same(t, "its fill", args, []string{sampleGrant, tagSections, "60000", "00000001000", formatMillis(expires), entryOf(other, own)[atBody:]})
	args = Fill("k", sampleGrant, Filling{Section: own, Fresh: time.Second, Kept: time.Minute}).Args
	expect.Same(t, "a fill with none", args, []string{sampleGrant, tagValue, "60000", "00000001000", "", string(own.Body)})
}

func TestRepliesToAcquire(t *testing.T) {
	for reply, want := range map[string][]any{
		"G" + sampleGrant:       {ReplyGranted, Grant(sampleGrant)},
		"B" + sampleGrant:       {ReplyBusy, Grant(sampleGrant)},
		"N" + sampleGrant:       {ReplyBusyInVain, Grant(sampleGrant)},
		"R" + sampleGrant + "1": {ReplyGranted, Grant(sampleGrant)},
		"R" + sampleGrant:       {ReplyValue, Grant("")},
		"G" + sampleGrant + "1": {ReplyValue, Grant("")},
		"B":                     {ReplyBusy, Grant("")},
		"M":                     {ReplyMarked, Grant("")},
	} {
		kind, grant := ParseAcquire(reply)
		expect.Same(t, reply, []any{kind, grant}, want)
	}
}

func TestATagHasAVersionOnlyIfItIsWhole(t *testing.T) {
	for text, want := range map[string]TagVersion{
		tagVersion + sampleGrant: sampleGrant, "": "", sampleGrant: "", tagVersion + sampleGrant[:grantSize-1]: "", tagVersion + sampleGrant + "0": "", tagVersion + sampleGrant[:grantSize-1] + "x": "",
	} {
		version, _ := ParseTag(text, describedAt)
		expect.Same(t, text, version, want)
	}
	for reply, want := range map[string][]any{
		"1700000000000005" + sampleGrant:       {TagVersion(sampleGrant), 5 * time.Microsecond},
		"170000000000000x" + sampleGrant:       {TagVersion(""), time.Duration(0)},
		"1700000000000005" + sampleGrant + "0": {TagVersion(""), time.Duration(0)},
		"M":                                    {TagVersion(""), time.Duration(0)},
	} {
		version, age := ParsePin(reply)
		expect.Same(t, reply, []any{version, age}, want)
	}
	expect.Same(t, "its identity", TagVersion(sampleGrant).Identity(), "0123abcd")
}

func TestARecordIsReadOnlyIfBothItsTimesAre(t *testing.T) {
	const clock, names = "1700000000000000" + NoIdentity, "0123abcdTTTTTTTTTTT"
	for record, token := range map[string]string{
		names + "17000000000000000000000000": "TTTTTTTTTTT", names + "x7000000000000000000000000": "", names + "1700000000000000000000000x": "", "": "",
	} {
		got, ok := ParseIdentified(clock + record)
		expect.Same(t, record, []any{ok, got.Record.Text, got.Record.Token}, []any{true, record, token})
	}
	for key, want := range map[string]bool{RecordKey("rc", 7): true, "app:" + RecordKey("rc", 7): false, "rc:{c}:bloom": false} {
		expect.Same(t, key, IsRecordKey("rc", key), want)
	}
}

func TestEachFieldOfARosterReplyMustBeANumber(t *testing.T) {
	for _, reply := range []string{"i x 0 0", "i 7 x 0", "i 7 0 x"} {
		_, err := ParseHeartbeat(reply)
		expect.Same(t, reply, err, errRosterReply)
	}
	at := Position{sampleIncarnation, 7}
	for other, want := range map[Position]bool{at: true, at.Next(): false, {sampleIncarnation, 6}: true, {"another", 6}: false} {
		expect.Same(t, fmt.Sprint(other), at.Reached(other), want)
	}
}

func TestAChangeOfTooManyKeysIsOneOfTheirCaches(t *testing.T) {
	keys := slices.Repeat([]Key{NewSpace("rc", "c").Key("k")}, maxAnnouncedKeys+1)
	expect.Same(t, "at the limit", len(NewChanged(keys[1:])), maxAnnouncedKeys*2*hashSize)
	expect.Same(t, "over it", NewChanged(keys), NewChanged([]Key{{Space: keys[0].Space}}))
}

func TestOnlyAKeyOverTheLimitIsDigested(t *testing.T) {
	for size, want := range map[int]bool{MaxLiteralBytes: false, MaxLiteralBytes + 1: true} {
		expect.Same(t, strconv.Itoa(size), NewSpace("rc", "c").Key(strings.Repeat("k", size)).Digested(), want)
	}
}

func TestTagsLiveAsTheFormatSays(t *testing.T) {
	expect.Same(t, "a user's", Invalidate.Of(TagSpace("rc").Key("t")).Args[1], "600000")
	expect.Same(t, "a slot's", Invalidate.Of(SlotSpace("rc").Key("{1}")).Args[1], "86400000")
}

func TestAFilterHasTheBitsThatTheFormatSays(t *testing.T) {
	// From the published XXH64 of "abc".
	h := uint64(0x44bc2cf5ad770999)
	h1, h2 := h>>16, (h*0x9e3779b97f4a7c15)>>16
	expect.Same(t, "the hashes", AddToFilter(Key{NewSpace("rc", "c"), "abc"}).Args, []string{decimal(h1), decimal(h2)})

	size := FilterSize{Bits: 8 * 1021, Hashes: 7}
	got, want := make([]byte, 1021), make([]byte, 1021)
	size.Set(got, "abc")
	for i := range size.Hashes {
		bit := (h1 + i*h2 + i*i*i) % size.Bits
		want[bit/8] |= 1 << (7 - bit%8)
	}
	expect.Same(t, "the bits of a key", slices.Equal(got, want), true)
	full := slices.Repeat([]byte{0xff}, 1021)
	size.Set(full, "abc")
	expect.Same(t, "the bits of other keys", slices.Min(full), 0xff)
}

func TestEveryShapeIsDescribed(t *testing.T) {
	own, other, short := sampleSection(sampleFingerprint, ""), sampleSection(1, "four"), Section{Kind: Value, Body: "short"}
	damaged := Section{Kind: Absent, Body: other.Body}
	for text, want := range map[string][]Shape{
		entryOf(other, own):     {{Section: other, Fingerprint: 1, PayloadSize: 4}, {Section: own, Fingerprint: sampleFingerprint, Readable: true}},
		entryOf(short, damaged): {{Section: short, Damaged: true}, {Section: damaged, Fingerprint: 1, PayloadSize: 4, Damaged: true}},
	} {
		e := sampleReader.Parse(text, describedAt)
		expect.Same(t, "a value", sampleReader.Describe(text, &e, describedAt), Description{Began: describedAt, Shapes: want})
	}
	for text, want := range map[string]Description{
		tagLease + sampleGrant + "-":        {Began: describedAt},
		tagMark + inDoubt + "1700000001000": {Writers: []time.Duration{describedAt + time.Second}},
		"junk":                              {},
	} {
		e := sampleReader.Parse(text, describedAt)
		expect.Same(t, text, sampleReader.Describe(text, &e, describedAt), want)
	}
	expect.Same(t, "the size of an entry", own.Body.EntrySize(), len(tagValue+sampleHeader+string(own.Body)))
}
