package wire

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	sampleIncarnation = "0123abcd1700000000000000"
	sampleWriter      = "WWWWWWWWWWW"
	sampleMember      = "MMMMMMMMMMM"
	samplePosition    = sampleIncarnation + "0000000000000007"
)

func TestRosterReplies(t *testing.T) {
	at := Position{sampleIncarnation, 7}
	heartbeat, err := ParseHeartbeat(sampleIncarnation + " 7 1000 250")
	if err != nil || heartbeat != (HeartbeatReply{At: at, Busy: true, ListedFor: 250 * time.Millisecond}) {
		t.Errorf("got %+v, %v", heartbeat, err)
	}
	for rest, want := range map[string]AnnounceReply{
		" 7 0 ":             {At: at},
		" 7 30 a 900 b 800": {at, 30 * time.Millisecond, []Listing{{"a", 900 * time.Millisecond}, {"b", 800 * time.Millisecond}}},
	} {
		got, err := ParseAnnounce(sampleIncarnation + rest)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", rest, got, err)
		}
	}
	for _, malformed := range []string{"", "i 7", "i x 0", "i 7 x", "i 7 0 a", "i 7 x 0", "i 7 0 a x"} {
		_, heartbeatErr := ParseHeartbeat(malformed)
		_, announceErr := ParseAnnounce(malformed)
		if heartbeatErr == nil || announceErr == nil {
			t.Errorf("%q was accepted", malformed)
		}
	}
}

// Stores of other releases read these bytes.
func TestRosterMessagesKeepTheirLayout(t *testing.T) {
	space := NewSpace("rc", "a")
	changed := NewChanged([]Key{{space, "abc"}, {Space: space}})
	// The upper halves of the published XXH64 of "a" and "abc", with the lowest bit set.
	const cache, key = "\xd2\x4e\xc4\xf1", "\x44\xbc\x2c\xf5"
	if changed != cache+key+cache+"\x00\x00\x00\x00" {
		t.Errorf("got %x", changed)
	}
	announcement, _ := ParseAnnouncement(samplePosition + sampleWriter + string(changed))
	if announcement != (Announcement{Position{sampleIncarnation, 7}, sampleWriter, changed}) {
		t.Errorf("got %+v", announcement)
	}
	args := NewRoster("rc:{#}:", sampleMember).Acknowledge(announcement).Args
	if !slices.Equal(args, []string{sampleWriter, samplePosition + sampleMember}) {
		t.Errorf("got %q", args)
	}
}

func FuzzRoster(f *testing.F) {
	f.Add(samplePosition + sampleWriter + "12345678")
	f.Add(samplePosition + sampleWriter + "123")
	f.Add(sampleIncarnation + " 7 1000 250")
	f.Add(sampleIncarnation + " 7 0 " + sampleMember + " 900")
	f.Add(Left)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseHeartbeat(text)
		reply, err := ParseAnnounce(text)
		if err == nil && 3+2*len(reply.Members) != len(strings.Fields(text)) {
			t.Fatalf("a member was left out of %+v", reply)
		}

		announcement, ok := ParseAnnouncement(text)
		if !ok {
			return
		}
		if formatHeader(announcement.At, announcement.Writer)+string(announcement.Changed) != text {
			t.Fatalf("parsed as %+v", announcement)
		}
		keys := 0
		for range announcement.Changed.All() {
			keys++
		}
		if keys != len(announcement.Changed)/(2*hashSize) {
			t.Fatalf("%d keys in %d bytes", keys, len(announcement.Changed))
		}
		sent := NewRoster("", sampleMember).Acknowledge(announcement).Args[1]
		acknowledgement, ok := ParseAcknowledgement(sent)
		if !ok || acknowledgement != (Acknowledgement{announcement.At, sampleMember}) {
			t.Fatalf("acknowledged as %+v", acknowledgement)
		}
	})
}
