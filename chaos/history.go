package chaos

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resicache/resicache-go/chaos/internal/explain"
	"github.com/resicache/resicache-go/linearizability"
)

// updatedPrefix starts the keys that are only ever written through Update, and so must be linearizable.
const updatedPrefix = "updated-"

// checkHistory judges what was recorded since the last check.
func (t *trial) checkHistory(minOps int) {
	history, traffic := t.recorder.Take(), t.takeTraffic()
	if len(history.Ops) == 0 {
		return
	}
	endRunningCalls(history)
	succeeded := t.judge(history, traffic, Fresh, minOps)
	t.update(func(r *Result) { r.Ops += succeeded })
	if t.scenario.losesData || t.subject.isService() && !t.subject.Linearizable {
		return
	}
	history.Ops = slices.DeleteFunc(history.Ops, func(op linearizability.Op) bool { return !strings.HasPrefix(op.Key, updatedPrefix) })
	if len(history.Ops) > 0 {
		t.judge(history, traffic, Linearizable, 1)
	}
}

// endRunningCalls keeps a write that a scenario broke off from counting as one whose writer died.
func endRunningCalls(history linearizability.History) {
	var end int64
	for _, op := range history.Ops {
		end = max(end, op.Call, op.Commit, op.Return)
	}
	for i := range history.Ops {
		op := &history.Ops[i]
		op.Return = cmp.Or(op.Return, end)
	}
}

func (t *trial) judge(history linearizability.History, traffic *explain.Traffic, promise Promise, minOps int) (succeeded int) {
	result, err := linearizability.Check(history, linearizability.Promise(promise), linearizability.Options{MinOps: minOps})
	if !errors.Is(err, linearizability.ErrViolation) {
		t.inconclusive(err)
		return result.Succeeded
	}
	evidence := explain.Evidence{File: linearizability.File{History: history}, Actor: "instance", Redis: traffic}
	finding, err := findingOf(evidence, promise, result.Violations[0])
	t.inconclusive(err)
	t.record("history", finding)
	t.inconclusive(t.save(history))
	return result.Succeeded
}

// save keeps the first history that violated a promise.
func (t *trial) save(history linearizability.History) (err error) {
	t.update(func(r *Result) {
		if t.opts.Dir == "" || r.History != "" {
			return
		}
		var lines bytes.Buffer
		r.History = filepath.Join(t.opts.Dir, r.Subject+"."+r.Scenario+".jsonl")
		err = errors.Join(history.Save(&lines), os.MkdirAll(t.opts.Dir, 0o755), os.WriteFile(r.History, lines.Bytes(), 0o644))
	})
	return err
}

// An amnesty covers the reads that may be stale: those within the subject's FailoverWindow of a loss of data,
// and those of a time in which two primaries answer. They are left out of the history.
type amnesty struct{ until atomic.Pointer[time.Time] }

func (a *amnesty) begin() { a.until.Store(new(time.Now().Add(overtime))) }

func (a *amnesty) endIn(window time.Duration) { a.until.Store(new(time.Now().Add(window))) }

// left is the time until the amnesty ends, as things stand.
func (a *amnesty) left() time.Duration { return time.Until(*a.until.Load()) }

// covers is asked when a read has ended.
func (a *amnesty) covers(began time.Time) bool {
	until := a.until.Load()
	return until != nil && began.Before(*until)
}
