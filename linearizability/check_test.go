package linearizability

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCheckFails(t *testing.T) {
	good := play("update:a, read:a")
	for name, c := range map[string]struct {
		history History
		opts    Options
		want    error
	}{
		"empty":              {History{}, anySize, ErrTooFew},
		"short by default":   {good, Options{}, ErrTooFew},
		"one short":          {good, Options{MinOps: 3}, ErrTooFew},
		"no read":            {play("update:a, update:b"), anySize, ErrTooFew},
		"no successful read": {play("update:a, r=read, r failed"), anySize, ErrTooFew},
		"short and violated": {play("read:a"), Options{}, ErrViolation},
		"timeout":            {workload{ops: 5000, clients: 4, keys: 1}.run(1), Options{Timeout: time.Nanosecond}, ErrTimeout},
		"repeated value":     {play("update:a, update:a, read:a"), anySize, ErrInvalid},
		"dropped operations": {History{Ops: good.Ops, Dropped: 1}, anySize, ErrInvalid},
		"bad kind":           {play("get:a"), anySize, ErrInvalid},
		"failed but commits": {play("u=update:a, u commit, u failed"), anySize, ErrInvalid},
		"bad fault":          {History{Ops: good.Ops, Faults: []Fault{{}}}, anySize, ErrInvalid},
	} {
		if _, err := Check(c.history, Fresh, c.opts); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if _, err := Check(good, "P9", anySize); err == nil || !strings.Contains(err.Error(), "P9") {
		t.Errorf("unknown promise: %v", err)
	}
	if _, err := Check(good, Fresh, Options{Timeout: -1}); err == nil || !strings.Contains(err.Error(), "Timeout") {
		t.Errorf("negative timeout: %v", err)
	}
}

func TestSharedStampsAreConcurrent(t *testing.T) {
	for call, want := range map[int64]error{2: nil, 3: ErrViolation} {
		h := History{Ops: []Op{
			{Kind: Update, Value: "a", Outcome: OK, Call: 1, Commit: 2, Return: 2},
			{Kind: Read, Outcome: OK, Call: call, Return: call},
		}}
		for _, promise := range promises {
			if _, err := Check(h, promise, anySize); !errors.Is(err, want) {
				t.Errorf("%s, read at %d: got %v, want %v", promise, call, err, want)
			}
		}
	}
}

func TestConfirmRefusesAWrongOrder(t *testing.T) {
	write := access{write: true, value: "a", from: 2, to: 3}
	if confirm(append(slices.Repeat([]access{{write: true, to: 9, follows: 4, precedes: 5}}, 512), write)) {
		t.Error("accepted an order against that of the commits")
	}
	if confirm([]access{write, {value: "a", from: 0, to: 1}}) {
		t.Error("accepted an order against time")
	}
	if confirm(append(slices.Repeat([]access{write}, 512), access{from: 2, to: 3})) {
		t.Error("accepted a wrong value at the start of a piece")
	}
}

// plantStaleRead makes a late read of the hottest key return one of its first values.
func plantStaleRead(h History) Op {
	first := slices.IndexFunc(h.Ops, func(op Op) bool { return op.Key == "k0" && op.Kind == Read && op.Value != Absent })
	for i := len(h.Ops) * 9 / 10; ; i++ {
		if op := &h.Ops[i]; op.Key == "k0" && op.Kind == Read {
			op.Value = h.Ops[first].Value
			return *op
		}
	}
}

func TestOneStaleReadIsFoundAndNamed(t *testing.T) {
	w := hotKeys
	w.ops = 20_000
	h := w.run(1)
	stale := plantStaleRead(h)
	before := slices.Clone(h.Ops)
	for _, promise := range promises {
		result, err := Check(h, promise, Options{})
		if !errors.Is(err, ErrViolation) || len(result.Violations) != 1 {
			t.Fatal(err, result)
		}
		if len(result.Violations[0].Lines) > 7 || !strings.Contains(result.String(), stale.String()) {
			t.Errorf("want a few lines with %v, got\n%v", stale, result)
		}
		if strings.Contains(err.Error(), stale.Key) || strings.Contains(err.Error(), stale.Value) {
			t.Errorf("the error shows a key or value: %v", err)
		}
	}
	if !reflect.DeepEqual(h.Ops, before) {
		t.Error("Check changed the history")
	}
}

func TestCheckStopsAtMaxViolations(t *testing.T) {
	var rec Recorder
	for i := range 2 * MaxViolations {
		rec.Begin(0, Read, fmt.Sprint(i), "").Got("never written")
	}
	if result, _ := Check(rec.Take(), Fresh, anySize); len(result.Violations) != MaxViolations {
		t.Error(result)
	}
}

func TestHTMLShowsFaultsAndKeepsTextAsText(t *testing.T) {
	const key = "</script><b>key"
	var rec Recorder
	rec.Fault("long before")
	rec.Begin(0, Write, key, "<i>old").End(OK)
	healed := rec.Fault("drop-reply")
	rec.Begin(7, Read, key, "").Got("<i>old")
	rec.Begin(0, Write, key, "new").End(OK)
	rec.Begin(0, Invalidate, key, "").End(OK)
	healed()
	rec.Begin(1, Read, key, "").Got("<i>old")
	result, err := Check(rec.Take(), Fresh, anySize)
	if !errors.Is(err, ErrViolation) {
		t.Fatal(err)
	}
	var page strings.Builder
	if err := result.Violations[0].WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		`"Tag":"fault: drop-reply"`: true, `"Tag":"invalidations"`: true, `"Tag":"other: client 7"`: true,
		`\\x3ci\\x3eold`: true, "long before": false, key: false, "<i>old": false,
	} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("page should contain %s: %v", text, want)
		}
	}
	// Porcupine puts the checked operations, which precede the annotations, into innerHTML.
	_, data, _ := strings.Cut(page.String(), `{"Partitions":`)
	if checked, _, ok := strings.Cut(data, `"Annotations":`); !ok || strings.Contains(checked, `\u003c`) {
		t.Errorf("markup in %s", checked)
	}
}

func BenchmarkCheckMillion(b *testing.B) {
	for _, c := range []struct {
		unstamped float64
		want      error
	}{{0, nil}, {0, ErrViolation}, {0.5, nil}, {1, nil}, {1, ErrViolation}} {
		for _, promise := range promises {
			b.Run(fmt.Sprintf("%s/unstamped=%v/violated=%v", promise, c.unstamped, c.want != nil), func(b *testing.B) {
				w := hotKeys
				w.aside, w.unstamped = promise == Fresh, c.unstamped
				h := w.run(1)
				if c.want != nil {
					plantStaleRead(h)
				}
				b.ReportAllocs()
				for b.Loop() {
					// The default timeout of a minute makes a slower check fail.
					result, err := Check(h, promise, Options{})
					if !errors.Is(err, c.want) {
						b.Fatal(err, result)
					}
					b.ReportMetric(float64(result.Ops), "operations")
					b.ReportMetric(float64(result.Unknown), "unknown")
				}
			})
		}
	}
}

// Each unknown deletion excuses one wrong absence. Trying their subsets would take 2^40 steps.
func TestOneAbsenceTooManyForTheUnknownDeletions(t *testing.T) {
	const deletions = 40
	script := strings.Repeat("u=update:-, ", deletions)
	for i := range deletions {
		script += fmt.Sprintf("update:%d, read:-, ", i)
	}
	for last, want := range map[string]error{"update:a, read:a": nil, "update:a, read:-": ErrViolation} {
		result, err := Check(play(script+last), Linearizable, Options{MinOps: 1, Timeout: 20 * time.Second})
		if !errors.Is(err, want) || strings.Count(result.String(), "\n") > maxLines+2 {
			t.Errorf("%s: got %v, want %v\n%v", last, err, want, result)
		}
	}
}

func TestAViolationKeepsTheDeletionThatItsReadsCouldSee(t *testing.T) {
	h := play("update:-, update:a, d=update:-, read:-, update:b, read:-, d unseen, update:-")
	result, err := Check(h, Linearizable, anySize)
	if !errors.Is(err, ErrViolation) || !slices.Equal(result.Violations[0].Ops, h.Ops[1:6]) {
		t.Errorf("want all but the first and last deletion, got %v\n%v", err, result)
	}
}
