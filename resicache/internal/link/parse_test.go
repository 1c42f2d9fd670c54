package link

import (
	"slices"
	"testing"

	"github.com/resicache/resicache-go/internal/expect"
)

func TestSlotsAreThoseOfTheCluster(t *testing.T) {
	// As CLUSTER KEYSLOT gives them.
	for key, want := range map[string]int{"123456789": 12739, "foo": 12182, "a{foo}b{c}": 12182, "foo{}{bar}": 8363, "foo{{bar}}": 4015, "": 0} {
		if got := slotOf(key); got != want {
			t.Errorf("%q is in slot %d, want %d", key, got, want)
		}
		expect.Same(t, "the slot of the hash tag of "+key, slotOf("rc:#slot:"+HashTagOf(key)), want)
	}
	if slot := slices.Index(slotKeys()[:], ""); slot >= 0 {
		t.Errorf("no tag reaches slot %d", slot)
	}
}

// nodes is a reply to CLUSTER NODES from the node "a", which has these slots.
func nodes(slots string) string {
	return "b 10.0.0.2:6379@16379,b.example master - 0 0 2 connected 100-16383\n" +
		"a 10.0.0.1:6379@16379 myself,master - 0 0 1 connected " + slots + "\n"
}

func TestSweepFinishesASlotOnlyWhereNoKeyCanHaveSlippedPast(t *testing.T) {
	for name, c := range map[string]struct {
		pages        []string
		done, restAt bool
	}{
		"owned throughout":     {[]string{"0-9", "7"}, true, false},
		"never owned":          {[]string{"0-6 8", "0-6 8"}, false, false},
		"lost":                 {[]string{"7", "8"}, false, false},
		"lost and regained":    {[]string{"7", "8", "7"}, false, false},
		"imported":             {[]string{"[7-<-b]", "7"}, false, false},
		"migrating":            {[]string{"7", "7 [7->-b]"}, false, true},
		"migrating, then not":  {[]string{"7 [7->-b]", "7"}, false, true},
		"migrating to two":     {[]string{"7 [7->-b]", "7 [7->-c]"}, false, false},
		"migrating, then gone": {[]string{"7 [7->-b]", "8"}, false, false},
	} {
		var held *holding
		for _, page := range c.pages {
			held = held.narrow(nodes(page))
		}
		sweep := new(Link).NewSweep("*")
		sweep.settle(held)
		to, restAt := sweep.restAt[7]
		if sweep.done[7] != c.done || restAt != c.restAt {
			t.Errorf("%s: done is %t, and the rest is elsewhere: %t", name, sweep.done[7], restAt)
		}
		if want := (target{"b", address{"10.0.0.2:6379", "b.example:6379"}}); restAt && to != want {
			t.Errorf("%s: the rest is at %v, want %v", name, to, want)
		}
	}
}

func TestOnlyItsTargetFinishesAMigratingSlot(t *testing.T) {
	for name, c := range map[string]struct {
		target       string
		pages        []string
		done, restAt bool
	}{
		"imported throughout":     {"a", []string{"[7-<-b]", "[7-<-b]"}, true, false},
		"imported, then owned":    {"a", []string{"[7-<-b]", "7"}, true, false},
		"imported by a third":     {"c", []string{"[7-<-b]", "[7-<-b]"}, false, true},
		"unknown to a third":      {"c", []string{"8"}, false, true},
		"given up":                {"a", []string{"[7-<-b]", "8"}, false, false},
		"imported, then given on": {"a", []string{"[7-<-b]", "7 [7->-b]"}, false, false},
	} {
		var held *holding
		for _, page := range c.pages {
			held = held.narrow(nodes(page))
		}
		sweep := new(Link).NewSweep("*")
		sweep.restAt[7] = target{id: c.target}
		sweep.settle(held)
		_, restAt := sweep.restAt[7]
		expect.Same(t, name+": it is done, and is still sought at a target", []bool{sweep.done[7], restAt && !sweep.done[7]}, []bool{c.done, c.restAt})
	}
}

func FuzzHolding(f *testing.F) {
	f.Add(nodes("0-9 12 [7->-b] [100-<-b]"))
	f.Add(nodes("9-0 16384 -1 [99999->-]"))
	f.Fuzz(func(t *testing.T, reply string) {
		held := parseHolding(reply)
		for slot := range held.targets {
			if slot < 0 || slot >= allSlots {
				t.Fatalf("slot %d is migrating", slot)
			}
		}
		if again := held.narrow(reply + "\n"); reply != "" && again.slots != held.slots {
			t.Fatal("the same account changed the holding")
		}
	})
}
