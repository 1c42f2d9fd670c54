package lua_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Its identity has digits and letters, as a server's does.
const replicationID = "09af37be"

// replicationInfo is laid out as Redis does it. The second ID is the one before the last promotion.
func replicationInfo(secondOffset int) string {
	return strings.Join([]string{
		"# Replication", "role:master", "connected_slaves:1", "slave0:ip=10.0.0.2,port=6379,state=online,offset=-1,lag=0",
		"master_replid:" + replicationID + strings.Repeat("c", 32), "master_replid2:" + elsewhere + strings.Repeat("0", 32),
		"master_repl_offset:7", fmt.Sprint("second_repl_offset:", secondOffset), "",
	}, "\r\n")
}

func TestIdentifyInEveryState(t *testing.T) {
	const uptime = 400 * 24 * hour
	own, ownAsKnown, inherited := recordOf(replicationID, bob, 11, 22), recordOf(replicationID, bob, 33, 44), recordOf(elsewhere, bob, 55, 66)
	s := newStill(t)
	for name, server := range map[string]struct {
		info, named string
		promoted    bool
	}{
		"started":                {replicationInfo(-1), replicationID, false},
		"promoted":               {replicationInfo(1), replicationID, true},
		"silent about promotion": {"role:master\r\nmaster_replid:" + replicationID, replicationID, true},
		"without an ID":          {"role:master\r\nsecond_repl_offset:-1", "", false},
	} {
		s.info = map[string]string{"replication": server.info, "server": fmt.Sprint("uptime_in_seconds:", uptime/1000, "\r\nuptime_in_days:400")}
		identity, header := cmp.Or(server.named, alice[:8]), stamp+cmp.Or(server.named, "00000000")
		for _, before := range []string{"", otherType, own[:44], own, inherited} {
			found := strings.TrimPrefix(before, otherType)
			for _, known := range []string{"", own[:44], ownAsKnown, inherited} {
				want := recordOf(identity, alice, now-uptime+1000, 0)
				switch {
				case server.named != "" && found == own:
					want = recordOf(identity, alice, 11, 22)
				case server.named != "" && known == ownAsKnown:
					want = recordOf(identity, alice, 33, 44)
				case server.promoted, server.named == "" && found+known != "":
					want = recordOf(identity, alice, now, now+switchTime)
				}
				what := fmt.Sprintf("a server that is %s and has %q, for a store that knew %q", name, before, known)
				s.put("record", stored{before, 900})
				same(t, what, s.run(lua.Identify, []string{"record"}, alice, found, known, switchTime), header+want)
				same(t, what, s.get("record"), stored{want, recordLife})
			}

			unseen := ownAsKnown
			if found != "" {
				unseen = ""
			}
			for token, seen := range map[string]string{"": found, alice: unseen} {
				what := fmt.Sprintf("a server that is %s and has %q, given %q in place of %q", name, before, token, seen)
				s.put("record", stored{before, 900})
				same(t, what, s.run(lua.Identify, []string{"record"}, token, seen, ownAsKnown, switchTime), header+found)
				same(t, what, s.get("record").text, before)
			}
		}
	}
}

func TestAReplicaIsRefusedWhateverTheCallAndKeepsItsRecord(t *testing.T) {
	s := newStill(t)
	own := recordOf(replicationID, bob, 11, 22)
	for _, info := range []string{"role:slave", strings.Replace(replicationInfo(-1), "role:master", "role:slave", 1)} {
		s.info = map[string]string{"replication": info}
		for _, record := range []string{"", own} {
			for _, token := range []string{"", alice} {
				s.put("record", stored{text: record})
				_, err := s.try(lua.Identify, []string{"record"}, token, record, record, switchTime)
				same(t, fmt.Sprintf("%v is a refusal", err), strings.Contains(fmt.Sprint(err), "READONLY"), true)
				same(t, "the record", s.get("record").text, record)
			}
		}
	}
}
