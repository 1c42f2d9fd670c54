package chaos

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/chaos/proxy"
)

// roundOps is how many operations are recorded before they are checked and forgotten.
const roundOps = 100_000

func soakScenario() Scenario {
	return Scenario{Name: "soak", Fault: "The same instances run for the whole duration, in rounds, each with new keys and another fault. Memory must stay flat.",
		Aims: []Promise{Fresh, Linearizable, HarmlessTasks, Available, Clean}, real: true, onRequest: true, ttl: 20 * time.Second, needsOrigin: watchesLeaks, script: soak}
}

// soakFaults keep Redis's data, so that P2 is checked throughout.
func soakFaults() (faults []func(*trial)) {
	const burst = 500 * time.Millisecond
	for _, f := range append(networkFaults(), networkFault{rules: []proxy.Rule{{Fault: proxy.BlackholePubSub}}}) {
		faults = append(faults, func(t *trial) {
			t.injectAll(f.rules)
			t.sleep(burst)
			t.heal()
		})
	}
	return append(faults,
		func(t *trial) {
			t.must(t.servers.FlushScripts(t.ctx))
			t.fault("SCRIPT FLUSH")()
		},
		func(t *trial) {
			resume := t.redisFrozen()
			t.sleep(2 * burst)
			resume()
		})
}

func soak(t *trial) {
	w, faults, random := t.newWorkload(), soakFaults(), t.random()
	w.readers, w.readPause, w.writePause = 24, 5*time.Millisecond, 10*time.Millisecond
	var heap, goroutines []float64
	t.repeat(func() {
		w.keys = w.newKeys(strconv.Itoa(len(heap))+"-", 128)
		w.instances[0].put(w.keys...)
		stop := w.start(t)
		t.awaitOps(roundOps / 10)
		faults[random.IntN(len(faults))](t)
		for t.recorder.Len() < roundOps {
			t.awaitOps(roundOps / 50)
		}
		stop()
		w.recover(t)
		t.checkHistory(roundOps / 2)
		t.origin.forget(w.keys)

		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		heap, goroutines = append(heap, float64(memory.HeapAlloc>>10)), append(goroutines, float64(runtime.NumGoroutine()))
		if t.opts.Log != nil && len(heap)%10 == 0 {
			t.update(func(r *Result) {
				t.opts.Log(fmt.Sprintf("%s soak: %d operations, %d faults, %d findings, heap %d KiB", r.Subject, r.Ops, r.Faults, len(r.Findings), memory.HeapAlloc>>10))
			})
		}
	})
	t.measure("rounds", float64(len(heap)))
	t.expectFlat("live heap, KiB", heap, 2048)
	t.expectFlat("goroutines", goroutines, 50) // connection pools breathe
}

// expectFlat compares the medians of the second and the last quarter; the first is for warming up.
// The samples are of the whole process, so a soak is best run alone.
func (t *trial) expectFlat(name string, samples []float64, noise float64) {
	quarter := len(samples) / 4
	if quarter == 0 {
		t.must(fmt.Errorf("%d rounds are too few to tell whether memory is flat: give the soak a longer duration", len(samples)))
	}
	median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[len(part)/2] }
	early, late := median(samples[quarter:2*quarter]), median(samples[len(samples)-quarter:])
	t.measure(name+", second quarter", early)
	t.measure(name+", last quarter", late)
	if late > 1.1*early+noise {
		t.violate(Clean, "%s grew from %.0f to %.0f", name, early, late)
	}
}
