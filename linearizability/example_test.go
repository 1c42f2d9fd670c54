package linearizability_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/resicache/resicache-go/linearizability"
)

// Between a commit and its Invalidate, one reader can load the new value and a later one hit the
// old. That is fresh, but not linearizable.
func Example() {
	var rec linearizability.Recorder
	update := rec.Begin(0, linearizability.Update, "shop:1", "old")
	update.Committed()
	update.End(linearizability.OK)

	write := rec.Begin(0, linearizability.Write, "shop:1", "new")
	rec.Begin(1, linearizability.Read, "shop:1", "").Got("new")
	rec.Begin(2, linearizability.Read, "shop:1", "").Got("old")
	write.End(linearizability.OK)
	rec.Begin(0, linearizability.Invalidate, "shop:1", "").End(linearizability.OK)

	history := rec.Take()
	for _, promise := range []linearizability.Promise{linearizability.Fresh, linearizability.Linearizable} {
		result, err := linearizability.Check(history, promise, linearizability.Options{MinOps: 5})
		fmt.Println(result)
		fmt.Println("error:", err)
	}
	// Output:
	// P1: operations 5 (ok 5, unknown 0), keys 1, violations 0
	// error: <nil>
	// P2: operations 5 (ok 5, unknown 0), keys 1, violations 1
	// P2 violated on key "shop:1": no order of these operations explains what was read
	//   client 0: update "shop:1" = "old", from 1 to 3, committed at 2
	//   client 0: write "shop:1" = "new", from 4 to 9
	//   client 1: read "shop:1" → "new", from 5 to 6
	//   client 2: read "shop:1" → "old", from 7 to 8
	// error: linearizability: promise violated: P2, on at least 1 of 1 keys
}

// A saved history can be checked again later. Here a cached absence outlives a Clear.
func ExampleLoad() {
	history, err := linearizability.Load(strings.NewReader(`
		{"client":0,"kind":"write","key":"shop:1","value":"a","outcome":"ok","call":1,"return":2}
		{"client":0,"kind":"clear","outcome":"ok","call":3,"return":6}
		{"client":1,"kind":"read","key":"shop:1","outcome":"ok","call":7,"return":8}
		{"fault":"failover","start":4,"end":5}
	`))
	if err != nil {
		log.Fatal(err)
	}
	result, _ := linearizability.Check(history, linearizability.Fresh, linearizability.Options{MinOps: 3})
	fmt.Println(result)
	// Output:
	// P1: operations 3 (ok 3, unknown 0), keys 1, violations 1
	// P1 violated on key "shop:1": a read returned what the origin no longer held when an earlier invalidation began
	//   client 0: write "shop:1" = "a", from 1 to 2
	//   client 0: clear, from 3 to 6
	//   client 1: read "shop:1" → absent, from 7 to 8
	//   fault "failover", from 4 to 5
}
