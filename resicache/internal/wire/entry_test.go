package wire

import (
	"strings"
	"testing"
	"time"
)

const (
	sampleFingerprint = 0x0102030405060708
	sampleGrant       = "0123abcd" + "TTTTTTTTTTT" + "1700000000000000"
	sampleHeader      = sampleGrant + "0000000000000" + "1700000000000000" + "00000060000"
)

// FuzzParseSections also has the parsers of tags.
func FuzzParseSections(f *testing.F) {
	body := NewBody(Value, sampleFingerprint, []byte("payload"))
	own := Section{Kind: Value, Tagged: true, Tags: TagList("").With("tag", sampleGrant).With("", sampleGrant), Body: body}
	other := Section{Kind: Value, Body: body}
	f.Add(string(own.appendTo(nil)))
	f.Add(string(own.appendTo(other.appendTo(nil))))
	f.Add(string(other.appendTo(own.appendTo(nil))))
	f.Add(tagVersion + sampleGrant)
	f.Add("1700000000000001" + sampleGrant)
	f.Fuzz(func(t *testing.T, content string) {
		tagged, _ := ParseTag(content, 0)
		pinned, _ := ParsePin(content)
		for _, version := range []TagVersion{tagged, pinned} {
			if version != "" && (len(version) != grantSize || !strings.HasSuffix(content, string(version))) {
				t.Fatalf("the version %q", version)
			}
		}
		reader := Reader{Fingerprints: [2]uint64{sampleFingerprint, sampleFingerprint}, MaxPayload: 64, Tagged: true}
		e := reader.Parse(tagSections+sampleHeader+content, 0)
		if !isHit(e) {
			return
		}
		// A hit is a whole section as a fill would have written it, with no tag skipped.
		var listed TagList
		for name, version := range e.Tags.All() {
			listed = listed.With(name, version)
		}
		written := Section{Kind: e.Kind, Tagged: true, Tags: listed, Body: NewBody(e.Kind, sampleFingerprint, []byte(e.Body.Payload()))}
		if !strings.Contains(content, string(written.appendTo(nil))) {
			t.Fatalf("a hit with the tags %q and the body %q", e.Tags, e.Body)
		}
	})
}

func isHit(e Entry) bool { return e.Kind == Value || e.Kind == Absent }

func FuzzParseEntry(f *testing.F) {
	f.Add(tagValue+sampleHeader+string(NewBody(Value, sampleFingerprint, []byte("payload"))), uint16(90), byte(1))
	f.Add(tagAbsent+sampleHeader+string(NewBody(Absent, sampleFingerprint, nil)), uint16(1), byte('A'^'V'))
	f.Add(tagLease+sampleGrant+"W", uint16(0), byte(0))
	f.Add(tagMark+"TTTTTTTTTTT1700000005000", uint16(0), byte(0))
	f.Add(tagInVain, uint16(0), byte(0))
	f.Add("", uint16(0), byte(0))
	f.Fuzz(func(t *testing.T, text string, at uint16, flip byte) {
		const now = 1_700_000_000 * time.Second
		reader := Reader{Fingerprints: [2]uint64{sampleFingerprint, sampleFingerprint}, MaxPayload: 64}
		if _, grant := ParseAcquire(text); grant != "" && len(grant.Token()) != tokenSize {
			t.Fatalf("a reply with the grant %q", grant)
		}
		e := reader.Parse(text, now)
		if e.Kind == Leased && len(e.Grant.Token()) != tokenSize {
			t.Fatalf("a lease with the grant %q", e.Grant)
		}
		if !isHit(e) {
			return
		}
		// A hit is exactly what a fill would have written, within the limit.
		payload := e.Body.Payload()
		if len(payload) > reader.MaxPayload || !strings.HasSuffix(text, string(e.Body)) || e.Body != NewBody(e.Kind, sampleFingerprint, []byte(payload)) {
			t.Fatalf("a hit with the body %q", e.Body)
		}
		// Damage to one byte of its tag or body is always noticed.
		if i := int(at) % len(text); flip != 0 && (i < atIdentity || i >= atBody) {
			damaged := []byte(text)
			damaged[i] ^= flip
			if isHit(reader.Parse(string(damaged), now)) {
				t.Fatalf("a hit with byte %d damaged", i)
			}
		}
	})
}
