package chaos

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
)

// Values and row numbers start at random, so that those of an earlier run in the same database are not taken for ours.
var (
	firstNumber = (1000 + rand.IntN(8000)) * 100_000
	numbersUsed atomic.Int64
)

func newNumber() int { return firstNumber + int(numbersUsed.Add(1)) }

func newServiceRow() Row {
	number := newNumber()
	return Row{Key: "chaos-" + strconv.Itoa(number), Number: number, writes: &writeLog{values: map[int]bool{}}}
}

// A writeLog is what the suite knows of one row, whose origin it cannot see.
type writeLog struct {
	mu           sync.Mutex
	values       map[int]bool // of the writes that have begun
	acknowledged int          // how many of them returned nil
}

// begin returns the value for a new write.
func (w *writeLog) begin() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	value := newNumber()
	w.values[value] = true
	return value
}

// acknowledge counts a write. It calls record with the count before any read can be given that count.
func (w *writeLog) acknowledge(record func(count int)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acknowledged++
	record(w.acknowledged)
}

func (w *writeLog) has(value int) bool {
	if w == nil { // a Row made by hand
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.values[value]
}

// acknowledgedOf leaves out of a count what failed and unfinished writes may have added.
// A count above all the writes that began stays as it is, and the check rejects it.
func (w *writeLog) acknowledgedOf(count int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if count > len(w.values) {
		return count
	}
	return min(count, w.acknowledged)
}

// serviceRows gives each key of a scenario its Row. The zero value is ready.
type serviceRows struct {
	mu    sync.Mutex
	slots map[string]*rowSlot
}

type rowSlot struct {
	creating sync.Mutex
	row      atomic.Pointer[Row] // nil until the row has a name that the service knows
}

func (r *serviceRows) slot(key string) *rowSlot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == nil {
		r.slots = map[string]*rowSlot{}
	}
	if r.slots[key] == nil {
		r.slots[key] = &rowSlot{}
	}
	return r.slots[key]
}
