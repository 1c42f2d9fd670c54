package resicache

import (
	"slices"
	"sync"
)

// wakeChannel carries the ids of entries whose lease someone waited for.
const wakeChannel = "wake"

// wakes tells sleeping crews that one of their keys has changed.
type wakes struct {
	mu   sync.Mutex
	byID map[string][]chan struct{}
}

// watch signals woken, which has room for one, until the result is called.
func (w *wakes) watch(ids []string, woken chan struct{}) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[string][]chan struct{}{}
	}
	for _, id := range ids {
		w.byID[id] = append(w.byID[id], woken)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, id := range ids {
			if w.byID[id] = slices.DeleteFunc(w.byID[id], func(c chan struct{}) bool { return c == woken }); len(w.byID[id]) == 0 {
				delete(w.byID, id)
			}
		}
	}
}

func (w *wakes) wake(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, woken := range w.byID[id] {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}
