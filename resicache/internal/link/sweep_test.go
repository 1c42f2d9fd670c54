package link

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
)

// The slots on either side of the border between A and B.
const lastOfA, firstOfB = allSlots/2 - 1, allSlots / 2

// resharding is a cluster whose slots can move. A scan has three pages: a key of each slot, none, and another of each.
type resharding struct {
	*cluster
	keys      []string
	holder    map[string]string // the node of each key
	migration map[string]string // by node, as CLUSTER NODES gives it
	failovers map[string]int
}

func newResharding(c *cluster) *resharding {
	r := &resharding{cluster: c, holder: map[string]string{}, migration: map[string]string{}, failovers: map[string]int{}}
	for _, name := range []string{"first", "second"} {
		for i, slot := range []int{0, lastOfA, firstOfB, allSlots - 1} {
			key := "{" + slotKeys()[slot] + "}" + name
			r.keys = append(r.keys, key)
			r.holder[key] = []string{"a", "b"}[i/2]
		}
	}
	c.a.Server().SetPreHook(r.answerAs("a"))
	c.b.Server().SetPreHook(r.answerAs("b"))
	return r
}

func (r *resharding) answerAs(node string) miniserver.Hook {
	return func(client *miniserver.Peer, command string, args ...string) bool {
		switch command {
		case "INFO":
			client.WriteBulk(fmt.Sprintf("role:master master_replid:node%03d%s0", r.failovers[node], node))
		case "CLUSTER":
			split := r.slotsOfA.Load()
			lines := map[string]string{
				"a": fmt.Sprintf("a %s@0 master - 0 0 0 connected 0-%d %s\n", addrA, split-1, r.migration["a"]),
				"b": fmt.Sprintf("b %s@0 master - 0 0 0 connected %d-%d %s\n", addrB, split, allSlots-1, r.migration["b"]),
			}
			lines[node] = strings.Replace(lines[node], "master", "myself,master", 1)
			client.WriteBulk(lines["a"] + lines["b"])
		case "SCAN":
			cursor, _ := strconv.Atoi(args[0])
			keys, next := r.page(node, cursor)
			client.WriteLen(2)
			client.WriteBulk(strconv.Itoa(next))
			client.WriteStrings(keys)
		default:
			return false
		}
		return true
	}
}

func (r *resharding) page(node string, cursor int) (keys []string, next int) {
	half := len(r.keys) / 2
	pages := [][]string{r.keys[:half], nil, r.keys[half:]}
	if r.failovers[node]%2 == 1 {
		slices.Reverse(pages)
	}
	keys = slices.DeleteFunc(slices.Clone(pages[cursor]), func(key string) bool { return r.holder[key] != node })
	return keys, (cursor + 1) % len(pages)
}

// move gives a node those keys of a slot whose names end in a suffix.
func (r *resharding) move(slot int, suffix, to string) {
	for _, key := range r.keys {
		if slotOf(key) == slot && strings.HasSuffix(key, suffix) {
			r.holder[key] = to
		}
	}
}

func (r *resharding) handOver(slot int, to string) error {
	r.move(slot, "", to)
	r.slotsOfA.Add(map[string]int64{"a": 1, "b": -1}[to])
	clear(r.migration)
	return nil
}

func (r *resharding) beginMigration(slot int, from, to string) error {
	r.move(slot, "second", to)
	r.migration[from], r.migration[to] = fmt.Sprintf("[%d->-%s]", slot, to), fmt.Sprintf("[%d-<-%s]", slot, from)
	return nil
}

func (r *resharding) callOffMigration() error {
	r.move(firstOfB, "", "b")
	clear(r.migration)
	return nil
}

// sweep leaves out the slots that have no keys, which only take time.
func (r *resharding) sweep() *Sweep {
	w := r.link.NewSweep("*")
	copy(w.done[:], slices.Repeat([]bool{true}, allSlots))
	for _, key := range r.keys {
		w.done[slotOf(key)] = false
	}
	w.left = len(r.keys) / 2
	return w
}

func TestASweepVisitsEveryKeyWhateverHappensAtAnyOfItsSteps(t *testing.T) {
	expect.Long(t)
	for name, c := range map[string]struct {
		strike           func(r *resharding, node string) error // its error fails the step
		migrating, fails bool
	}{
		"a slot moves to A":         {strike: func(r *resharding, _ string) error { return r.handOver(firstOfB, "a") }},
		"a slot moves to B":         {strike: func(r *resharding, _ string) error { return r.handOver(lastOfA, "b") }},
		"a slot begins to go to A":  {strike: func(r *resharding, _ string) error { return r.beginMigration(firstOfB, "b", "a") }},
		"a slot begins to go to B":  {strike: func(r *resharding, _ string) error { return r.beginMigration(lastOfA, "a", "b") }},
		"a migration ends":          {strike: func(r *resharding, _ string) error { return r.handOver(firstOfB, "a") }, migrating: true},
		"a migration is called off": {strike: func(r *resharding, _ string) error { return r.callOffMigration() }, migrating: true},
		"the node fails over":       {strike: func(r *resharding, node string) error { r.failovers[node]++; return nil }},
		"the step fails":            {strike: func(*resharding, string) error { return errReset }, fails: true},
	} {
		onCluster(t, func(cl *cluster) {
			for at, left := 1, 0; left <= 0; at++ {
				cl.slotsOfA.Store(firstOfB)
				cl.link.tryMap()
				cl.link.Remap(cl.Context())
				r := newResharding(cl)
				if c.migrating {
					_ = r.beginMigration(firstOfB, "b", "a")
				}
				left = at
				step := func(node string) error {
					left--
					if left != 0 {
						return nil
					}
					return c.strike(r, node)
				}
				for node, server := range map[string]*memredis.Server{"a": cl.a, "b": cl.b} {
					server.SetFault(func(_ context.Context, cmd redis.Cmder) error {
						if strings.HasPrefix(cmd.Name(), "eval") {
							return nil
						}
						return step(node)
					})
				}
				unvisited := maps.Clone(r.holder)
				visit := func(keys []string) error {
					if err := step("a"); err != nil {
						return err
					}
					for _, key := range keys {
						delete(unvisited, key)
					}
					return nil
				}

				w := r.sweep()
				err := w.Run(cl.Context(), visit)
				if err != nil && c.fails {
					err = w.Run(cl.Context(), visit)
				}
				expect.Same(cl, fmt.Sprintf("%s at the step %d: the error, and the keys that are left", name, at), []any{err, unvisited}, []any{nil, map[string]string{}})
			}
		})
	}
}

func TestASweepOfOnePrimaryGoesThroughEveryPageOfOneServer(t *testing.T) {
	for failsOverAt := range 4 {
		onPrimary(t, func(f *fixture) {
			if failsOverAt == 0 { // such a server has no check
				f.server.SetFault(failing("evalsha", noScript))
			}
			r := &resharding{keys: strings.Fields("a b c d e f g"), holder: map[string]string{}, failovers: map[string]int{}}
			f.server.Server().SetPreHook(r.answerAs(""))
			visited := map[string]bool{}
			pages := 0
			err := f.link.NewSweep("*").Run(f.Context(), func(keys []string) error {
				for _, key := range keys {
					visited[key] = true
				}
				pages++
				if pages == failsOverAt {
					r.failovers[""]++
				}
				return nil
			})
			expect.Same(f, "the sweep", []any{err, slices.Sorted(maps.Keys(visited))}, []any{nil, r.keys})
		})
	}
}

func TestASweepFailsForASlotThatItCannotReach(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		w := newResharding(c).sweep()
		w.restAt[0] = target{id: "c", addr: address{byIP: "127.0.0.1:3"}}
		visit := func([]string) error { return nil }
		w.done[lastOfA] = true
		w.left--
		expect.Is(c, "a sweep that is sent to an unknown node", w.Run(c.Context(), visit), errUnlisted)
		expect.Is(c, "its retry, which asks the slot's owner", w.Run(c.Context(), visit), nil)
	})
}

func TestASweepLoadsTheMapAgainForASlotThatHasMoved(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		r := newResharding(c)
		_ = r.handOver(firstOfB, "a")
		w := r.sweep()
		w.done[0], w.done[lastOfA] = true, true // so the old map leads only to B
		w.left -= 2
		visited, err := c.sweep(w)
		expect.Same(c, "the number of keys, and the error", []any{len(visited), err}, []any{4, nil})
	})
}

func TestASweepNeedsNoPrimaryWhoseSlotsAnotherHasTaken(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.a.SetFault(failing("", errReset))
		answersNodes(c.b, "b", fixed("0-16383"))
		_, err := c.sweep(c.link.NewSweep("*"))
		expect.Is(c, "the sweep", err, nil)
	})
}

func TestASweepThatHangsAtAnyCommandEndsAtTheTimeoutOrWithItsCaller(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.link.tryMap()
		r := newResharding(c)
		for _, command := range []string{"eval", "cluster", "scan"} {
			c.b.SetFault(func(ctx context.Context, cmd redis.Cmder) error {
				if cmd.Name() == command {
					return hang(ctx, cmd)
				}
				return nil
			})
			for patience, want := range map[time.Duration]error{ms: context.DeadlineExceeded, time.Hour: ErrTimeout} {
				ctx, cancel := context.WithTimeout(c.Context(), patience)
				took := expect.Timed(func() { expect.Is(c, command, r.sweep().Run(ctx, func([]string) error { return nil }), want) })
				expect.Same(c, command, took, min(patience, testTimeout))
				cancel()
				synctest.Wait()
			}
		}
	})
}
