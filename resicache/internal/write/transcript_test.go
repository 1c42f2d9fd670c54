package write

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/wire"
	"github.com/resicache/resicache-go/resicache/internal/wire/lua"
)

// Two answers that are replies of a script, and no errors of its command.
var (
	errMarkWasLost = errors.New("done, but the writer's mark was not there")
	errKeyIsFull   = errors.New("the key has too many writers")
)

// event is something that a store did.
type event struct {
	at     time.Duration
	store  int
	what   string // such as "mark rc:c:key"
	detail string
	isStep bool // it went to Redis or the tiers, which answer
	answer error
}

func (e event) String() string {
	return fmt.Sprintf("%v, store %d: %.40s [%s] %v", e.at, e.store, e.what, e.detail, e.answer)
}

func (e event) is(verbs ...string) bool {
	verb, _, _ := strings.Cut(e.what, " ")
	return slices.Contains(verbs, verb)
}

func fails(answer error) bool { return answer != nil && !errors.Is(answer, errMarkWasLost) }

// transcript collects events, and decides how each step is answered.
type transcript struct {
	answer func(event) error

	mu     sync.Mutex
	events []event
	tokens map[string]string // are random, so each is named after the time of its first mark
}

func newTranscript(answer func(event) error) *transcript {
	return &transcript{answer: answer, tokens: map[string]string{}}
}

func allIsWell(event) error { return nil }

func (t *transcript) note(e event) error {
	if e.isStep {
		e.answer = t.answer(e)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, e)
	return e.answer
}

var sharedToken = wire.MarkInDoubt(0, "").OfEntry("").Args[0]

func (t *transcript) noteCall(at time.Duration, store int, call wire.Call) error {
	id, args := call.Key, slices.Clone(call.Args)
	t.mu.Lock()
	if call.Script == lua.Mark && args[0] != sharedToken && t.tokens[args[0]] == "" {
		t.tokens[args[0]] = "token of " + at.String()
	}
	switch call.Script {
	case lua.Mark, lua.Unmark, lua.TagRenew:
		id = strings.TrimSuffix(id, args[0]) // a canary is named after its token
		args[0] = t.tokens[args[0]]
	}
	if call.Script == lua.Mark {
		args[2] = t.tokens[args[2]] // the one that it replaces
	}
	t.mu.Unlock()
	return t.note(event{at: at, store: store, what: call.Script.Name + " " + id, detail: strings.Join(args, ", "), isStep: true})
}

func verdictsOf(err error) string {
	verdicts := fmt.Sprint("fails: ", err != nil)
	for _, verdict := range []error{errs.ErrNotRun, errs.ErrWriteFailed, errs.ErrRolledBack, errs.ErrNotInvalidated, errNoReturn} {
		if errors.Is(err, verdict) {
			verdicts += ", " + verdict.Error()
		}
	}
	return verdicts
}

func (t *transcript) noteReturn(at time.Duration, store int, err error) {
	_ = t.note(event{at: at, store: store, what: "return", detail: verdictsOf(err)})
}

func (t *transcript) noteDebt(at time.Duration, store int, id string, d debt) {
	terms := fmt.Sprintf("steps %04b, in doubt until %v, together %t", d.left, d.doubt, d.together)
	_ = t.note(event{at: at, store: store, what: "owe " + id, detail: terms})
}

// inOrder returns the events so far, as they came.
func (t *transcript) inOrder() []event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.events)
}

// sorted hides the order of events at one instant, which is that of goroutines.
func (t *transcript) sorted() []event {
	events := t.inOrder()
	slices.SortFunc(events, func(a, b event) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Or(a.store-b.store, strings.Compare(a.what, b.what), strings.Compare(a.detail, b.detail))
	})
	return events
}

// difference shows two lists of events from where they part.
func difference(got, want []event) string {
	const shown = 8
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	return fmt.Sprintf("after %d events:\n got %q\nwant %q", same, got[same:min(same+shown, len(got))], want[same:min(same+shown, len(want))])
}
