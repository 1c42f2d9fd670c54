package linearizability

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// play records a script of steps, split by commas:
//
//	kind[@key][:value]        a whole, successful operation; the key is k0, and the value "-" is Absent
//	name=kind[@key][:value]   begin one
//	name commit|ok|failed|unknown
//	name unseen               end as ok, with no commit stamp
func play(script string) History {
	type running struct {
		Pending
		kind  Kind
		value string
	}
	var rec Recorder
	open := map[string]running{}
	finish := func(op running, outcome Outcome) {
		if op.kind == Update && outcome == OK {
			op.Committed()
		}
		if op.kind == Read && outcome == OK {
			op.Got(op.value)
		}
		op.End(outcome)
	}
	for client, step := range strings.Split(script, ", ") {
		if name, verb, ok := strings.Cut(step, " "); ok {
			switch verb {
			case "commit":
				open[name].Committed()
			case "unseen":
				open[name].End(OK)
			default:
				finish(open[name], Outcome(verb))
			}
			continue
		}
		name, call, named := strings.Cut(step, "=")
		call, value, _ := strings.Cut(cmp.Or(call, name), ":")
		kind, key, _ := strings.Cut(call, "@")
		if value = strings.TrimPrefix(value, "-"); Kind(kind) != Clear {
			key = cmp.Or(key, "k0")
		}
		open[name] = running{rec.Begin(client, Kind(kind), key, value), Kind(kind), value}
		if !named {
			finish(open[name], OK)
		}
	}
	return rec.Take()
}

type story struct {
	name, script        string
	fresh, linearizable bool
}

var stories = []story{
	{"stale after Update", "update:a, update:b, read:a", false, false},
	{"stale after Invalidate", "write:a, write:b, invalidate, read:a", false, false},
	{"stale after Clear", "write:a, write:b, clear, read:a", false, false},
	{"absent after creation", "write:a, invalidate, read:-", false, false},
	{"absent after creation and Clear", "write:a, clear, read:-", false, false},
	{"present after deletion", "update:a, update:-, read:a", false, false},
	{"absent after recreation", "update:a, update:-, read:-, update:b, read:-", false, false},
	{"one deletion seen twice", "update:a, d=update:-, read:-, update:b, read:-, d ok", false, false},
	{"value never written", "read:a", false, false},
	{"value of another key", "update@k1:a, read:a", false, false},
	{"value from the future", "read:a, update:a", false, false},
	{"value of a failed write", "u=update:a, u failed, read:a", false, false},
	{"concurrent writes seen in both orders", "u=update:a, v=update:b, u ok, v ok, read:a, read:b", false, false},
	{"unknown write undone", "update:a, u=write:b, u unknown, read:b, invalidate, read:a", false, false},
	{"stale after a crashed commit and Invalidate", "update:a, u=update:b, u commit, u unknown, invalidate, read:a", false, false},
	{"the earlier of two commits", "u=update:a, v=update:b, u commit, v commit, u ok, v ok, read:a", false, false},
	{"the earlier of two commits, called and returned later", "v=update:b, u=update:a, u commit, v commit, v ok, u ok, read:a", false, false},
	{"a deletion that committed earlier", "u=update:-, v=update:b, u commit, v commit, u ok, v ok, read:-", false, false},
	{"a value that committed before a deletion", "u=update:a, v=update:-, u commit, v commit, u ok, v ok, read:a", false, false},
	{"an earlier commit of a writer that never returned", "u=update:a, u commit, update:b, read:a", false, false},
	{"an unstamped write that ended before a commit", "u=update:b, write:a, u commit, u ok, read:a", false, false},
	{"stale after an unstamped Update", "update:a, u=update:b, u unseen, read:a", false, false},
	{"stale after an unstamped Update, beside an unknown one", "v=update:c, update:a, u=update:b, u unseen, read:a", false, false},
	{"unstamped Updates seen in both orders", "u=update:a, v=update:b, u unseen, v unseen, read:a, read:b", false, false},
	{"stale after Invalidate and a writer that never returned", "update:a, u=update:b, u commit, invalidate, read:a", false, false},

	{"two commits seen in the wrong order", "u=update:a, v=update:b, u commit, v commit, read:b, read:a, u ok, v ok", true, false},
	{"stale after a writer that never returned", "update:a, u=update:b, u commit, read:a", true, false},
	{"a write that may have committed after an unstamped Update", "u=update:a, write:b, u unseen, read:b, read:a", true, false},
	{"new then old before Invalidate", "update:a, write:b, read:b, read:a, invalidate, read:b", true, false},
	{"new then old inside one call", "update:a, u=update:b, u commit, read:b, read:a, u ok, read:b", true, false},
	{"stale while Invalidate runs", "update:a, write:b, i=invalidate, r=read:a, i ok, r ok", true, false},
	{"stale after an unknown Invalidate", "update:a, write:b, i=invalidate, i unknown, read:a", true, false},
	{"stale after a failed Clear", "update:a, write:b, c=clear, c failed, read:a", true, false},
	{"stale after invalidating another key", "update:a, write:b, invalidate@k1, read:a", true, false},
	{"commit after Invalidate began", "update:a, i=invalidate, write:b, i ok, read:a", true, false},
	{"stale after a crashed commit", "update:a, u=update:b, u commit, u unknown, read:a", true, false},

	{"Invalidate overtakes a running Update", "update:a, u=update:b, u commit, invalidate, read:a, u ok", false, true},

	{"life of a row", "read:-, update:a, read:a, update:-, read:-, update:b, read:b", true, true},
	{"slow read of an old value", "update:a, r=read:a, update:b, r ok", true, true},
	{"old then new during Update", "update:a, u=update:b, u commit, read:a, read:b, u ok", true, true},
	{"unknown write never lands", "update:a, u=update:b, u unknown, invalidate, read:a", true, true},
	{"unknown write lands late", "u=update:a, u unknown, update:b, read:b, read:a", true, true},
	{"unknown deletion lands late", "u=update:-, update:a, read:a, read:-", true, true},
	{"either of two unstamped Updates", "u=update:a, v=update:b, u unseen, v unseen, read:a", true, true},
	{"read between a commit and its stamp", "update:a, u=update:b, read:b, u commit, u ok", true, true},
	{"read between a deletion and its stamp", "update:a, u=update:-, read:-, u commit, u ok", true, true},
	{"a writer that never returned, and was not seen to commit", "update:a, u=update:b, read:a", true, true},
	{"failed read says nothing", "update:a, r=read:z, r failed, read:a", true, true},
}

func (s story) verify(t rapid.TB, h History) {
	t.Helper()
	for promise, kept := range map[Promise]bool{Fresh: s.fresh, Linearizable: s.linearizable} {
		result, err := Check(h, promise, anySize)
		if kept && err != nil || !kept && !errors.Is(err, ErrViolation) {
			t.Fatalf("%s should hold: %v, but %v\n%v", promise, kept, err, result)
		}
		for _, v := range result.Violations {
			if v.Key != "k0" || len(v.Ops) > 8 || !slices.ContainsFunc(v.Ops, func(op Op) bool { return op.Kind == Read }) {
				t.Fatalf("want a few operations on k0, with a read, got\n%v", result)
			}
		}
	}
}

func TestStories(t *testing.T) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) { s.verify(t, play(s.script)) })
	}
}
