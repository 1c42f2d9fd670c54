package link

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
)

const (
	churnNodes = 3
	churnSlots = 6
	churnPages = 2 // each lists one key of each slot
	churnSteps = 120
)

// churn is a Cluster whose commands fail and whose slots migrate at random, each slot at most once.
type churn struct {
	random *rand.Rand
	steps  int
	slots  [churnSlots]churningSlot
}

type churningSlot struct {
	owner, target int // the same, unless it is migrating
	hasMigrated   bool
	holders       [churnPages]int
}

func churnAddr(node int) string { return fmt.Sprint("node:", node+1) }

func churnKey(slot, page int) string { return fmt.Sprintf("{%s}%d", slotKeys()[slot], page) }

func newChurn(seed uint64) *churn {
	c := &churn{random: rand.New(rand.NewPCG(seed, 0))}
	for i := range c.slots {
		owner := c.random.IntN(churnNodes)
		c.slots[i] = churningSlot{owner: owner, target: owner, holders: [churnPages]int{owner, owner}}
	}
	for range c.random.IntN(3 * churnSlots) {
		c.advance()
	}
	return c
}

// advance begins a slot's migration, moves one of its keys, or ends it.
func (c *churn) advance() {
	s := &c.slots[c.random.IntN(churnSlots)]
	switch {
	case s.hasMigrated:
	case s.owner == s.target:
		s.target = c.random.IntN(churnNodes)
	case c.random.IntN(4) > 0:
		s.holders[c.random.IntN(churnPages)] = s.target
	default:
		*s = churningSlot{owner: s.target, target: s.target, hasMigrated: true, holders: [churnPages]int{s.target, s.target}}
	}
}

// step comes before each command and each visit, and may fail it.
func (c *churn) step() error {
	c.steps++
	if c.steps > churnSteps {
		return nil
	}
	if c.random.IntN(4) == 0 {
		c.advance()
	}
	if c.random.IntN(16) == 0 {
		return errReset
	}
	return nil
}

// slotMap gives each node a further slot, so that the client knows them all.
func (c *churn) slotMap() (slots []redis.ClusterSlot) {
	for slot := range churnSlots + churnNodes {
		owner := slot - churnSlots
		if slot < churnSlots {
			owner = c.slots[slot].owner
		}
		slots = append(slots, redis.ClusterSlot{Start: slot, End: slot, Nodes: []redis.ClusterNode{{Addr: churnAddr(owner)}}})
	}
	return slots
}

func (c *churn) account(node int) string {
	var others, owned, moving strings.Builder
	for other := range churnNodes {
		if other != node {
			fmt.Fprintf(&others, "%d %s@0 master - 0 0 0 connected\n", other, churnAddr(other))
		}
	}
	for slot, s := range c.slots {
		if s.owner == node {
			fmt.Fprintf(&owned, " %d", slot)
		}
		if s.owner == node && s.target != node {
			fmt.Fprintf(&moving, " [%d->-%d]", slot, s.target)
		}
		if s.owner != node && s.target == node {
			fmt.Fprintf(&moving, " [%d-<-%d]", slot, s.owner)
		}
	}
	return fmt.Sprintf("%s%d %s@0 myself,master - 0 0 0 connected%s%s\n", &others, node, churnAddr(node), &owned, &moving)
}

func (c *churn) answer(node int, cmd redis.Cmder) {
	if err := c.step(); err != nil {
		cmd.SetErr(err)
		return
	}
	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		cmd.SetVal(c.account(node))
	case *redis.ScanCmd:
		page := cmd.Args()[1].(uint64)
		var keys []string
		for slot, s := range c.slots {
			if s.holders[page] == node {
				keys = append(keys, churnKey(slot, int(page)))
			}
		}
		cmd.SetVal(keys, (page+1)%churnPages)
	}
}

func TestNoSlotIsDoneBeforeItsKeysAreVisitedHoweverMigrationsAndFailuresMix(t *testing.T) {
	onPrimary(t, func(f *fixture) {
		c := newChurn(0)
		f.open(redis.NewClusterClient(&redis.ClusterOptions{
			ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return c.slotMap(), nil },
			NewClient:    f.server.NewClient,
		}))
		f.link.mapped.Store(true)
		for node := range churnNodes {
			s, err := f.link.shardAt(f.Context(), churnAddr(node))
			if err != nil {
				f.Fatal(err)
			}
			s.view.Store(&View{embedded: true}) // whose probes need no script
			s.answerInPlace(func(cmds []redis.Cmder) {
				for _, cmd := range cmds {
					c.answer(node, cmd)
				}
			})
		}

		for seed := range uint64(60) {
			c = newChurn(seed)
			w := f.sweepOf(0, 1, 2, 3, 4, 5)
			visited := map[string]bool{}
			visit := func(keys []string) error {
				err := c.step()
				for _, key := range keys {
					visited[key] = visited[key] || err == nil
				}
				return err
			}
			for w.Run(background, visit) != nil {
				if c.steps > 2*churnSteps {
					f.Fatalf("seed %d: the sweep still fails when all is calm", seed)
				}
				c.steps++
			}
			for slot := range churnSlots {
				expect.Same(f, fmt.Sprintf("seed %d: slot %d is done, and its keys were visited", seed, slot),
					[]bool{w.done[slot], visited[churnKey(slot, 0)], visited[churnKey(slot, 1)]}, []bool{true, true, true})
			}
		}
	})
}
