package linearizability

import (
	"errors"
	"testing"
)

// readForEver appends reads of value, long after all else.
func readForEver(value string, ops ...Op) History {
	for call := int64(100); call < 300; call += 2 {
		ops = append(ops, Op{Kind: Read, Value: value, Outcome: OK, Call: call, Return: call + 1})
	}
	return History{Ops: ops}
}

func TestOverlappingUpdatesTakeEffectInTheOrderOfTheirCommits(t *testing.T) {
	a := Op{Kind: Update, Value: "a", Outcome: OK, Call: 1, Commit: 3, Return: 5}
	b := Op{Kind: Update, Value: "b", Outcome: OK, Call: 2, Commit: 4, Return: 6}
	for value, want := range map[string]error{"a": ErrViolation, "b": nil} {
		for _, promise := range promises {
			if _, err := Check(readForEver(value, a, b), promise, Options{}); !errors.Is(err, want) {
				t.Errorf("%s, reads of %s: got %v, want %v", promise, value, err, want)
			}
		}
	}
}

func TestWriterThatCommittedAndNeverReturned(t *testing.T) {
	a := Op{Kind: Update, Value: "a", Outcome: OK, Call: 1, Commit: 2, Return: 3}
	b := Op{Kind: Update, Value: "b", Outcome: Unknown, Call: 4, Commit: 5}
	for _, c := range []struct {
		promise Promise
		read    string
		want    error
	}{
		{Linearizable, "a", ErrViolation},
		{Linearizable, "b", nil},
		{Fresh, "a", nil}, // P1 begins only when a call has returned nil
		{Fresh, "b", nil},
	} {
		if _, err := Check(readForEver(c.read, a, b), c.promise, Options{}); !errors.Is(err, c.want) {
			t.Errorf("%s, reads of %s: got %v, want %v", c.promise, c.read, err, c.want)
		}
	}
}
