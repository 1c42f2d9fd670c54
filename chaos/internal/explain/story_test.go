package explain

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
	lin "github.com/resicache/resicache-go/linearizability"
)

// A run is evidence made by hand. Times are in milliseconds.
type run struct{ Evidence }

const ms = int64(time.Millisecond)

func newRun() *run {
	r := &run{Evidence{Actor: "instance", Redis: &Traffic{Epoch: time.Unix(1, 0)}}}
	r.Unit = time.Nanosecond
	return r
}

func (r *run) call(client int, kind lin.Kind, key, value string, call, commit, end int64) {
	r.Ops = append(r.Ops, lin.Op{Client: client, Kind: kind, Key: key, Value: value, Outcome: lin.OK, Call: call * ms, Commit: commit * ms, Return: end * ms})
}

// send adds a command on one key.
func (r *run) send(client int, at int64, command, reply string) *proxy.Exchange {
	words, when := strings.Fields(command), r.Redis.Epoch.Add(time.Duration(at*ms))
	r.Redis.Exchanges = append(r.Redis.Exchanges, proxy.Exchange{
		Client: client, Name: words[0], Keys: words[1:2], Args: words[1:], Reply: []string{reply}, Arrived: when, Forwarded: when, Answered: when,
	})
	return &r.Redis.Exchanges[len(r.Redis.Exchanges)-1]
}

func (r *run) tell(t *testing.T, promise lin.Promise) Story {
	t.Helper()
	result, err := lin.Check(r.History, promise, lin.Options{MinOps: 1})
	if !errors.Is(err, lin.ErrViolation) {
		t.Fatal(err, result)
	}
	return Tell(r.Evidence, result.Violations[0])
}

func expectIn(t *testing.T, s Story, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.String(), part) {
			t.Errorf("want %q in\n%v", part, s)
		}
	}
}

// staleRead has a write of v286 from 20 to 25, and a read of v274 from 35 to 37.
func staleRead() *run {
	r := newRun()
	r.call(1, lin.Write, "row-1", "v274", 1, 2, 3)
	r.call(1, lin.Update, "row-1", "v286", 20, 21, 25)
	r.call(2, lin.Read, "row-1", "v274", 35, 0, 37)
	return r
}

func TestRacingFill(t *testing.T) {
	r := staleRead()
	r.call(0, lin.Read, "row-1", "v274", 10, 0, 31)
	r.call(0, lin.Read, "row-1", "v286", 26, 0, 32)
	r.send(0, 11, "GET row-1", proxy.Null)
	r.send(0, 12, "SET lock:row-1 token NX", "OK")
	r.send(1, 22, "DEL row-1", "0")
	r.send(0, 30, "SET row-1 v274", "OK")
	r.send(3, 33, "SET row-1 v274 NX", proxy.Null)
	r.send(3, 34, "SET row-10 v2740", "OK")
	r.send(2, 36, "GET row-1", "v274")
	r.Faults = []lin.Fault{{Name: "slow load", Start: 15 * ms, End: 29 * ms}, {Name: "long before", Start: 1, End: 2}}
	const want = `instance 2 read v274, 14 ms after v286 was committed (key row-1)
  A fill came too late: instance 0 stored v274 in Redis (step 8), 8.0 ms after the writer's DEL (step 6). Its read had begun earlier, and nothing stopped it from storing what it had loaded.
   1.  -19.00 ms  instance 1: commits v274
   2.  -11.00 ms  instance 0: a read begins
   3.  -10.00 ms  instance 0: GET row-1 → (nil)  <- a miss, so it loads from the origin
   4.   -6.00 ms  fault: slow load (for 14 ms)
   5.   +0.00 ms  instance 1: commits v286
   6.   +1.00 ms  instance 1: DEL row-1 → 0
   7.   +4.00 ms  instance 1: the write of v286 returns  <- no new read may return v274
   8.   +9.00 ms  instance 0: SET row-1 v274 → OK  <- this fill stores the old value
   9.  +14.00 ms  instance 2: a read begins
  10.  +15.00 ms  instance 2: GET row-1 → v274  <- a hit, on the old value
  11.  +16.00 ms  instance 2: the read returns v274  <- the violation`
	story := r.tell(t, lin.Fresh)
	if story.String() != want {
		t.Errorf("got\n%v\nwant\n%s", story, want)
	}
	if manual, err := os.ReadFile("../../../docs/histories.md"); err != nil || !strings.Contains(string(manual), want) {
		t.Errorf("the manual does not show this story: %v", err)
	}
	if all := fmt.Sprint(story.Steps); !strings.Contains(all, "SET lock:row-1") || strings.Contains(all, "row-10") {
		t.Errorf("want the key's lock among the minor steps, and no other row: %s", all)
	}
}

func TestCauses(t *testing.T) {
	cached := func(r *run) {
		r.send(0, 10, "SET row-1 v274", "OK")
		r.send(2, 36, "GET row-1", "v274")
	}
	for cause, commands := range map[string]func(*run){
		"The write left this key alone": cached,
		"It did change tag:row-1.": func(r *run) {
			cached(r)
			r.send(1, 22, "INCR tag:row-1", "2")
		},
		"instance 3: SET row-1 v274 → OK\n": func(r *run) { // or Redis would seem to fill itself
			r.call(0, lin.Read, "row-1", "v274", 10, 0, 31)
			r.send(0, 11, "GET row-1", proxy.Null)
			r.send(3, 12, "SET row-1 v274", "OK")
			r.send(1, 22, "DEL row-1", "1")
			r.send(0, 30, "SET row-1 v274", "OK")
			r.send(2, 36, "GET row-1", "v274")
		},
		"An invalidation was lost": func(r *run) {
			cached(r)
			r.send(1, 22, "DEL row-1", "").Forwarded = time.Time{}
		},
		"A deleted entry came back": func(r *run) {
			cached(r)
			r.send(1, 22, "DEL row-1", "1")
		},
		"still there after the writer's script unmark": func(r *run) {
			cached(r)
			r.send(1, 22, "EVALSHA row-1", "0").Script = "unmark"
		},
		"A fill came too late: instance 0 stored v274 in Redis (step 4)": func(r *run) { // the SET ran after the DEL that was sent later
			r.send(0, 22, "SET row-1 v274", "OK").Answered = r.Redis.Epoch.Add(24 * time.Millisecond)
			r.send(1, 23, "DEL row-1", "0")
			r.send(2, 36, "GET row-1", "v274")
		},
		"SET row-1 zipped → OK  <- this fill": func(r *run) {
			r.send(0, 10, "SET row-1 zipped", "OK")
			r.send(2, 36, "GET row-1", "zipped")
		},
		"The command that stored it was not seen": func(r *run) { r.send(2, 36, "GET row-1", "v274") },
		"The answer did not come from Redis":      func(r *run) { r.send(2, 36, "GET row-1", "v286") },
	} {
		r := staleRead()
		commands(r)
		expectIn(t, r.tell(t, lin.Fresh), cause)
	}
}

// A service names its keys after ids. The row and the list both have the value, and the count is a digit that all have.
func TestViewsOfABlackBox(t *testing.T) {
	stored := map[string]string{"row": `{"id":3,"price":100000001}`, "list": `[{"id":2,"name":"a long name","price":5},{"id":3,"price":100000001}]`, "count": "3"}
	for view, values := range map[string][2]string{"list": {"100000001", "100000002"}, "count": {"3", "4"}} {
		r, key := newRun(), "row-1 ("+view+")"
		r.call(1, lin.Update, key, values[0], 1, 0, 2)
		for i, other := range []string{"row", "list", "count", "row", "list", "count"} {
			at := int64(10 + 3*i)
			r.call(0, lin.Read, "row-1 ("+other+")", map[bool]string{true: "3", false: "100000001"}[other == "count"], at, 0, at+2)
			r.send(0, at+1, "GET shop:"+other, stored[other])
		}
		r.Ops = slices.DeleteFunc(r.Ops, func(o lin.Op) bool { return o.Key != key })
		r.send(0, 5, "SET shop:"+view, "OK").Args = []string{"shop:" + view, stored[view]}
		r.call(1, lin.Update, key, values[1], 40, 0, 45)
		r.send(1, 42, "DEL shop:other", "1")
		r.call(2, lin.Read, key, values[0], 50, 0, 55)
		for other, text := range stored { // other reads run at the same time
			r.send(2, 52, "GET shop:"+other, text)
		}
		story := r.tell(t, lin.Fresh)
		expectIn(t, story, fmt.Sprintf("instance 2 read %s, 5.0 ms after the write of %s had returned", values[0], values[1]), "The write left this key alone")
		if story.RedisKey != "shop:"+view {
			t.Errorf("%s: blames the key %s", view, story.RedisKey)
		}
	}
}

func TestSentences(t *testing.T) {
	for want, calls := range map[string]func(*run){
		`instance 2 read "x·y", which no write had committed`: func(r *run) { r.call(2, lin.Read, "k", "x\x1by", 5, 0, 6) },
		"instance 2 read b before its write had begun": func(r *run) {
			r.call(2, lin.Read, "k", "b", 5, 0, 6)
			r.call(1, lin.Update, "k", "b", 7, 8, 9)
		},
		"instance 2 found no row, 3.0 ms after a was committed": func(r *run) { r.call(2, lin.Read, "k", lin.Absent, 5, 0, 6) },
		"instance 2 read a, 2.00 s after a deletion was committed": func(r *run) {
			r.call(1, lin.Update, "k", lin.Absent, 4, 5, 6)
			r.call(2, lin.Read, "k", "a", 2005, 0, 2006)
		},
		"instance 2 read a, 1.0 ms after instance 3 read b": func(r *run) {
			r.call(1, lin.Update, "k", "b", 4, 0, 20)
			r.call(3, lin.Read, "k", "b", 5, 0, 6)
			r.call(2, lin.Read, "k", "a", 7, 0, 8)
		},
	} {
		r := newRun()
		r.call(1, lin.Update, "k", "a", 1, 2, 3)
		calls(r)
		if got := r.tell(t, lin.Linearizable).Sentence; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyViolationHasABoundedStoryThatEndsInItsRead(t *testing.T) {
	told := 0
	for seed := range uint64(400) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRun()
		values := []string{lin.Absent}
		for i := range 2 + random.Int64N(12) {
			call, kind := 1+2*i+random.Int64N(4), []lin.Kind{lin.Read, lin.Read, lin.Update, lin.Write, lin.Invalidate}[random.IntN(5)]
			value, commit := values[random.IntN(len(values))], int64(0)
			if kind == lin.Update || kind == lin.Write {
				value, commit = []string{fmt.Sprint("v", i), lin.Absent}[random.IntN(2)], call*random.Int64N(2)
				values = append(values, value)
			}
			r.call(random.IntN(6), kind, "k", value, call, commit, call+random.Int64N(8))
		}
		for range random.IntN(600) {
			value := values[random.IntN(len(values))]
			r.send(random.IntN(6), random.Int64N(30), []string{"GET k", "SET k " + value, "DEL k", "EVAL k " + value}[random.IntN(4)], value)
		}
		for _, promise := range []lin.Promise{lin.Fresh, lin.Linearizable} {
			result, _ := lin.Check(r.History, promise, lin.Options{MinOps: 1})
			for _, v := range result.Violations {
				story := Tell(r.Evidence, v)
				told++
				if story.Minor > maxMinor || len(story.Lanes) > maxLanes || strings.Count(story.String(), "<- the violation") != 1 {
					t.Fatalf("seed %d:\n%v", seed, story)
				}
			}
		}
	}
	if told < 100 {
		t.Errorf("only %d violations", told)
	}
}
