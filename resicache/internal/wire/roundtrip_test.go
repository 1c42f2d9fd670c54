package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/internal/expect"
)

type listedTag struct {
	name    string
	version TagVersion
}

// drawSection also returns the tags that it lists.
func drawSection(t *rapid.T, fingerprint uint64) (s Section, tags []listedTag) {
	s.Kind = rapid.SampledFrom([]Kind{Value, Absent}).Draw(t, "kind")
	s.Body = NewBody(s.Kind, fingerprint, make([]byte, rapid.SampledFrom([]int{0, 1, 300, 1 << 16}).Draw(t, "payload")))
	s.Tagged = rapid.Bool().Draw(t, "tagged")
	if !s.Tagged {
		return s, nil
	}
	for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 128, MaxTagBytes}), 0, 5).Draw(t, "tags") {
		tag := listedTag{strings.Repeat(fmt.Sprint(i), size), TagVersion(fmt.Sprint(sampleGrant[:grantSize-1], i))}
		tags = append(tags, tag)
		s.Tags = s.Tags.With(tag.name, tag.version)
	}
	return s, tags
}

func TestEachShapeReadsWhatItsFillStored(t *testing.T) {
	const version = "1700000000000456"
	rapid.Check(t, func(t *rapid.T) {
		own, ownTags := drawSection(t, 1)
		other, otherTags := drawSection(t, 2)
		filling := Filling{Section: own, Fresh: time.Minute, Kept: time.Hour}
		carries := rapid.Bool().Draw(t, "carries")
		if carries {
			filling.Carried = Carried{other, describedAt + time.Hour}
		}
		args := Fill("k", sampleGrant, filling).Args
		text := args[1] + sampleGrant + "1700000003000" + version + args[3] + args[5]

		reads := func(fingerprints [2]uint64, s, beside Section, tags []listedTag) {
			reader := Reader{Fingerprints: fingerprints, MaxPayload: 1 << 16, Tagged: s.Tagged}
			got := reader.Parse(text, describedAt)
			want := Entry{
				Kind: s.Kind, Identity: sampleGrant[:8], Version: version, Body: s.Body, Tags: s.Tags, other: beside,
				TTL: time.Minute, Expires: describedAt + time.Minute, RefreshFrom: describedAt + 3*time.Second,
			}
			var listed []listedTag
			for name, version := range got.Tags.All() {
				listed = append(listed, listedTag{name, version})
			}
			if got != want || !slices.Equal(listed, tags) {
				t.Fatalf("the shape %v read %.200q", fingerprints, fmt.Sprint(got))
			}
			// What is carried on expires with the entry, however late it is taken.
			if next := reader.Carry("R"+sampleGrant+text, describedAt+time.Second); carries && next != (Carried{beside, want.Expires}) {
				t.Fatalf("the shape %v carries %.200q", fingerprints, fmt.Sprint(next))
			}
			if slices.ContainsFunc(tags, func(tag listedTag) bool {
				return !got.Tags.Has(tag.name) || got.Tags.Has(tag.name+"x") || got.Tags.Has(tag.name[1:])
			}) {
				t.Fatalf("Has is wrong about the tags %q", tags)
			}
			if kind := (Reader{Fingerprints: fingerprints, MaxPayload: 1 << 16, Tagged: !s.Tagged}).Parse(text, describedAt).Kind; kind != OtherType {
				t.Fatalf("a cache that differs in having tags read the kind %d", kind)
			}
		}
		if !carries {
			reads([2]uint64{1, 3}, own, Section{}, ownTags)
			return
		}
		reads([2]uint64{1, 3}, own, other, ownTags)
		reads([2]uint64{3, 2}, other, own, otherTags)
	})
}

func TestAMarkCountsIfAnyOfItsWritersIsLive(t *testing.T) {
	const writers = 5
	for live := range 1 << writers {
		mark := tagMark
		var want []time.Duration
		for i := range writers {
			deadline := describedAt + []time.Duration{-time.Second, 2 * MaxMarkLifetime}[i%2]
			if live>>i&1 == 1 {
				deadline = describedAt + time.Duration(1+i)*time.Second
				want = append(want, deadline)
			}
			mark += inDoubt + formatMillis(deadline)
		}
		_, tagIsMarked := ParseTag(mark, describedAt)
		expect.Same(t, mark, []any{sampleReader.Parse(mark, describedAt).Kind == Marked, tagIsMarked, Writers(mark, describedAt)}, []any{live != 0, live != 0, want})
	}
}

func TestALeaseAndARecordAreReadFieldByField(t *testing.T) {
	lease := sampleReader.Parse(tagLease+sampleGrant+"W", describedAt)
	expect.Same(t, "a lease", lease, Entry{Kind: Leased, Identity: "0123abcd", Grant: sampleGrant})
	expect.Same(t, "its token", lease.Grant.Token(), "TTTTTTTTTTT")
	const record = "0123abcdTTTTTTTTTTT" + "1700000001000" + "1700000002000"
	got, _ := ParseIdentified("1700000000000005" + "primary1" + record)
	expect.Same(t, "a record", got, Identified{
		Clock: describedAt + 5*time.Microsecond, Named: "primary1",
		Record: Record{Text: record, Identity: "0123abcd", Token: "TTTTTTTTTTT", Since: describedAt + time.Second, YoungUntil: describedAt + 2*time.Second},
	})
}
