package replay

import "time"

// Call is a call of the cache's API, which runs while the driver takes other steps.
type Call[T any] struct {
	done   chan struct{}
	result T
}

// Go starts a call.
func Go[T any](call func() T) *Call[T] {
	c := &Call[T]{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.result = call()
	}()
	return c
}

// Result reports false until the call has returned, and on a nil call.
func (c *Call[T]) Result() (result T, returned bool) {
	if c == nil {
		return result, false
	}
	select {
	case <-c.done:
		return c.result, true
	default:
		return result, false
	}
}

// Returned reports whether there is a result.
func (c *Call[T]) Returned() bool {
	_, returned := c.Result()
	return returned
}

// Ticks is what a spec's countdown shows for the time that is left.
func Ticks(left, tick time.Duration) int { return int(max(left+tick-1, 0) / tick) }
