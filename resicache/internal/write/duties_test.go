package write

import (
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// duty is what a commit calls for, for one key. It knows nothing of tasks and debts, and goes only by what Redis and the tiers got.
type duty struct {
	key       wire.Key
	committed time.Time
	left      steps
	forgotten bool // by the store's own tier
	owed      bool // its call has returned, so the backlog must have what is left
}

// duties are those that are not done yet.
type duties []*duty

// The slot comes before the entry, and the entry before its announcement.
var stepsBefore = map[steps]steps{changeEntry: changeSlot, announce: changeSlot | changeEntry}

// did notes a step for a key, or for a whole cache. It does not count if it came too early.
func (all duties) did(step steps, key wire.Key) {
	for _, d := range all {
		if d.concerns(key) && d.left&stepsBefore[step] == 0 {
			d.left &^= step
		}
	}
}

func (d *duty) concerns(key wire.Key) bool {
	return d.key.ID == key.ID || key.Whole() && key.Space == d.key.Space
}

// waitedOut excuses the slots of commits that every replica has by now.
func (all duties) waitedOut(lag time.Duration) {
	for _, d := range all {
		if time.Since(d.committed) >= lag {
			d.left &^= changeSlot
		}
	}
}

func (all duties) undone() duties {
	return slices.DeleteFunc(slices.Clone(all), func(d *duty) bool { return d.left == 0 })
}
