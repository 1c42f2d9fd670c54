package link

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
)

// sweepOf is a sweep that has only some slots left.
func (f *fixture) sweepOf(slots ...int) *Sweep {
	w := f.link.NewSweep("{*")
	for slot := range w.done {
		w.done[slot] = !slices.Contains(slots, slot)
	}
	w.left = len(slots)
	return w
}

// scanCursors are those of a scan's pages. They do not rise, and need all 64 bits.
var scanCursors = []string{"0", "18446744073709551615", "4294967296"}

// pageThrough has the server list each page's cursor as its one key.
func (l *lineage) pageThrough(pattern string) {
	l.server.Server().SetPreHook(func(client *miniserver.Peer, command string, args ...string) bool {
		if command != "SCAN" {
			return l.answer(client, command, args...)
		}
		expect.Same(l, "what a scan asks for", args[1:], []string{"match", pattern, "count", "1000"})
		next := (slices.Index(scanCursors, args[0]) + 1) % len(scanCursors)
		client.WriteLen(2)
		client.WriteBulk(scanCursors[next])
		client.WriteStrings(args[:1])
		return true
	})
}

func TestAScanBeginsAgainAfterAnyPageThatItCannotGoOnFrom(t *testing.T) {
	const pattern = `rc:\[c\]:*`
	onEachLineage(t, func(l *lineage) {
		l.pageThrough(pattern)
		for name, c := range map[string]struct {
			afterVisit func() error
			err        error
		}{
			"a failover":                 {afterVisit: func() error { l.failOver(); return nil }},
			"a visit across a failover":  {afterVisit: func() error { return errUnconfirmed }},
			"a visit that fails":         {afterVisit: func() error { return errBacklogged }, err: errBacklogged},
			"a check whose reply is cut": {afterVisit: func() error { l.loseChecks(); return nil }, err: errReset},
		} {
			for pages, fence := range map[int]bool{1: false, 2: true} {
				what := fmt.Sprintf("%s after %d pages, fence %t", name, pages, fence)
				l.link.Fence = fence
				var visited []string
				visit := func(keys []string) error {
					visited = append(visited, keys...)
					if len(visited) == pages {
						return c.afterVisit()
					}
					return nil
				}
				w := l.link.NewSweep(pattern)
				expect.Is(l, what, w.Run(l.Context(), visit), c.err)
				l.setFault(nil)
				if c.err != nil {
					expect.Is(l, "the retry of "+what, w.Run(l.Context(), visit), nil)
				}
				expect.Same(l, what, visited, slices.Concat(scanCursors[:pages], scanCursors))
			}
		}
	})
}

func (l *lineage) loseChecks() {
	l.setFault(func(_ context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "scan" {
			return nil
		}
		return errReset
	})
}

// COUNT is a hint: a page may have more keys, and any number of pages may have none.
func TestASweepVisitsPagesOfAnySizeAndNumber(t *testing.T) {
	sizes := slices.Concat([]int{1, sweepPage - 1, sweepPage, sweepPage + 1}, make([]int, 1100), []int{5 * sweepPage, 0, 2})
	onPrimary(t, func(f *fixture) {
		var listed, visited []string
		f.link.only.view.Store(&View{embedded: true})
		f.link.only.answerInPlace(func(cmds []redis.Cmder) {
			if scan, ok := cmds[0].(*redis.ScanCmd); ok {
				cursor := scan.Args()[1].(uint64)
				first := len(listed)
				for range sizes[cursor] {
					listed = append(listed, fmt.Sprint("key \xff", len(listed)))
				}
				scan.SetVal(slices.Clone(listed[first:]), (cursor+1)%uint64(len(sizes)))
			}
		})
		err := f.link.NewSweep("*").Run(background, func(keys []string) error {
			visited = append(visited, keys...)
			return nil
		})
		expect.Same(f, "the error, the keys, and each was visited", []any{err, len(listed), slices.Equal(visited, listed)}, []any{nil, 8*sweepPage + 3, true})
	})
}

func TestASweepOfAKnownServerVisitsNothingOnceItIsAProxyOrAReplica(t *testing.T) {
	onEachLineage(t, func(l *lineage) {
		for _, fence := range []bool{true, false} {
			for want, state := range map[error]*bool{errRouted: &l.proxy, errReplica: &l.replica} {
				l.link.Fence = fence
				l.probe()
				*state = true
				err := l.link.NewSweep("*").Run(l.Context(), func([]string) error { return errReset })
				*state = false
				expect.Is(l, fmt.Sprint("a sweep with the fence ", fence), err, want)
			}
		}
	})
}

func TestAPrimaryThatRefusesAnyCommandOfAScanFinishesNoSlot(t *testing.T) {
	refusals := []memredis.Refusal{
		notYours, "ERR unknown command 'cluster'", "ERR unknown subcommand 'nodes'", "ERR this command is disabled",
		"CLUSTERDOWN The cluster is down", "LOADING Redis is loading the dataset in memory", isAReplica,
	}
	onCluster(t, func(c *cluster) {
		newResharding(c)
		for _, refusal := range refusals {
			// Each of the three pages has CLUSTER NODES on both sides.
			for command, times := range map[string][]int{"eval": {1}, "scan": {1, 3}, "cluster": {1, 6}} {
				for _, nth := range times {
					left := nth
					c.a.SetFault(func(_ context.Context, cmd redis.Cmder) error {
						if cmd.Name() != command {
							return nil
						}
						left--
						if left == 0 {
							return refusal
						}
						return nil
					})
					w := c.sweepOf(0, lastOfA)
					_, err := c.sweep(w)
					what := fmt.Sprintf("%s for %s number %d", refusal, command, nth)
					expect.Is(c, what, err, ErrUnavailable)
					expect.Same(c, "the slots left after "+what, w.left, 2)
				}
			}
		}
	})
}

func TestAServerWithoutClusterSupportHasEverySlot(t *testing.T) {
	const disabled memredis.Refusal = "ERR This instance has cluster support disabled"
	onCluster(t, func(c *cluster) {
		c.slotsOfA.Store(0)
		_ = c.b.Set("k", "v")
		c.b.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "scan" {
				return busy
			}
			return failing("cluster nodes", disabled)(ctx, cmd)
		})
		w := c.link.NewSweep("k")
		_, err := c.sweep(w)
		expect.Is(c, "a sweep whose scan fails", err, ErrUnavailable)

		c.b.SetFault(failing("cluster nodes", disabled))
		visited, err := c.sweep(w)
		expect.Same(c, "its retry", []any{visited, err}, []any{[]string{"k"}, nil})
	})
}

func TestASweepThatIsCutShortInAPassOrBetweenTwoFails(t *testing.T) {
	// Passes take 10 ms, and begin at 0, 60 and 120. The first and the last each finish a slot.
	for _, after := range []time.Duration{5 * ms, 35 * ms, 65 * ms, 95 * ms, 125 * ms} {
		onCluster(t, func(c *cluster) {
			var began time.Time
			answersNodes(c.a, "a", func() string {
				if time.Since(began) < 100*ms {
					return "0"
				}
				return "1"
			})
			c.a.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
				if cmd.Name() == "scan" {
					Sleep(ctx, 10*ms)
				}
				return ctx.Err()
			})
			c.link.tryMap()
			visit := func([]string) error { return nil }

			began = time.Now()
			ctx, cancel := context.WithTimeout(c.Context(), after)
			defer cancel()
			expect.Is(c, fmt.Sprint("a caller who leaves after ", after), c.sweepOf(0, 1).Run(ctx, visit), context.DeadlineExceeded)
			expect.Same(c, "its wait", time.Since(began), after)
			synctest.Wait()

			began = time.Now()
			time.AfterFunc(after, c.link.stop)
			expect.Is(c, fmt.Sprint("a link that closes after ", after), c.sweepOf(0, 1).Run(c.Context(), visit), ErrUnavailable)
		})
	}
}

func TestASweepFindsATargetByItsNameThoughItHasNoSlotYet(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.shard(addrA)
		c.slotsOfA.Store(0)
		c.link.Remap(c.Context())
		slot := slotOf(keyOfA)
		answersNodes(c.a, "a", fixed(fmt.Sprintf("[%d-<-b]", slot)))
		c.b.SetReply("CLUSTER", fixed(fmt.Sprintf(
			"a unlisted:1@0,127.0.0.1 master - 0 0 0 connected\nb %s@0 myself,master - 0 0 0 connected 0-16383 [%d->-a]\n", addrB, slot)))
		_, _ = c.a.Set("{b}moved", "v"), c.b.Set("{b}stays", "v")
		visited, err := c.sweep(c.sweepOf(slot))
		expect.Same(c, "the sweep", []any{visited, err}, []any{[]string{"{b}moved", "{b}stays"}, nil})

		w := c.sweepOf(slot, slot+1)
		w.restAt[slot] = target{id: "a", addr: address{byIP: addrA}}
		c.b.SetFault(failing("", errReset))
		_, err = c.sweep(w)
		expect.Is(c, "a sweep with another slot, whose owner is down", err, errReset)
		expect.Same(c, "the slots that it has done", w.done[slot:slot+2], []bool{true, false})
	})
}
