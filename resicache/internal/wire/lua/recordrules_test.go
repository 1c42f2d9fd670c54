package lua_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

const (
	switchTime       = 5000
	recordLife int64 = 30 * 24 * hour
)

func recordOf(identity, token string, since, youngUntil int64) string {
	return fmt.Sprintf("%s%s%013d%013d", identity, token, since, youngUntil)
}

func TestWhatANewRecordSaysOfThePrimarysAge(t *testing.T) {
	const (
		started  = "role:master master_replid:" + here + "0000 second_repl_offset:-1"
		promoted = "role:master master_replid:" + here + "0000 second_repl_offset:42"
		denied   = ""
	)
	own, inherited := recordOf(here, bob, 11, 22), recordOf(elsewhere, bob, 11, 22)
	young := recordOf(here, alice, now, now+switchTime)
	youngByToken := recordOf(alice[:8], alice, now, now+switchTime)
	for name, c := range map[string]struct{ info, uptime, stored, known, want string }{
		"started a minute ago":               {started, "61", "", "", recordOf(here, alice, now-60_000, 0)},
		"just started":                       {started, "0", "", "", recordOf(here, alice, now, 0)},
		"started at an unknown time":         {started, "", "", "", recordOf(here, alice, now, 0)},
		"restarted from a snapshot":          {started, "3", inherited, inherited, recordOf(here, alice, now-2000, 0)},
		"promoted":                           {promoted, "61", inherited, inherited, young},
		"promoted, with no record":           {promoted, "61", "", "", young},
		"promoted, with a damaged record":    {promoted, "61", own[:44], "", young},
		"the same, with its scripts flushed": {promoted, "61", own, "", recordOf(here, alice, 11, 22)},
		"the same, with its record evicted":  {promoted, "61", "", own, recordOf(here, alice, 11, 22)},
		"new, without INFO":                  {denied, "", "", "", recordOf(alice[:8], alice, now, 0)},
		"with another's record and no INFO":  {denied, "", inherited, "", youngByToken},
		"known before, without INFO":         {denied, "", "", inherited, youngByToken},
	} {
		s := newStill(t)
		s.full = true
		s.info = map[string]string{"replication": c.info, "server": "uptime_in_seconds:" + c.uptime}
		named := here
		if c.info == denied {
			s.refusals = map[string]string{"INFO": "NOPERM denied"}
			named = "00000000"
		}
		s.put("record", stored{text: c.stored})
		same(t, "the reply of a primary that is "+name, s.run(lua.Identify, []string{"record"}, alice, c.stored, c.known, switchTime), stamp+named+c.want)
		same(t, "the record of a primary that is "+name, s.get("record"), stored{c.want, recordLife})
	}
}

func TestAPromotedPrimaryIsYoungForAnySwitchTime(t *testing.T) {
	s := newStill(t)
	s.info = map[string]string{"replication": replicationInfo(1)}
	for _, span := range spans {
		s.put("record", stored{})
		s.run(lua.Identify, []string{"record"}, alice, "", "", span)
		same(t, "the record", s.get("record").text, recordOf(replicationID, alice, now, now+span))
	}
}

// Of two stores that find a new primary, the second must go by the record of the first.
func TestARecordThatDiffersInAnyPartFromTheOneSeenStays(t *testing.T) {
	s := newStill(t)
	s.info = map[string]string{"replication": "role:master master_replid:" + here}
	records := []string{"", recordOf(here, bob, 11, 22), recordOf(here, alice, 11, 22), recordOf(elsewhere, bob, 11, 22), recordOf(here, bob, 12, 22)}
	for _, held := range records {
		for _, seen := range records {
			token := writer(0)
			if seen == held {
				token = "" // it only reads
			}
			s.put("record", stored{text: held})
			same(t, fmt.Sprintf("the reply for %q", seen), s.run(lua.Identify, []string{"record"}, token, seen, seen, switchTime), stamp+here+held)
			same(t, fmt.Sprintf("the record for %q", seen), s.get("record").text, held)
		}
	}
}

func TestEachTokenHasAWitnessOfItsOwn(t *testing.T) {
	digests := map[string]bool{lua.Witness(alice).SHA: true}
	for i := range len(alice) {
		token := []byte(alice)
		token[i] ^= 'a' ^ 'A'
		digests[lua.Witness(string(token)).SHA] = true
	}
	same(t, "the number of scripts", len(digests), 1+len(alice))
}

func TestOnlyTheRecordThatWasSeenIsReplaced(t *testing.T) {
	s := newStill(t)
	record := recordOf(elsewhere, bob, 11, 22)
	for token, seen := range map[string]string{"": record, alice: recordOf(elsewhere, bob, 11, 23)} {
		s.put("record", stored{record, 900})
		same(t, "the reply", s.run(lua.Identify, []string{"record"}, token, seen, "", switchTime), stamp+"00000000"+record)
		same(t, "the record", s.get("record"), stored{record, recordLife})
	}
}

func TestAServerThatTakesNoWritesIsNotIdentified(t *testing.T) {
	writableReplica, readOnly := newStill(t), newStill(t)
	writableReplica.info = map[string]string{"replication": "role:slave"}
	readOnly.refusals = map[string]string{"PEXPIRE": "READONLY it is a replica"}
	for s, script := range map[*still]*lua.Script{writableReplica: lua.Identify, readOnly: lua.Witness(alice)} {
		if _, err := s.try(script, []string{"record"}, "", "", "", switchTime); !strings.Contains(fmt.Sprint(err), "READONLY") {
			t.Errorf("%s: got %v", script.Name, err)
		}
	}
}

func TestWitnessRepliesTheRecordAndChangesNothing(t *testing.T) {
	s := newStill(t)
	for _, record := range []stored{{}, {"record", 900}} {
		s.put("record", record)
		same(t, "the reply for "+cmp.Or(record.text, "none"), s.run(lua.Witness(alice), []string{"record"}), record.text)
		same(t, "the record", s.get("record"), record)
	}
}

// A script that reads the identity or answers from it must get the check of the primary, and no write may be skipped.
func TestTraits(t *testing.T) {
	have := func(trait lua.Trait, scripts ...*lua.Script) {
		for _, script := range scripts {
			same(t, fmt.Sprintf("%s has the trait %b", script.Name, trait), script.Is(trait), true)
		}
	}
	have(lua.Optional, lua.Acquire, lua.Fill, lua.Renew, lua.Shorten, lua.TagPin, lua.BloomCheck, lua.BloomBegin)
	have(lua.Identified, lua.Acquire, lua.TagPin, lua.BloomCheck, lua.BloomBegin, lua.Heartbeat, lua.Announce)
	have(lua.Solo, lua.BloomMerge, lua.Heartbeat, lua.Leave, lua.Identify)
	have(lua.Scratch, lua.BloomMerge)
	for _, needed := range []*lua.Script{lua.BloomMerge, lua.BloomFinish, lua.Heartbeat, lua.Acknowledge, lua.Leave, lua.Identify} {
		same(t, needed.Name+" may be skipped", needed.Is(lua.Optional), false)
	}
	for _, write := range []*lua.Script{lua.Release, lua.Invalidate, lua.Mark, lua.Unmark, lua.TagRenew, lua.BloomAdd, lua.BloomDiscard, lua.Announce} {
		same(t, write.Name+" may be skipped, or takes one key", write.Is(lua.Optional|lua.Solo|lua.Scratch), false)
	}
}
