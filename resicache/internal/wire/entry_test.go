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
