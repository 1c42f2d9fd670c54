package resicache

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

func FuzzParseEntry(f *testing.F) {
	f.Add(tagValue+sampleHeader+newBody(sampleFingerprint, false, []byte("payload")), uint16(90), byte(1))
	f.Add(tagAbsent+sampleHeader+newBody(sampleFingerprint, true, nil), uint16(1), byte('A'^'V'))
	f.Add(tagLease+sampleGrant+"W", uint16(0), byte(0))
	f.Add(tagMark+"TTTTTTTTTTT1700000005000", uint16(0), byte(0))
	f.Add("", uint16(0), byte(0))
	f.Fuzz(func(t *testing.T, text string, at uint16, flip byte) {
		const limit, now = 64, 1_700_000_000 * time.Second
		e, miss := parseEntry(text, [2]uint64{sampleFingerprint, sampleFingerprint}, limit, now)
		if miss == MissLeased && len(tokenOf(e.grant)) != tokenSize {
			t.Fatalf("a lease with the grant %q", e.grant)
		}
		if miss != NoMiss {
			return
		}
		// A hit is exactly what a fill would have written, within the limit.
		payload := payloadOf(e.body)
		if len(payload) > limit || !strings.HasSuffix(text, e.body) || e.body != newBody(sampleFingerprint, e.absent, []byte(payload)) {
			t.Fatalf("a hit with the body %q", e.body)
		}
		// Damage to one byte of its tag or body is always noticed.
		if i := int(at) % len(text); flip != 0 && (i < atIdentity || i >= atFingerprint) {
			damaged := []byte(text)
			damaged[i] ^= flip
			if _, miss := parseEntry(string(damaged), [2]uint64{sampleFingerprint, sampleFingerprint}, limit, now); miss == NoMiss {
				t.Fatalf("a hit with byte %d damaged", i)
			}
		}
	})
}
