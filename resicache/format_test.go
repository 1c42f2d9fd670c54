package resicache_test

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

// Format version 1, field by field, as docs/format.md has it. Other versions of
// the library read these bytes: a change here needs a new version.
const (
	goldenToken = "TTTTTTTTTTT"
	goldenStamp = "0946684800000000" // a bubble begins in the year 2000
	goldenGrant = "00000000" + goldenToken + goldenStamp
	goldenSpent = goldenGrant + "0000000000000" + goldenStamp
	// The fingerprint of a string under CBOR.
	goldenType = "\x5c\xcd\x92\x7c\x3d\x8a\x89\xef"

	goldenLease   = "1L" + goldenGrant + "-"
	goldenValue   = "1V" + goldenSpent + "00003600000" + goldenType + "\x5e\x1c\xa0\xfb" + "\x65hello"
	goldenAbsence = "1A" + goldenSpent + "00000060000" + goldenType + "\xff\xff\xff\xff"
	goldenTag     = "1T" + goldenGrant
	// Version 2: the value, and then that of a cache that has the tag "t".
	goldenBody     = goldenType + "\x5e\x1c\xa0\xfb" + "\x65hello"
	goldenSections = "2V" + goldenSpent + "00003600000" + "V\x00\x00\x00\x00\x00\x12" + goldenBody +
		"v\x00\x25\x00\x00\x00\x12" + "\x01t" + goldenGrant + goldenBody
	goldenMark = "M" + goldenToken + "0946684808333"
)

// goldenFilter holds the key "k": 8,192 bits, of which 7 are set.
func goldenFilter() string {
	bitmap := make([]byte, 1024)
	for _, bit := range []int{4909, 5011, 5119, 5239, 5377, 5539, 5731} {
		bitmap[bit/8] |= 0x80 >> (bit % 8)
	}
	return "1R" + goldenGrant + "0000008192" + "07" + strings.Repeat("\x00", 15) + string(bitmap)
}

// isGolden compares all but the tokens, which are random.
func isGolden(t *testing.T, stored, golden string) {
	t.Helper()
	masked := stored
	for at := range min(len(stored), len(golden)) - len(goldenToken) {
		if strings.HasPrefix(golden[at:], goldenToken) {
			masked = masked[:at] + goldenToken + masked[at+len(goldenToken):]
		}
	}
	if masked != golden {
		t.Errorf("stored %+q,\nwant   %+q", stored, golden)
	}
}

func TestStoredFormsAreTheGoldenBytes(t *testing.T) {
	inBubble(t, func(w *world) {
		c := w.cache(options{TTL: time.Hour, NotFoundTTL: time.Minute, Disable: resicache.Jitter})
		w.put("k", "hello")
		g, leader := c.lead("k")
		isGolden(w.T, w.entry("k"), goldenLease)
		g.open()
		receive(w, leader)
		isGolden(w.T, w.entry("k"), goldenValue)
		w.cache(options{TTL: 2 * time.Hour, Tags: func(string) []string { return []string{"t"} }}).loads("k", "hello")
		isGolden(w.T, w.entry("k"), goldenSections)
		isGolden(w.T, w.raw("rc:#tag:t"), goldenTag)
		c.loads("absent", "")
		isGolden(w.T, w.entry("absent"), goldenAbsence)
		g, update := c.writing("marked", "")
		isGolden(w.T, w.entry("marked"), goldenMark)
		g.open()
		ok(w, receive(w, update))

		ok(w, c.cache(options{Bloom: &resicache.Bloom[string]{Keys: w.keys, ExpectedKeys: 10}}).RebuildBloom(w.ctx))
		isGolden(w.T, w.raw(filterKey), goldenFilter())
	})
}

func TestGoldenBytesAreRead(t *testing.T) {
	onEach(t, func(w *world) {
		identity := "00000000"
		if _, replid, found := strings.Cut(w.redis.Info(w.ctx, "replication").Val(), "master_replid:"); found {
			identity = replid[:8]
		}
		ofThisPrimary := func(golden string) string { return golden[:2] + identity + golden[10:] }
		w.plant("value", ofThisPrimary(goldenValue))
		w.plant("absence", ofThisPrimary(goldenAbsence))
		w.plant("lease", ofThisPrimary(goldenLease))
		w.plant("mark", fmt.Sprint("M", goldenToken, w.redis.Time(w.ctx).Val().Add(10*time.Minute).UnixMilli()))
		ok(w, w.redis.Set(w.ctx, filterKey, ofThisPrimary(goldenFilter()), time.Hour).Err())

		c := w.cache(options{NotFoundTTL: time.Minute, Bloom: w.bloom()})
		c.hits("value", "hello")
		c.hits("absence", "")
		equal(w, c.peek("lease").Miss, resicache.MissLeased)
		c.readsMarked("mark", "")
		c.rejects("never")
		c.warm("k", "v")
	})
}

// Go 1.27 renamed json.RawMessage. These fingerprints are the first release's, built with Go 1.26.
func TestEntriesFromAnEarlierGoAreHits(t *testing.T) {
	inBubble(t, func(w *world) {
		n, raw := w.store(storeOptions{}), json.RawMessage(`{"a":1}`)
		hitsWithFingerprint(n, "raw", struct{ A json.RawMessage }{raw}, codec.CBOR, 0x063894b84aec5efa)
		hitsWithFingerprint(n, "json", struct{ A json.RawMessage }{raw}, codec.JSON, 0xff2ba76f36a49325)
		hitsWithFingerprint(n, "pointer", struct{ A *json.RawMessage }{&raw}, codec.CBOR, 0x8672612c5aa9849b)
		hitsWithFingerprint(n, "generic", struct{ A sql.Null[json.RawMessage] }{}, codec.CBOR, 0x9955ee89ce801d8c)
	})
}

func hitsWithFingerprint[V any](n *node, name string, value V, newCodec func() codec.Codec[V], fingerprint uint64) {
	const atFingerprint = 77
	w, c := n.w, newCache(n, resicache.Options[string, V]{Name: name, Codec: newCodec()})
	ok(w, c.Set(w.ctx, "k", value))
	ok(w, w.redis.SetRange(w.ctx, "rc:"+name+":k", atFingerprint, string(binary.BigEndian.AppendUint64(nil, fingerprint))).Err())
	got, _, err := c.Peek(w.ctx, "k")
	ok(w, err)
	equal(w, got, value)
}

func TestKeysAndChannelsAreAsDocumentedAndAllExpire(t *testing.T) {
	onEach(t, func(w *world) {
		c := w.guarded(tiered)
		w.put("k", "v")
		ok(w, c.RebuildBloom(w.ctx))
		c.holds("k", "v")
		keys := slices.Sorted(slices.Values(w.redis.Keys(w.ctx, "*").Val()))
		equal(w, keys, []string{"rc:c:k", "rc:{#}:roster", "rc:{0}:primary", "rc:{c}:bloom"})
		for _, key := range keys {
			check(w, w.redis.PTTL(w.ctx, key).Val() > 0, "%s has no TTL", key)
		}

		fields := slices.Sorted(slices.Values(w.redis.HKeys(w.ctx, rosterKey).Val()))
		member := strings.TrimPrefix(fields[0], "@")
		equal(w, fields[1:], []string{"busy", "incarnation", "sequence", "settled"})
		channels := slices.Sorted(slices.Values(w.redis.PubSubChannels(w.ctx, "*").Val()))
		equal(w, channels, []string{"rc:{#}:0:acks:" + member, "rc:{#}:0:changes", "rc:{#}:0:wake"})
	})
}
