package compat

import (
	"strings"
	"testing"

	"github.com/resicache/resicache-go/compat/internal/instance"
	"github.com/resicache/resicache-go/resicache"
)

var writes = []resicache.Op{resicache.OpUpdate, resicache.OpInvalidate, resicache.OpSet, resicache.OpClear}

// expectWriteSeen makes a write, after which the reader must have Set's value, or else nothing.
func expectWriteSeen(t *testing.T, writer, reader *app, op resicache.Op, key string) {
	t.Helper()
	written := writer.do(t, plain(op, key, "new"))
	expect(t, "a write that succeeds", written, !written.Fenced && !written.WriteFailed)
	got := reader.peek(t, key)
	if op == resicache.OpSet {
		expect(t, "the value that was set", got, got.Status == "hit" && got.Value == written.Origin)
	} else {
		expect(t, "no entry after "+string(op), got, got.Miss == "empty")
	}
}

func writesReachEntries(t *testing.T, s stage) {
	reader, writer := s.startBoth(t)
	for _, op := range writes {
		for _, row := range []string{"old", instance.Absent} {
			key := string(op) + row
			reader.fill(t, key, row)
			expectWriteSeen(t, writer, reader, op, key)
		}
		longest := strings.Repeat(string(op[0]), 1024)
		reader.fill(t, longest, "old")
		expectWriteSeen(t, writer, reader, op, longest)
	}
}

func markIsHonoured(t *testing.T, s stage) {
	writer, other := s.startBoth(t)
	other.fill(t, "key", "old")
	finishUpdate := writer.hold(t, plain(resicache.OpUpdate, "key", ""))
	expectMarked(t, other, "at first")
	for _, op := range writes {
		got := other.do(t, plain(op, "key", "new"))
		expect(t, "only Set to be fenced by a mark", got, got.Fenced == (op == resicache.OpSet))
		expectMarked(t, other, "after "+string(op))
	}

	// The two now share the entry, and each may remove only its own record.
	finishOther := other.hold(t, plain(resicache.OpUpdate, "key", ""))
	finishUpdate()
	expectMarked(t, writer, "after the first of two writes")
	finishOther()
	other.fill(t, "key", "new")
}

func failedWritesMarkIsHonoured(t *testing.T, s stage) {
	writer, other := s.startBoth(t)
	other.fill(t, "key", "old")
	update := plain(resicache.OpUpdate, "key", "")
	update.Fail = true
	got := writer.do(t, update)
	expect(t, "a failed write", got, got.WriteFailed)
	expectMarked(t, other, "while a commit is in doubt")
}

func expectMarked(t *testing.T, reader *app, when string) {
	t.Helper()
	got := reader.get(t, "key", "uncommitted")
	expect(t, "a mark that keeps a load from being stored "+when, got, got.Miss == "marked" && got.Status == "loaded" && !got.Stored)
}
