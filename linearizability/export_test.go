package linearizability

// SweepFindsOrder gives the sweep's own answer for the operations of the key "".
func SweepFindsOrder(ops []Op, promise Promise) bool {
	byKey, clears := new(Result).count(History{Ops: ops})
	accesses, _ := accessesOf(ops, byKey[""], newFloors(ops, clears), promise)
	_, found := propose(accesses)
	return found
}
