package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// These tests have rosters and announcements as large, and as old, as they get.

var sequences = []uint64{0, 1, 10, 1<<16 + 1, 1<<31 + 1, 1<<32 + 1, 1<<53 - 1}

func TestAnAnnouncementHasTheHashesOfEachWholeNameAndID(t *testing.T) {
	hash := func(text string) Hash { return Hash(xxhash.Sum64String(text)>>32) | 1 }
	spaces := []*Space{NewSpace("rc", "c"), TagSpace("rc"), NewSpace("rc", "C"), SlotSpace("rc"), NewSpace("rc", strings.Repeat("c", 300))}
	var keys []Key
	var want [][2]Hash
	for _, text := range awkwardTexts {
		for _, space := range spaces {
			key := space.Key(text)
			expect.Same(t, "the hash of "+key.ID, HashOf(key.ID), hash(key.ID))
			keys = append(keys, key)
			want = append(want, [2]Hash{hash(space.Name), hash(key.ID)})
		}
	}
	for _, space := range spaces {
		keys = append(keys, Key{Space: space})
		want = append(want, [2]Hash{hash(space.Name), WholeCache})
	}
	expect.Same(t, "all together", pairsOf(NewChanged(keys)), want)
	for i := range keys {
		expect.Same(t, keys[i].ID+" alone", pairsOf(NewChanged(keys[i:i+1])), want[i:i+1])
	}
	tooMany := slices.Repeat(keys[:len(spaces)], maxAnnouncedKeys)
	expect.Same(t, "too many", pairsOf(NewChanged(tooMany)), want[len(want)-len(spaces):])
}

func pairsOf(changed Changed) (pairs [][2]Hash) {
	for cache, key := range changed.All() {
		pairs = append(pairs, [2]Hash{cache, key})
	}
	return pairs
}

// One message has the changes of all the writes that shared a command, so it may have more than any of them.
func TestAMessageOfAnySizeKeepsEachChange(t *testing.T) {
	for _, n := range []int{0, 1, maxAnnouncedKeys, 10 * maxAnnouncedKeys} {
		// Hashes are binary, and may look like space or padding.
		changed := Changed(strings.Repeat(" \x00\n\x01\x00\x00\x00\x00", n/2) + strings.Repeat("\xff\x00\t \n\r  ", n-n/2))
		want := callOf(lua.Announce, "rc:roster", sampleIncarnation, sampleWriter, changed).weighing(8 * n)
		if got := NewRoster("rc:", sampleWriter).Announce(sampleIncarnation, changed); !slices.Equal(got.Args, want.Args) || got.Weight != want.Weight {
			t.Errorf("%d changes are sent as %d bytes", n, len(got.Args[2]))
		}
		got, ok := ParseAnnouncement(samplePosition + sampleWriter + string(changed))
		if !ok || got.Changed != changed || len(pairsOf(got.Changed)) != n {
			t.Errorf("%d changes arrive as %d", n, len(pairsOf(got.Changed)))
		}
	}
}

func TestAPositionIsKeptWholeInEveryMessage(t *testing.T) {
	for _, sequence := range sequences {
		at := Position{sampleIncarnation, sequence}
		header := fmt.Sprintf("%s%016d", sampleIncarnation, sequence)
		for _, sender := range []string{sampleWriter, sampleMember, inDoubt} {
			announcement, ok := ParseAnnouncement(header + sender)
			expect.Same(t, "an announcement", []any{announcement, ok}, []any{Announcement{At: at, Writer: sender}, true})
			expect.Same(t, "its acknowledgement", NewRoster("rc:", sampleMember).Acknowledge(announcement), callOf(lua.Acknowledge, "rc:roster", sender, header+sampleMember))
			acknowledgement, ok := ParseAcknowledgement(header + sender)
			expect.Same(t, "an acknowledgement", []any{acknowledgement, ok}, []any{Acknowledgement{at, sender}, true})
		}
		expect.Same(t, "the next", at.Next(), Position{sampleIncarnation, sequence + 1})
		for _, other := range sequences {
			expect.Same(t, fmt.Sprint(sequence, " has reached ", other), at.Reached(Position{sampleIncarnation, other}), sequence >= other)
			// A roster of the same primary, one of another, and none.
			for _, series := range []string{sampleIncarnation[:23] + "1", "x" + sampleIncarnation[1:], ""} {
				elsewhere := Position{series, other}
				expect.Same(t, fmt.Sprint(at, " and ", elsewhere), at.Reached(elsewhere) || elsewhere.Reached(at), false)
			}
		}
	}
	for _, malformed := range []string{Left, samplePosition, samplePosition + sampleWriter[1:], sampleIncarnation + "no number at all" + sampleWriter} {
		_, isAnnouncement := ParseAnnouncement(malformed)
		_, isAcknowledgement := ParseAcknowledgement(malformed)
		expect.Same(t, malformed, isAnnouncement || isAcknowledgement, false)
	}
}

func TestARostersReplyIsReadWithAnyTimesAndMembers(t *testing.T) {
	times := append([]int64{0, -1}, spans...)
	for i, first := range times {
		at := Position{sampleIncarnation, sequences[i%len(sequences)]}
		start := fmt.Sprint(at.Incarnation, " ", at.Sequence, " ", first)
		for _, listed := range times {
			got, err := ParseHeartbeat(fmt.Sprint(start, " ", listed))
			expect.Same(t, "a heartbeat", []any{got, err}, []any{HeartbeatReply{at, first != 0, ms(listed)}, nil})
		}
		for _, members := range []int{0, 1, 3, 1100} {
			fields, want := []string{start}, AnnounceReply{At: at, Unsettled: ms(first)}
			for n := range members {
				left := spans[(i+n)%len(spans)]
				fields = append(fields, fmt.Sprint("member", n, " ", left))
				want.Members = append(want.Members, Listing{fmt.Sprint("member", n), ms(left)})
			}
			got, err := ParseAnnounce(strings.Join(fields, " "))
			if err != nil || got.At != at || got.Unsettled != want.Unsettled || !slices.Equal(got.Members, want.Members) {
				t.Errorf("%q and %d members: got %.200s, %v", start, members, fmt.Sprint(got), err)
			}
			_, err = ParseAnnounce(strings.Join(fields, " ") + " last x")
			expect.Is(t, "a last member with no lease", err, errRosterReply)
		}
	}
}
