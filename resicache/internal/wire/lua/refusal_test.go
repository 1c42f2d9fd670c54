package lua_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

var writeRules = map[*lua.Script]rule{
	lua.Invalidate: invalidateRule, lua.Mark: markRule(alice, 100, ""), lua.Unmark: unmarkRule(alice), lua.TagRenew: tagRenewRule(alice, 500),
}

// oneOfEachKind has the first of the states that differ in their kind, their junk or their number of live writers.
func oneOfEachKind() (all []entry) {
	for _, e := range states() {
		if !slices.ContainsFunc(all, func(other entry) bool {
			return other.kind == e.kind && other.junk == e.junk && len(other.liveWriters()) == len(e.liveWriters())
		}) {
			all = append(all, e)
		}
	}
	return all
}

// Nothing but that refusal tells a writer that its primary was demoted, and that the new one has not seen the write.
func TestAReplicaRefusesAWriteEvenIfThereIsNothingToChange(t *testing.T) {
	s := newStill(t)
	s.refusals = map[string]string{}
	for _, command := range []string{"SET", "SETRANGE", "SETBIT", "DEL", "PEXPIRE", "HSET", "HDEL", "HINCRBY"} {
		s.refusals[command] = "READONLY it is a replica"
	}
	const key = "roster" // as putRoster names it
	refuses := func(script *lua.Script, state any, args ...any) {
		if replies, err := s.try(script, []string{key}, args...); !strings.Contains(fmt.Sprint(err), "READONLY") {
			t.Errorf("%s of %v: got %q, %v", script.Name, state, replies, err)
		}
	}
	for _, e := range oneOfEachKind() {
		s.put(key, e.stored())
		for script, r := range writeRules {
			refuses(script, e.stored(), r.args...)
		}
	}
	for _, f := range filterStates() {
		s.put(key, f.stored())
		refuses(lua.BloomAdd, f.stored(), hash1, hash2)
		refuses(lua.BloomDiscard, f.stored(), "")
	}
	for _, r := range rosterStates()[:3] {
		s.putRoster(r)
		refuses(lua.Heartbeat, r, "", "")
		refuses(lua.Announce, r, "", bob, "changed!")
	}
}

// Each is alone in its call, since an earlier operation may make room.
func TestAWriteWorksInEveryStateOnAFullServerWhoseSlotMigrates(t *testing.T) {
	s := newStill(t)
	s.full = true
	s.migrating = true
	for _, e := range oneOfEachKind() {
		for script, r := range writeRules {
			s.callOnEntries(script, []entry{e}, []int{0}, func(entry) rule { return r })
		}
	}
}

// With pcall, a command that the server refuses would pass for done, or for a key that is missing.
func TestScriptsCatchTheErrorsOfFewCommands(t *testing.T) {
	caught := regexp.MustCompile(`pcall\(([^,)]*)`)
	for _, script := range []*lua.Script{
		lua.Acquire, lua.Fill, lua.Renew, lua.Release, lua.Shorten, lua.Invalidate, lua.Mark, lua.Unmark, lua.TagPin, lua.TagRenew,
		lua.BloomAdd, lua.BloomCheck, lua.BloomBegin, lua.BloomMerge, lua.BloomFinish, lua.BloomDiscard,
		lua.Heartbeat, lua.Announce, lua.Acknowledge, lua.Leave, lua.Identify, lua.Witness(alice),
	} {
		seen := map[string]bool{}
		for _, match := range caught.FindAllStringSubmatch(script.Source, -1) {
			command := strings.Trim(match[1], "'")
			// Each has one place in the libraries, which deals with its error.
			if !slices.Contains([]string{"GETRANGE", "HMGET", "PUBLISH", "INFO"}, command) || seen[command] {
				t.Errorf("%s catches the error of %s", script.Name, command)
			}
			seen[command] = true
		}
	}
}

func TestNoErrorPassesForAKeyOfAnotherType(t *testing.T) {
	s := newStill(t)
	for _, refusal := range []string{"ERR Script attempted to access a non local key", "ERR ACL failure in script", "OOM not allowed", "LOADING", "MASTERDOWN", "CLUSTERDOWN"} {
		s.refusals = map[string]string{"GETRANGE": refusal, "HMGET": refusal}
		for script, args := range map[*lua.Script][]any{lua.Unmark: {alice}, lua.Announce: {"", bob, "changed!"}} {
			if replies, err := s.try(script, []string{"k"}, args...); err == nil {
				t.Errorf("%s replied %q after %s", script.Name, replies, refusal)
			}
		}
	}
}
