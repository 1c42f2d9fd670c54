package linearizability

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Kind is what an operation does.
type Kind string

// The kinds of operation.
const (
	Read       Kind = "read"       // reads Key through the cache, and returns Value
	Write      Kind = "write"      // commits Value to the origin, and leaves the cache alone
	Update     Kind = "update"     // commits Value and brings the cache up to date, in one call
	Invalidate Kind = "invalidate" // invalidates Key; record a call with many keys once for each
	Clear      Kind = "clear"      // invalidates every key
)

// An Outcome is how an operation ended.
type Outcome string

// The outcomes. Reads, Invalidates and Clears count only if OK.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"  // certainly had no effect
	Unknown Outcome = "unknown" // unless seen to commit, may take effect at any time after its call, or never
)

// Absent is the Value of a read that found no row, and of a write that deletes one.
const Absent = ""

// MaxOps is how many operations a History may hold. Check a longer run in rounds.
const MaxOps = 5_000_000

// MaxFaults is how many faults a History keeps. They only annotate it, so later ones are left out.
const MaxFaults = 100_000

// maxStamp leaves room to tell apart the events that share a stamp.
const maxStamp = 1<<62 - 2

// An Op is one operation. Its stamps are positive, and only their order matters. Operations that
// share a stamp are concurrent.
type Op struct {
	Client  int     `json:"client"` // only a label: one client's operations may overlap
	Kind    Kind    `json:"kind"`
	Key     string  `json:"key"`
	Value   string  `json:"value,omitempty"`
	Outcome Outcome `json:"outcome"`
	Call    int64   `json:"call"`
	Commit  int64   `json:"commit,omitempty"` // see Pending.Committed; 0 if not seen
	Return  int64   `json:"return,omitempty"` // 0 if it never returned
}

// A Fault is something done to the system, shown beside the operations.
type Fault struct {
	Name  string `json:"fault"`
	Start int64  `json:"start"`
	End   int64  `json:"end"`
}

// A History is the record of one run, or of one round of it.
type History struct {
	Ops    []Op
	Faults []Fault
	// Unit is the time from one stamp to the next, or 0 if stamps give only an order. No check uses it.
	Unit time.Duration
	// Dropped counts the operations beyond MaxOps. A history that dropped any cannot be checked or saved.
	Dropped int
}

// String describes the operation in one line.
func (o Op) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "client %d: %s", o.Client, o.action())
	if o.Return == 0 {
		fmt.Fprintf(&b, ", from %d, never returned", o.Call)
	} else {
		fmt.Fprintf(&b, ", from %d to %d", o.Call, o.Return)
	}
	if o.Commit != 0 {
		fmt.Fprintf(&b, ", committed at %d", o.Commit)
	}
	if o.Outcome != OK {
		fmt.Fprintf(&b, " (%s)", o.Outcome)
	}
	return b.String()
}

func (o Op) action() string {
	switch {
	case o.Kind == Clear:
		return string(o.Kind)
	case o.writes():
		return fmt.Sprintf("%s %q = %s", o.Kind, o.Key, quote(o.Value))
	case o.Kind == Read && o.Outcome == OK:
		return fmt.Sprintf("%s %q → %s", o.Kind, o.Key, quote(o.Value))
	}
	return fmt.Sprintf("%s %q", o.Kind, o.Key)
}

func quote(value string) string {
	if value == Absent {
		return "absent"
	}
	return strconv.Quote(value)
}

func (o Op) writes() bool { return o.Kind == Write || o.Kind == Update }

func (o Op) mayCommit() bool { return o.writes() && o.Outcome != Failed }

// invalidates reports whether Fresh holds later reads to o.
func (o Op) invalidates() bool { return o.Outcome == OK && o.Kind != Read && o.Kind != Write }

func (o Op) validateKeywords() error {
	if !o.writes() && o.Kind != Read && o.Kind != Invalidate && o.Kind != Clear {
		return fmt.Errorf("kind must be read, write, update, invalidate or clear, not %.40q", o.Kind)
	}
	if o.Outcome != OK && o.Outcome != Failed && o.Outcome != Unknown {
		return fmt.Errorf("outcome must be ok, failed or unknown, not %.40q", o.Outcome)
	}
	return nil
}

func (o Op) validate() error {
	if err := o.validateKeywords(); err != nil {
		return err
	}
	switch {
	case o.Kind == Clear && o.Key != "":
		return errors.New("a clear has no key")
	case o.Call < 1 || max(o.Call, o.Commit, o.Return) > maxStamp:
		return fmt.Errorf("call must be set, and stamps must be from 1 to %d", int64(maxStamp))
	case o.Return < o.Call && (o.Return != 0 || o.Outcome != Unknown):
		return errors.New("return is missing or before call")
	case o.Commit == 0:
		return nil
	case !o.mayCommit():
		return errors.New("only a write or update that did not fail can have a commit")
	case o.Commit < o.Call || o.Outcome == OK && o.Commit > o.Return:
		return errors.New("commit is outside call and return")
	}
	return nil
}

func (f Fault) validate() error {
	if f.Name == "" || f.Start < 1 || f.End < f.Start || f.End > maxStamp {
		return errors.New("a fault needs a name, a positive start, and an end that is not before it")
	}
	return nil
}

func (h History) validate() error {
	if h.Dropped > 0 || len(h.Ops) > MaxOps {
		return fmt.Errorf("%w: more than %d operations; take it in rounds", ErrInvalid, MaxOps)
	}
	for i, op := range h.Ops {
		if err := op.validate(); err != nil {
			return fmt.Errorf("%w: Ops[%d]: %w", ErrInvalid, i, err)
		}
	}
	for i, fault := range h.Faults {
		if err := fault.validate(); err != nil {
			return fmt.Errorf("%w: Faults[%d]: %w", ErrInvalid, i, err)
		}
	}
	return nil
}
