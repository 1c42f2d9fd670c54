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
