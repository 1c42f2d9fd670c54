// Package overlap makes two calls meet at a mutex, so that a test sees whether a step is made under
// that lock, and in one piece. Only tests import it, and only those that do not run in parallel.
//
// A synctest bubble cannot wait for a goroutine that wants a mutex. So these functions leave the
// process one thread, on which each yield runs the other goroutines as far as they get.
package overlap

import (
	"runtime"
	"sync"
)

// WhileStuck runs stuck as far as it gets without the lock, calls meanwhile, and lets it finish.
func WhileStuck(lock *sync.Mutex, stuck, meanwhile func()) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var running sync.WaitGroup
	lock.Lock()
	running.Go(stuck)
	Yield(1000)
	meanwhile()
	lock.Unlock()
	running.Wait()
}

// InTurn gives second the lock as soon as first lets go of it, even if first wants it again at once.
// The two may still be running when it returns.
func InTurn(lock *sync.Mutex, first, second func()) *sync.WaitGroup {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var running sync.WaitGroup
	lock.Lock()
	running.Go(first)
	Yield(1000)
	running.Go(second)
	// A mutex is handed on in order once a waiter has lost it to a newcomer after a millisecond.
	Yield(20_000)
	lock.Unlock()
	lock.Lock()
	Yield(100)
	lock.Unlock()
	Yield(1000)
	return &running
}

// Yield lets other goroutines run, so many times.
func Yield(times int) {
	for range times {
		runtime.Gosched()
	}
}
