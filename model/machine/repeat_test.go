package machine

import (
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/resicache/resicache-go/model/internal/sim"
)

// Shrinking, and replay from a seed, depend on this. It falls short of every run
// only because Go orders at random the timers that one store sets for one instant.
func TestSameStepsGiveTheSameTrace(t *testing.T) {
	redis := sim.NewMemory()
	defer redis.Close()
	const runs = 100
	same := 0
	plans := rapid.Custom(func(t *rapid.T) plan {
		d := newDice(t)
		m := oneOf(d, core, early, bloom, localTier, failover, tags, laggingReplica, shapes)
		return plan{m.setups().Draw(t, "setup"), rapid.SliceOfN(m.steps(d), 20, 60).Draw(t, "steps")}
	})
	for seed := range runs {
		p := plans.Example(seed)
		if first, second := p.story(t, redis), p.story(t, redis); first == second {
			same++
		}
	}
	if t.Logf("%d of %d traces repeated exactly", same, runs); same < runs*9/10 {
		t.Fail()
	}
}

type plan struct {
	setup setup
	steps []step
}

func (p plan) story(t *testing.T, redis *sim.Memory) (story string) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(redis, p.setup, func(verdict, trace string) { t.Fatal(verdict, trace) })
		defer w.close()
		w.warmUp()
		for _, s := range p.steps {
			w.apply(s)
		}
		story = w.story()
	})
	return story
}
