package wire

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// spelled returns a call's command, with its script by name, and without the arguments that all scripts share.
func spelled(call Call) string {
	var words []string
	for _, arg := range ScriptCommand([]Call{call}, []int{0}, SharedArgs{Identity: "shared"}, false)[2:] {
		if text, byPointer := arg.(*string); byPointer {
			arg = *text
		}
		words = append(words, fmt.Sprint(arg))
	}
	return call.Script.Name + " " + strings.Replace(strings.Join(words, ","), ",shared,false,,0", "", 1)
}

func TestEachCallHasTheKeysAndArgumentsOfItsScript(t *testing.T) {
	holder := NewHolder("token", Load, time.Second)
	cache, tag := NewSpace("rc", "c"), TagSpace("rc").Key("t")
	for want, call := range map[string]Call{
		"acquire 1,k,token,1000,load,":   holder.Acquire("k", "", 0),
		"acquire 1,k,token,1000,load,v1": holder.Acquire("k", "v1", 0),
		"release 1,k,token,2000,":        holder.Release("k", Ending{Backoff: 2 * time.Second}),
		"release 1,k,token,drop,1":       holder.Release("k", Ending{Outdated: true, InVain: true}),
		"fill 1,k,g,1A,0,00000000000,,b": Fill("k", "g", Filling{Section: Section{Kind: Absent, Body: "b"}}),

		"invalidate 1,rc:c:k":                Invalidate.Of(cache.Key("k")),
		"unmark 1,rc:c:k,token":              Unmark("token").Of(cache.Key("k")),
		"mark 1,rc:#tag:t,token,1000,":       Mark("token", time.Second).Of(tag),
		"tag_renew 1,rc:#tag:t,token,600000": Unmark("token").Of(tag),

		"bloom_merge 3,rc:{c}:bloom,rc:{c}:bloom:a,rc:{c}:bloom:b,g,1000,7,bits": cache.MergeFilter("g", time.Second, 7, []byte("bits")),
	} {
		same(t, "the call", spelled(call), want)
	}
}

func TestRepliesOfOneLetter(t *testing.T) {
	for reply, want := range map[string][4]bool{"S": {true, false, true, false}, "SA": {false, false, true, true}, "F": {false, true, false, false}, "": {}} {
		done, absent := ParseChange(reply)
		same(t, reply, [4]bool{Done(reply), Fenced(reply), done, absent}, want)
	}
}

func TestATagIsMarkedOnlyWhileAWriterIsLive(t *testing.T) {
	for left, want := range map[time.Duration]bool{0: false, time.Millisecond: true} {
		_, marked := ParseTag(tagMark+inDoubt+formatMillis(describedAt+left), describedAt)
		same(t, left.String(), marked, want)
	}
	list := TagList("").With("a", sampleGrant).With("b", sampleGrant)
	same(t, "the tags that are listed", []bool{list.Has("a"), list.Has("b"), list.Has("c")}, []bool{true, true, false})
}

func TestABodyHasItsFingerprintAndAChecksumByItsKind(t *testing.T) {
	// The check value of CRC-32C.
	for kind, sum := range map[Kind]string{Value: "\xe3\x06\x92\x83", Absent: "\x1c\xf9\x6d\x7c"} {
		same(t, "the body", NewBody(kind, sampleFingerprint, []byte("123456789")), Body("\x01\x02\x03\x04\x05\x06\x07\x08"+sum+"123456789"))
	}
	same(t, "a long payload", len(NewBody(Value, 0, make([]byte, 100)).Payload()), 100)
}

func TestOneCommandCarriesTheKeysAndThenTheArgumentsOfManyCalls(t *testing.T) {
	calls, indexes := make([]Call, 20), make([]int, 20)
	for i := range calls {
		calls[i], indexes[i] = Mark("token", time.Second).OfEntry(fmt.Sprint(i)), i
	}
	args := ScriptCommand(calls, indexes, SharedArgs{}, false)
	same(t, "its number of keys, its last key and its length", []any{args[2], args[22], len(args)}, []any{20, "19", 3 + 20 + 4 + 20*3})
}
