package wire

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

func spell(command []any) string {
	var words []string
	for _, arg := range command {
		if text, byPointer := arg.(*string); byPointer {
			arg = *text
		}
		words = append(words, fmt.Sprint(arg))
	}
	return strings.Join(words, ",")
}

// spelled returns a call's command, with its script by name, and without the arguments that all scripts share.
func spelled(call Call) string {
	command := ScriptCommand([]Call{call}, []int{0}, SharedArgs{Identity: "shared"}, false)
	return call.Script.Name + " " + strings.Replace(spell(command[2:]), ",shared,false,,0", "", 1)
}

func TestEachCallHasTheKeysAndArgumentsOfItsScript(t *testing.T) {
	holder := NewHolder("token", Load, time.Second)
	roster := NewRoster("rc:", "store")
	cache, tag := NewSpace("rc", "c"), TagSpace("rc").Key("t")
	for want, call := range map[string]Call{
		"acquire 1,k,token,1000,load,":   holder.Acquire("k", "", 0),
		"acquire 1,k,token,1000,load,v1": holder.Acquire("k", "v1", 0),
		"release 1,k,token,2000,":        holder.Release("k", Ending{Backoff: 2 * time.Second}),
		"release 1,k,token,drop,1":       holder.Release("k", Ending{Outdated: true, InVain: true}),
		"fill 1,k,g,1A,0,00000000000,,b": Fill("k", "g", Filling{Section: Section{Kind: Absent, Body: "b"}}),

		"acquire 1,k,token,1000,carry,v1": holder.AcquireCarrying("k", "v1", 0),
		"renew 1,k,g,1000":                holder.Renew("k", "g"),
		"shorten 1,k,v1,2000":             Shorten("k", "v1", 2*time.Second),
		"tag_pin 1,k,token,2000":          PinTag("k", "token", 2*time.Second),
		"mark 1,k,-----------,1000,token": MarkInDoubt(time.Second, "token").OfEntry("k"),

		"heartbeat 1,rc:roster,known,store":     roster.Heartbeat("known", true),
		"heartbeat 1,rc:roster,known,":          roster.Heartbeat("known", false),
		"announce 1,rc:roster,known,store,keys": roster.Announce("known", "keys"),
		"leave 1,rc:roster,store":               roster.Leave(),

		"bloom_begin 1,rc:{c}:bloom,token,1000,force,64,7": cache.BeginFilter("token", Force, time.Second, FilterSize{64, 7}),
		"bloom_finish 1,rc:{c}:bloom,g,2000":               cache.FinishFilter("g", 2*time.Second),
		"bloom_discard 1,rc:{c}:bloom,g":                   cache.DiscardFilter("g"),

		"invalidate 1,rc:c:k":                Invalidate.Of(cache.Key("k")),
		"unmark 1,rc:c:k,token":              Unmark("token").Of(cache.Key("k")),
		"mark 1,rc:#tag:t,token,1000,":       Mark("token", time.Second).Of(tag),
		"tag_renew 1,rc:#tag:t,token,600000": Unmark("token").Of(tag),

		"bloom_merge 3,rc:{c}:bloom,rc:{c}:bloom:a,rc:{c}:bloom:b,g,1000,7,bits": cache.MergeFilter("g", time.Second, 7, []byte("bits")),
	} {
		expect.Same(t, "the call", spelled(call), want)
	}
}

func TestEachInvalidationOfATagHasATokenOfItsOwn(t *testing.T) {
	tokens := map[string]bool{inDoubt: true}
	for range 100 {
		call := Invalidate.Of(TagSpace("rc").Key("t"))
		expect.Same(t, "its script, its token's size and whether that is known", []any{call.Script.Name, len(call.Args[0]), tokens[call.Args[0]]}, []any{"tag_renew", tokenSize, false})
		tokens[call.Args[0]] = true
	}
}

func TestOnlyOneReplyOfAFilterRejectsAKey(t *testing.T) {
	for reply, want := range map[string]Presence{"A": NotInOrigin, "L": NoFilter, "P": MayExist, "B": MayExist, "": MayExist} {
		expect.Same(t, reply, ParsePresence(reply), want)
	}
}

func TestRepliesOfOneLetter(t *testing.T) {
	for reply, want := range map[string][4]bool{"S": {true, false, true, false}, "SA": {false, false, true, true}, "F": {false, true, false, false}, "": {}} {
		done, absent := ParseChange(reply)
		expect.Same(t, reply, [4]bool{Done(reply), Fenced(reply), done, absent}, want)
	}
}

func TestATagIsMarkedOnlyWhileAWriterIsLive(t *testing.T) {
	for left, want := range map[time.Duration]bool{0: false, time.Millisecond: true} {
		_, marked := ParseTag(tagMark+inDoubt+formatMillis(describedAt+left), describedAt)
		expect.Same(t, left.String(), marked, want)
	}
	list := TagList("").With("a", sampleGrant).With("b", sampleGrant)
	expect.Same(t, "the tags that are listed", []bool{list.Has("a"), list.Has("b"), list.Has("c")}, []bool{true, true, false})
}

func TestABodyHasItsFingerprintAndAChecksumByItsKind(t *testing.T) {
	// The check value of CRC-32C.
	for kind, sum := range map[Kind]string{Value: "\xe3\x06\x92\x83", Absent: "\x1c\xf9\x6d\x7c"} {
		expect.Same(t, "the body", NewBody(kind, sampleFingerprint, []byte("123456789")), Body("\x01\x02\x03\x04\x05\x06\x07\x08"+sum+"123456789"))
	}
	expect.Same(t, "a long payload", len(NewBody(Value, 0, make([]byte, 100)).Payload()), 100)
}

func TestOneCommandCarriesTheKeysAndThenTheArgumentsOfItsCalls(t *testing.T) {
	var calls []Call
	for i := range 5 {
		calls = append(calls, Shorten(fmt.Sprint("k", i), fmt.Sprint("v", i), time.Duration(i)*time.Second))
	}
	shared := SharedArgs{Identity: "primary1", Fenced: true, Channels: "rc:", YoungUntil: 7 * time.Second}
	for withSource, start := range map[bool]string{false: "evalsha," + lua.Shorten.SHA, true: "eval," + lua.Shorten.Source} {
		expect.Same(t, "the command", spell(ScriptCommand(calls, []int{1, 3, 4}, shared, withSource)), start+",3,k1,k3,k4,primary1,true,rc:,7000,v1,1000,v3,3000,v4,4000")
	}
	identify := Identify{Key: "k", NewToken: "token", Expected: Record{Text: "expected"}, Known: Record{Text: "known"}, SwitchTime: time.Second}
	expect.Same(t, "a probe's", spell(identify.Command()[2:]), "1,k,,false,,0,token,expected,known,1000")
}
