package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
)

// These tests read stored texts of every size and age that the format allows.

func TestTheChecksumCoversAPayloadOfAnySize(t *testing.T) {
	reader := Reader{Fingerprints: sampleReader.Fingerprints, MaxPayload: math.MaxInt}
	all := []byte(strings.Repeat("a payload ", 1<<20)) // more than the default limit
	for _, size := range []int{1, 9, 4097, 1<<16 + 1, 1<<20 + 1, len(all)} {
		payload := all[:size]
		body := NewBody(Value, sampleFingerprint, payload)
		expect.Same(t, fmt.Sprint("the checksum of ", size), binary.BigEndian.Uint32([]byte(body[atChecksum:atPayload])), crc32.Checksum(payload, crc32.MakeTable(crc32.Castagnoli)))
		whole := tagValue + sampleHeader + string(body)
		if e := reader.Parse(whole, describedAt); e.Kind != Value || e.Body.Payload() != string(payload) {
			t.Errorf("%d bytes are read as the kind %d, of %d", size, e.Kind, len(e.Body))
		}
		expect.Same(t, fmt.Sprint("all but one byte of ", size), reader.Parse(whole[:len(whole)-1], describedAt).Kind, Corrupt)
		if e := reader.Parse(entryOf(Section{Kind: Value, Body: body}), describedAt); e.Body != body {
			t.Errorf("a section of %d bytes is read as the kind %d, of %d", size, e.Kind, len(e.Body))
		}
	}
}

func TestNoDamagedByteOfAnAnswerGivesAnotherAnswer(t *testing.T) {
	for _, own := range everySection(sampleFingerprint) {
		reader := sampleReader
		reader.Tagged = own.Tagged
		other := sampleSection(1, "four")
		for _, filling := range []Filling{{Section: own}, {Section: own, Carried: Carried{other, describedAt}}} {
			tag, content := filling.layOut()
			text := tag + sampleHeader + content
			expect.Same(t, "the sound entry", reader.Parse(text, describedAt).Kind, own.Kind)
			for i := range len(text) {
				for _, flip := range []byte{1, 0x20, 0x80, 'A' ^ 'V'} {
					damaged := []byte(text)
					damaged[i] ^= flip
					e := reader.Parse(string(damaged), describedAt)
					inBody := i >= len(text)-len(own.Body)
					if isHit(e) && (inBody || e.Kind != own.Kind || e.Body != own.Body) {
						t.Errorf("%q is a hit, with its byte %d damaged", damaged, i)
					}
				}
			}
		}
	}
}

func TestAReaderTakesOnlyItsOwnFingerprints(t *testing.T) {
	reader := Reader{Fingerprints: [2]uint64{sampleFingerprint, math.MaxUint64}, MaxPayload: 4}
	fingerprints := []uint64{0, sampleFingerprint, math.MaxUint64}
	for bit := range 64 {
		fingerprints = append(fingerprints, sampleFingerprint^1<<bit, math.MaxUint64^1<<bit)
	}
	for _, fingerprint := range fingerprints {
		for _, s := range everySection(fingerprint) {
			for _, reader.Tagged = range []bool{false, true} {
				want := OtherType
				if slices.Contains(reader.Fingerprints[:], fingerprint) && s.Tagged == reader.Tagged {
					want = s.Kind
				}
				tag, content := Filling{Section: s}.layOut()
				if got := reader.Parse(tag+sampleHeader+content, describedAt).Kind; got != want {
					t.Errorf("%+v reads %+v as the kind %d, want %d", reader, s, got, want)
				}
			}
		}
	}
}

// A section's tags are its own: were they another's, or none, no write of a tag would reach its value.
func TestEachPairOfSectionsIsReadAndCarriedApart(t *testing.T) {
	type sample struct {
		Section
		reads Kind
	}
	listing := func(name string, s Section) Section {
		s.Tagged = true
		s.Tags = s.Tags.With(name, sampleGrant)
		return s
	}
	samples := []sample{
		{listing("own", sampleSection(1, "one")), Value},
		{listing("own too", sampleSection(2, "two")), Value},
		{Section{Kind: Value, Tagged: true, Body: NewBody(Value, 1, nil)}, Value},
		{listing("absent", Section{Kind: Absent, Body: NewBody(Absent, 1, nil)}), Absent},
		{listing("large", sampleSection(1, "five!")), Oversize},
		{listing("damaged", Section{Kind: Value, Body: NewBody(Absent, 1, nil)}), Corrupt},
		{sampleSection(1, "none"), OtherType},
		{listing("other", sampleSection(3, "four")), OtherType},
		{listing("other absent", Section{Kind: Absent, Body: NewBody(Absent, 3, nil)}), OtherType},
	}
	reader := Reader{Fingerprints: [2]uint64{1, 2}, MaxPayload: 4, Tagged: true}
	for _, first := range samples {
		for _, second := range samples {
			want := Entry{Kind: OtherType, Identity: "0123abcd", Version: "1700000000000000", TTL: time.Minute, Expires: describedAt + time.Minute}
			var carried Carried
			for _, s := range []sample{first, second} { // the later is the newer
				if s.reads == OtherType {
					want.other = s.Section
					carried = Carried{s.Section, want.Expires}
				} else {
					want.Kind, want.Body, want.Tags = s.reads, s.Body, s.Tags
				}
			}
			text := entryOf(first.Section, second.Section)
			expect.Same(t, "the entry", reader.Parse(text, describedAt), want)
			expect.Same(t, "what is carried", reader.Carry("R"+sampleGrant+text, describedAt), carried)
		}
	}
}

func TestAnAnswersTimesAreReadAsTheyAreStoredAtAnyAge(t *testing.T) {
	const filled = 1_700_000_000_001
	for _, s := range everySection(sampleFingerprint) {
		own := Reader{Fingerprints: sampleReader.Fingerprints, MaxPayload: 4, Tagged: s.Tagged}
		stranger := Reader{MaxPayload: 4}
		tag, content := Filling{Section: s}.layOut()
		for _, ttl := range append([]int64{0, 99_999_999_999}, spans...) {
			for _, deadline := range []int64{0, filled + 1, filled + 2*ttl} {
				text := fmt.Sprintf("%s%s%013d%013d999%011d%s", tag, sampleGrant, deadline, int64(filled), ttl, content)
				want := Entry{
					Kind: s.Kind, Identity: "0123abcd", Version: "1700000000001999", Body: s.Body, Tags: s.Tags,
					TTL: ms(ttl), Expires: ms(filled + ttl), RefreshFrom: ms(deadline),
				}
				for _, now := range []time.Duration{ms(filled) - time.Hour, want.Expires - 1, want.Expires, want.Expires + time.Hour} {
					expect.Same(t, text, own.Parse(text, now), want)
					var carried Carried
					if now < want.Expires {
						carried = Carried{s, want.Expires}
					}
					expect.Same(t, "what another shape carries of "+text, stranger.Carry("R"+sampleGrant+text, now), carried)
					expect.Same(t, "what it carries of an entry that stays", stranger.Carry(text, now), Carried{})
				}
				reply, grant := ParseAcquire(text)
				expect.Same(t, "the entry as a reply", []any{reply, grant}, []any{ReplyValue, Grant("")})
				reply, grant = ParseAcquire("R" + sampleGrant + text)
				expect.Same(t, "a reply that replaces it", []any{reply, grant}, []any{ReplyGranted, Grant(sampleGrant)})
			}
		}
	}
}

func TestALeaseIsReadWithAnyFlagAtAnyAge(t *testing.T) {
	for _, flag := range []string{"-", "W", "n", "N"} {
		for _, age := range spans {
			for _, now := range []time.Duration{describedAt - ms(age), describedAt + ms(age)} {
				expect.Same(t, flag, sampleReader.Parse(tagLease+sampleGrant+flag, now), Entry{Kind: Leased, Identity: "0123abcd", Grant: sampleGrant})
			}
		}
	}
}

func TestOneLiveWriterAnywhereInAFullMarkCounts(t *testing.T) {
	for _, dead := range []string{sampleMember + formatMillis(describedAt), sampleMember + "no deadline !"} {
		for _, at := range []int{0, 3, 64, 512, MaxWriters - 1} {
			for token, left := range map[string]time.Duration{sampleWriter: time.Millisecond, inDoubt: MaxMarkLifetime - time.Millisecond} {
				mark := tagMark + strings.Repeat(dead, at) + token + formatMillis(describedAt+left) + strings.Repeat(dead, MaxWriters-1-at)
				for _, text := range []string{mark, mark + "cut"} {
					version, marked := ParseTag(text, describedAt)
					got := []any{sampleReader.Parse(text, describedAt), version, marked}
					expect.Same(t, fmt.Sprint("a writer at ", at), got, []any{Entry{Kind: Marked}, TagVersion(""), true})
				}
			}
		}
	}
}

func TestAListOfAnyLengthHasEachOfItsTags(t *testing.T) {
	for _, size := range []int{3, 127, 128, MaxTagBytes} {
		var list TagList
		var want []listedTag
		for i := range 200 {
			// Neighbours have one version, as tags do that one call has made.
			tag := listedTag{fmt.Sprintf("%0*d", size, 199-i), TagVersion(fmt.Sprintf("%s%03d", sampleGrant[:grantSize-3], i/2))}
			list = list.With(tag.name, tag.version)
			want = append(want, tag)
		}
		reader := sampleReader
		reader.Tagged = true
		e := reader.Parse(entryOf(Section{Kind: Value, Tagged: true, Tags: list, Body: NewBody(Value, sampleFingerprint, nil)}), describedAt)
		var got []listedTag
		for name, version := range e.Tags.All() {
			got = append(got, listedTag{name, version})
		}
		if !slices.Equal(got, want) || !list.Has(want[len(want)-1].name) {
			t.Errorf("of %d tags of %d bytes, %d are read, or others", len(want), size, len(got))
		}
	}
}

func TestATagIsListedByItsExactName(t *testing.T) {
	names := []string{"user:10", "user:1", "User:1", "user:1 ", "ser:1", "é", "\xc3", "", sampleGrant}
	var list TagList
	for i, name := range names {
		expect.Same(t, name+" before it is listed", list.Has(name), false)
		list = list.With(name, sampleGrant)
		for _, listed := range names[:i+1] {
			expect.Same(t, listed, list.Has(listed), true)
		}
	}
}

func TestAVersionAndARecordAreReadAtAnyAge(t *testing.T) {
	for _, n := range spans {
		for _, age := range []time.Duration{-ms(n), 0, ms(n) + time.Microsecond} { // Redis's clock may be set back
			clock := fmt.Sprint((describedAt + age).Microseconds())
			version, pinnedAge := ParsePin(clock + sampleGrant)
			expect.Same(t, "a pin", []any{version, pinnedAge}, []any{TagVersion(sampleGrant), age})
			version, marked := ParseTag(tagVersion+sampleGrant, describedAt+age)
			expect.Same(t, "a tag", []any{version, marked}, []any{TagVersion(sampleGrant), false})
			expect.Same(t, "a birth", TagVersion(sampleGrant[:grantSize-stampSize]+clock).Born(), describedAt+age)

			for _, youngUntil := range []time.Duration{0, describedAt + ms(n)} {
				for _, named := range []string{NoIdentity, "0123abcd", "primary2"} {
					text := fmt.Sprintf("0123abcd%s%013d%013d", sampleWriter, describedAt.Milliseconds(), youngUntil.Milliseconds())
					got, _ := ParseIdentified(clock + named + text)
					expect.Same(t, "a record", got, Identified{describedAt + age, named, Record{text, "0123abcd", sampleWriter, describedAt, youngUntil}})
				}
			}
		}
	}
}
