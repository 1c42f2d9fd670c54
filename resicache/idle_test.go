package resicache_test

import (
	"reflect"
	"strings"
	"sync"
	"testing/synctest"
)

// What a store and a cache hold on behalf of calls. No API shows it, and a leak
// would take thousands of calls to notice, so these fields are read by reflection.
var (
	heldByStore = []string{"pool.running", "limit.held", "limit.queued", "limit.waiting", "tasks.running", "tasks.tasks", "wakes.byID", "claims.ids"}
	heldByCache = []string{"flights.table.newest", "loads.held", "loads.abandoned.since"}
)

// isIdle checks, in a bubble, that the calls that have ended have left nothing behind in the process.
func (c *instance) isIdle() {
	c.w.Helper()
	synctest.Wait()
	holdsNothing(c.w, c.Store, heldByStore)
	holdsNothing(c.w, c.Cache, heldByCache)
}

func holdsNothing(t checker, owner any, paths []string) {
	t.Helper()
	for _, path := range paths {
		held := sizeOf(fieldOf(owner, path))
		check(t, held == 0, "%s holds %d, though no call is under way", path, held)
	}
}

// fieldOf reaches what no API shows.
func fieldOf(owner any, path string) reflect.Value {
	field := reflect.ValueOf(owner)
	for name := range strings.SplitSeq(path, ".") {
		field = reflect.Indirect(field).FieldByName(name)
	}
	return field
}

func sizeOf(field reflect.Value) (size int) {
	switch {
	case field.CanInt():
		return int(field.Int())
	case field.Type() == reflect.TypeFor[sync.Map]():
		for range (*sync.Map)(field.Addr().UnsafePointer()).Range {
			size++
		}
		return size
	}
	return field.Len()
}
