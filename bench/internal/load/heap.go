package load

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// LiveBytes collects garbage, and returns what the heap and the stacks still hold.
func LiveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only at the second
	return heldBytes()
}

// PeakBytes returns the most that the heap, with its garbage, and the stacks held while work ran.
func PeakBytes(work func()) (peak float64) {
	Sampling(work, func() { peak = max(peak, heldBytes()) })
	return peak
}

// Sampling calls probe about once a millisecond while work runs, and once after.
func Sampling(work, probe func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for over := false; !over; probe() {
			select {
			case <-done:
				over = true
			case <-time.After(time.Millisecond):
			}
		}
	}()
	work()
	close(done)
	<-stopped
}

func heldBytes() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
