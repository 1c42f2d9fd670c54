package system

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const ms = time.Millisecond

// dice make a run's choices. Each step and each instance's network has its own, so that
// a difference in one part of a run does not change the choices in the others.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, seed))} }

func (d dice) fork() dice { return newDice(d.Uint64()) }

func (d dice) chance(percent float64) bool { return d.Float64()*100 < percent }

func (d dice) oneOf[T any](choices ...T) T { return choices[d.IntN(len(choices))] }

// someOf keeps each choice with a chance.
func (d dice) someOf[T any](percent float64, choices ...T) []T {
	return slices.DeleteFunc(slices.Clone(choices), func(T) bool { return !d.chance(percent) })
}

// between is uniform, to the nanosecond, so that two timers hardly ever tie.
func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

// spread makes each order of magnitude as likely as any other.
func (d dice) spread(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64()))
}

// weighted is a table of choices, each as often as it should come up.
type weighted[T any] []T

func (w *weighted[T]) add(choice T, weight int) {
	*w = append(*w, slices.Repeat([]T{choice}, weight)...)
}
