package linearizability

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// round runs goroutines against a map under a lock, on keys that no other round uses.
func round(rec *Recorder, number, each int) History {
	var mu sync.Mutex
	rows := map[string]string{}
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range each {
				key := fmt.Sprint(number, "/", i%3)
				if i%4 != 0 {
					op := rec.Begin(client, Read, key, "")
					mu.Lock()
					value := rows[key]
					mu.Unlock()
					op.Got(value)
					continue
				}
				value := fmt.Sprint(client, "/", i)
				op := rec.Begin(client, Update, key, value)
				mu.Lock()
				rows[key] = value
				op.Committed()
				mu.Unlock()
				op.End(OK)
			}
		})
	}
	clients.Wait()
	return rec.Take()
}

func TestRoundsKeepMemoryFlat(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	var rec Recorder
	before := heap()
	for number := range 20 {
		if result, err := Check(round(&rec, number, 500), promises[number%2], Options{MinOps: 4000}); err != nil {
			t.Fatal(err, result)
		}
	}
	if grown := heap() - before; grown > 1<<20 { // the rounds together hold 8 MB
		t.Errorf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(&rec)
}

func TestOnlyTheFirstEndingInItsOwnRoundCounts(t *testing.T) {
	var rec Recorder
	left, healed := rec.Begin(0, Write, "k", "a"), rec.Fault("old")
	if h := rec.Take(); h.Ops[0].Outcome != Unknown {
		t.Errorf("an unended write is %v", h.Ops[0])
	}
	read := rec.Begin(1, Read, "k", "")
	rec.Fault("new")
	left.End(Failed)
	healed()
	Pending{}.End(OK)
	read.Got("a")
	read.Got("b")
	read.End(Unknown)
	want := History{
		Ops:    []Op{{Client: 1, Kind: Read, Key: "k", Value: "a", Outcome: OK, Call: 3, Return: 5}},
		Faults: []Fault{{"new", 4, 4}},
	}
	if n, got := rec.Len(), rec.Take(); n != 1 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d: %+v, want %+v", n, got, want)
	}
}

func TestTimedStampsCountNanosecondsAndNeverTie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := Recorder{Epoch: time.Now()}
		time.Sleep(time.Millisecond)
		rec.Begin(0, Read, "k", "").Got("a") // while the clock stands still
		if h := rec.Take(); h.Unit != time.Nanosecond || h.Ops[0].Call != 1_000_000 || h.Ops[0].Return != 1_000_001 {
			t.Errorf("got %+v", h)
		}
	})
}

const childEnv = "LINEARIZABILITY_TEST_ROW"

// child commits each value that it is sent to a file, says so, and waits to be killed or sent another.
func child() {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); fmt.Println("committed") {
		if err := os.WriteFile(os.Getenv(childEnv), in.Bytes(), 0o600); err != nil {
			panic(err)
		}
	}
}

func TestWriteOfAKilledChild(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	row := filepath.Join(t.TempDir(), "row")
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childEnv+"="+row)
	orders, err := cmd.StdinPipe()
	must(err)
	replies, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())

	var rec Recorder
	rec.Begin(1, Update, "k", "a")
	_, err = fmt.Fprintln(orders, "a")
	must(err)
	_, err = bufio.NewReader(replies).ReadString('\n')
	must(err)
	must(cmd.Process.Kill())
	if cmd.Wait() == nil {
		t.Fatal("the child was not killed")
	}

	read := rec.Begin(0, Read, "k", "")
	value, err := os.ReadFile(row)
	must(err)
	read.Got(string(value))
	h := rec.Take()
	if result, err := Check(h, Linearizable, anySize); err != nil || result.Unknown != 1 || string(value) != "a" {
		t.Fatal(err, result)
	}
	if result, _ := Check(follow(h, play("read@k:-"), ""), Linearizable, anySize); len(result.Violations) != 1 {
		t.Errorf("the write was seen and then undone, yet %v", result)
	}
}

func BenchmarkRecord(b *testing.B) {
	var rec Recorder
	for i := 1; b.Loop(); i++ {
		if rec.Begin(0, Read, "k", "").Got("a"); i%100_000 == 0 {
			rec.Take()
		}
	}
}
