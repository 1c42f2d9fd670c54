package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// plant stores n values of one size, each of which begins with its key, and returns the keys.
func (p *process) plant(t *testing.T, n, size int) []string {
	value := strings.Repeat("v", size)
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(size, ":", i)
		if err := p.redis.Set(keys[i], keys[i]+value[len(keys[i]):]); err != nil {
			t.Fatal(err)
		}
	}
	return keys
}

// burst looks up keys as concurrent callers do who all come before a sender runs.
func (p *process) burst(keys []string, weight int) (hits int) {
	var queued []queuedCall
	for _, key := range keys {
		queued = append(queued, p.submit(context.Background(), wire.Lookup(key, weight), true, nil))
	}
	dispatch(queued)
	for i, call := range queued {
		if strings.HasPrefix(call.wait(context.Background()).Text, keys[i]+"v") {
			hits++
		}
	}
	return hits
}

// These take 640 ms to arrive, which is more than the timeout.
const largeValues, largeSize = 400, 200_000

func TestBurstOfLargeLookupsHits(t *testing.T) {
	for name, weight := range map[string]int{"of unknown size": 0, "thought small": 100, "of known size": largeSize} {
		t.Run(name, func(t *testing.T) {
			inProcess(t, func(t *testing.T, p *process) {
				hits := p.burst(p.plant(t, largeValues, largeSize), weight)
				if hits != largeValues || p.State().Redis != nil {
					t.Fatalf("%d lookups hit, and left %+v", hits, p.State())
				}
			})
		})
	}
}

// A Redis that is busy with a huge reply answers no probe, and so looks hung.
func TestBatchesStaySmallAfterATimeoutUntilRepliesAre(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		large := p.plant(t, largeValues, largeSize)
		small := p.plant(t, 100, 10)
		p.hung.Store(true)
		start := time.Now()
		hits := p.burst(large, 0)
		if took := time.Since(start); hits != 0 || took != testTimeout {
			t.Fatalf("a hung Redis gave %d hits after %v", hits, took)
		}

		p.hung.Store(false)
		time.Sleep(time.Second)
		start = time.Now()
		hits = p.burst(large, 0)
		if took := time.Since(start); hits != largeValues || took > 700*time.Millisecond {
			t.Fatalf("the second burst had %d hits after %v", hits, took)
		}

		p.burst(small[:1], 0)
		p.takesOneRequest(t, small)
	})
}

func TestHundredSmallLookupsTakeOneRequest(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) { p.takesOneRequest(t, p.plant(t, 100, 10)) })
}

func (p *process) takesOneRequest(t *testing.T, keys []string) {
	before := p.requests.Load()
	p.Each(t.Context(), len(keys),
		func(i int) wire.Call { return wire.Lookup(keys[i], 10) },
		func(i int, reply Reply) {
			if reply.Text == "" {
				t.Errorf("lookup %d got %+v", i, reply)
			}
		})
	if requests := p.requests.Load() - before; requests != 1 {
		t.Fatalf("the lookups took %d requests", requests)
	}
}

func TestEachLookupOfAnOversizeBatchGetsWhatItsPartGets(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		const lookups, lost, hung = 3 * firstResent, "5", "47"
		f.probe()
		for i := range lookups {
			_ = f.server.Set(fmt.Sprint(i), echoed(fmt.Sprint(i)))
		}
		var mu sync.Mutex
		failure := map[string]error{}
		f.server.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			keys := keysOf(cmd)
			var err error
			switch {
			case len(keys) > fewLookups:
				return hang(ctx, cmd)
			case slices.Contains(keys, lost):
				err = errReset
			case slices.Contains(keys, hung):
				err = ErrTimeout
			}
			mu.Lock()
			for _, key := range keys {
				failure[key] = err
			}
			mu.Unlock()
			if errors.Is(err, ErrTimeout) {
				return hang(ctx, cmd)
			}
			return err
		})
		took := timed(func() {
			f.link.Each(f.Context(), lookups, func(i int) wire.Call { return wire.Lookup(fmt.Sprint(i), 0) }, func(i int, reply Reply) {
				mu.Lock()
				defer mu.Unlock()
				key := fmt.Sprint(i)
				expect.Is(f, key, reply.Err, failure[key])
				expect.Same(f, key+" has its own text", reply.Text == echoed(key), failure[key] == nil)
			})
		})
		expect.Same(f, "the time and the lookups that were sent again", []any{took, len(failure)}, []any{2 * testTimeout, lookups})
	})
}
