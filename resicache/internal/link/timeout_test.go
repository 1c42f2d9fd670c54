package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestHitsReturnThoughLoadsTakeAllTheCPU(t *testing.T) {
	inProcess(t, func(t *testing.T, p *process) {
		p.hung.Store(true)
		stallEnd := time.Now().Add(1500 * time.Millisecond)
		for p.State().OpenBreakers == 0 {
			_ = p.lookUp("k")
		}

		var loads, hits atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		defer callers.Wait()
		defer stop()
		for caller := range 1500 {
			callers.Go(func() {
				for ctx.Err() == nil {
					if p.lookUp(fmt.Sprint(caller)) == nil {
						hits.Add(1)
						time.Sleep(Beat)
					} else {
						loads.Add(1)
						p.core.run(2 * time.Millisecond)
					}
				}
			})
		}

		time.Sleep(time.Until(stallEnd))
		p.hung.Store(false)

		time.Sleep(5 * time.Second)
		if hits.Load() < 1500 {
			t.Fatalf("the 5 s after the stall had %d hits, and left %+v", hits.Load(), p.State())
		}
		loads.Store(0)
		time.Sleep(2 * time.Second)
		if loads.Load() > 0 || p.State().Redis != nil {
			t.Fatalf("the next 2 s had %d loads, and left %+v", loads.Load(), p.State())
		}
	})
}

func TestWaitingForTheCPUIsNoEvidenceAgainstRedis(t *testing.T) {
	for name, call := range map[string]func(*process) error{
		"a batch": func(p *process) error { return p.lookUp("k") },
		"a sweep": func(p *process) error {
			_, err := withTimeout(context.Background(), p.Link, func(context.Context) (bool, error) {
				p.core.waitTurn()
				return true, nil
			})
			return err
		},
		"more batches than senders": func(p *process) error {
			var failure error
			p.Each(context.Background(), 2*maxSenders,
				func(i int) wire.Call { return wire.Lookup(fmt.Sprint(i), batchWeight) },
				func(_ int, reply Reply) { failure = errors.Join(failure, reply.Err) })
			return failure
		},
	} {
		t.Run(name, func(t *testing.T) {
			inProcess(t, func(t *testing.T, p *process) {
				p.keepBusy(6 * testTimeout)
				if err := call(p); err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}

func TestHungRedisCostsOneTimeoutAndTheWaitForTheCPU(t *testing.T) {
	for busy, want := range map[time.Duration]time.Duration{
		0:           testTimeout,
		time.Second: testTimeout + time.Second,
		time.Minute: testTimeout + maxStretch,
	} {
		t.Run(busy.String(), func(t *testing.T) {
			inProcess(t, func(t *testing.T, p *process) {
				p.hung.Store(true)
				p.keepBusy(busy)
				start := time.Now()
				err := p.lookUp("k")
				took := time.Since(start)
				if !errors.Is(err, ErrTimeout) || (took-want).Abs() > p.cpu.period {
					t.Fatalf("got %v after %v, want a timeout after %v", err, took, want)
				}

				p.core.waitTurn()
				time.Sleep(4 * testTimeout)
				if err := p.lookUp("k"); !errors.Is(err, errBreakerOpen) {
					t.Fatalf("got %v, want an open breaker", err)
				}
			})
		})
	}
}
