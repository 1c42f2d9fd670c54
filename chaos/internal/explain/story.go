// Package explain turns a violation into a sentence and a timeline. It decides no verdict: which Redis key
// and which command are to blame is inferred, and where the evidence does not say, neither does the story.
package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	"github.com/resicache/resicache-go/linearizability"
)

// Evidence is what is known of a run.
type Evidence struct {
	linearizability.File
	// Actor is the word for a client that has no name, such as "instance".
	Actor string
	// Redis is nil if no commands were captured.
	Redis *Traffic
}

// Traffic is what the proxies saw. The history's stamps count nanoseconds from Epoch.
type Traffic struct {
	Epoch        time.Time
	Exchanges    []proxy.Exchange
	DroppedUntil time.Time
}

// A Story explains one violation.
type Story struct {
	Key      string
	Sentence string // what was read, and why that is too late
	Cause    string // what the Redis commands show, if anything
	Lanes    []Lane
	Steps    []Step
	RedisKey string // that held the value, if one was found
	Notes    []string
	Minor    int // how many of Steps are
}

// A Step is one row of the timeline.
type Step struct {
	Number  int    // from 1; 0 for a minor step, which is there only as context
	Time    string // empty if stamps have no unit
	Who     string
	Lane    int // index in Story.Lanes, or NoLane
	Text    string
	Command string // a Redis command and its reply
	Remark  string
	Tone    Tone
	Busy    []bool // by lane: a call of the story is running
	// What the origin and the Redis key hold after the step, as far as is known.
	Origin, Redis Holding

	at       int64
	lane     lane
	major    bool
	exchange *exchange
}

// NoLane is the lane of faults and minor steps.
const NoLane = -1

// A Tone says what a step or a value is to the story.
type Tone string

// The tones.
const (
	Old      Tone = "old"      // the value that was read
	New      Tone = "new"      // what replaced it
	Changing Tone = "changing" // a write is running, and its commit is not seen
	Blame    Tone = "blame"
	Fault    Tone = "fault"
)

// A Holding is a value that the origin or Redis holds. The zero Holding is unknown.
type Holding struct {
	Value string
	Tone  Tone
}

// A teller holds what is found out on the way to a Story.
type teller struct {
	Evidence
	roles
	trace
	key   string
	ops   []*linearizability.Op // on the key, and the clears
	lines map[*linearizability.Op]int
	steps []Step
}

// Tell explains v, which Check found in e's history.
func Tell(e Evidence, v linearizability.Violation) Story {
	t := teller{Evidence: e, key: v.Key, lines: map[*linearizability.Op]int{}}
	for i := range e.Ops {
		if op := &e.Ops[i]; op.Key == v.Key || op.Kind == linearizability.Clear {
			t.ops = append(t.ops, op)
			if e.Lines != nil {
				t.lines[op] = e.Lines[i]
			}
		}
	}
	t.assignRoles(v)
	if e.Redis != nil {
		t.follow()
	}
	story := t.timeline()
	story.Key, story.Sentence, story.Cause, story.RedisKey = v.Key, t.sentence(), t.cause(), printable(t.redisKey, maxKey)
	return story
}

// String gives the story for a terminal, with the sentence on its first line.
func (s Story) String() string {
	lines := []string{fmt.Sprintf("%s (key %s)", s.Sentence, word(s.Key))}
	if s.Cause != "" {
		lines = append(lines, "  "+s.Cause)
	}
	for _, step := range s.Steps {
		if step.Number == 0 {
			continue
		}
		line := fmt.Sprintf("  %2d. ", step.Number)
		if step.Time != "" {
			line += fmt.Sprintf("%10s  ", step.Time)
		}
		line += step.Who + ": " + strings.TrimSpace(step.Text+" "+step.Command)
		if step.Remark != "" {
			line += "  <- " + step.Remark
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
