package link

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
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

// slotBySpecification divides bit by bit, after it has found the hash tag by position.
func slotBySpecification(key string) int {
	if start := strings.IndexByte(key, '{'); start >= 0 {
		if length := strings.IndexByte(key[start+1:], '}'); length > 0 {
			key = key[start+1 : start+1+length]
		}
	}
	remainder := 0
	for _, b := range []byte(key + "\x00\x00") {
		for bit := 7; bit >= 0; bit-- {
			remainder = remainder<<1 | int(b>>bit&1)
			if remainder >= 1<<16 {
				remainder ^= 0x11021
			}
		}
	}
	return remainder % allSlots
}

// sequencesOf lists every sequence of some symbols that has a length.
func sequencesOf[T any](symbols []T, length int) (all [][]T) {
	if length == 0 {
		return [][]T{nil}
	}
	for _, start := range sequencesOf(symbols, length-1) {
		for _, symbol := range symbols {
			all = append(all, append(slices.Clone(start), symbol))
		}
	}
	return all
}

func TestEveryArrangementOfBracesIsInTheSlotThatTheSpecificationGives(t *testing.T) {
	for _, parts := range sequencesOf([]string{"", "{", "}", "a", "\xffé ", strings.Repeat("Long:", 60)}, 4) {
		for _, key := range []string{strings.Join(parts, ""), "rc:" + strings.Join(parts, "") + "}"} {
			want := slotBySpecification(key)
			if slotOf(key) != want || slotBySpecification(HashTagOf(key)+"{x}") != want {
				t.Fatalf("%q is in slot %d with the tag %s, want slot %d", key, slotOf(key), HashTagOf(key), want)
			}
		}
	}
	for slot, key := range slotKeys() {
		if slotBySpecification(key) != slot {
			t.Fatalf("%q stands for slot %d", key, slot)
		}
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

// slotHistory is what the node "a" did with a slot at each page of a scan, and what the sweep knew before.
type slotHistory struct {
	pages       []string
	restAt      string
	alreadyDone bool
}

func (h slotHistory) always(states ...string) bool {
	return !slices.ContainsFunc(h.pages, func(state string) bool { return !slices.Contains(states, state) })
}

// outcome is "done", or the node that has the rest of the slot's keys, or "" if the map is to say.
func (h slotHistory) outcome() string {
	switch {
	case h.alreadyDone, h.always("owns"), h.restAt == "a" && h.always("owns", "imports"):
		return "done"
	case h.always("owns", "b"):
		return "b"
	case h.always("owns", "c"):
		return "c"
	case h.restAt == "a":
		return ""
	}
	return h.restAt
}

// Each history has a slot of its own, so one scan has them all. A node's name stands for a migration to it.
func TestAScanSettlesEachSlotByItsOwnHistory(t *testing.T) {
	const pages = 4
	var histories []slotHistory
	for _, states := range sequencesOf([]string{"owns", "lacks", "imports", "b", "c"}, pages) {
		for _, restAt := range []string{"", "a", "d"} {
			histories = append(histories, slotHistory{states, restAt, false}, slotHistory{states, restAt, true})
		}
	}
	slotAt := func(i int) int { return i * (allSlots - 1) / (len(histories) - 1) }

	var held *holding
	for page := range pages {
		var owned, moving []string
		for i, h := range histories {
			slot := strconv.Itoa(slotAt(i))
			switch state := h.pages[page]; state {
			case "owns":
				owned = append(owned, slot)
			case "imports":
				moving = append(moving, "["+slot+"-<-b]")
			case "b", "c":
				owned = append(owned, slot)
				moving = append(moving, "["+slot+"->-"+state+"]")
			}
		}
		held = held.narrow(nodes(strings.Join(append(owned, moving...), " ")))
	}

	w := new(Link).NewSweep("*")
	for i, h := range histories {
		if h.restAt != "" {
			w.restAt[slotAt(i)] = target{id: h.restAt}
		}
		if h.alreadyDone {
			w.done[slotAt(i)] = true
			w.left--
		}
	}
	w.settle(held)
	left := allSlots
	for i, h := range histories {
		got := w.restAt[slotAt(i)].id
		if w.done[slotAt(i)] {
			got = "done"
			left--
		}
		if got != h.outcome() {
			t.Fatalf("%+v: got %q, want %q", h, got, h.outcome())
		}
	}
	expect.Same(t, "the slots that are left", w.left, left)
}

func TestANodeHoldsOnlyWhatItsOwnLineSays(t *testing.T) {
	others := []string{
		"b ::1:6380@16380,myself.example,tls-port=0 master - 0 0 2 connected 5-16381 [0-<-a] [6->-c]",
		"c 10.0.0.3:6379@16379,,tls-port=0 master,fail? - 0 0 3 disconnected 4",
	}
	for own, want := range map[string]map[int]uint8{
		"myself,master - 0 0 1 connected":                                   {},
		"myself,slave b 0 0 1 connected":                                    {},
		"myself,master - 0 0 1 connected 0":                                 {0: owns | keeps},
		"myself,master,nofailover - 0 0 1 connected 2 16382-16383 16384":    {2: owns | keeps, 16382: owns | keeps, 16383: owns | keeps},
		"myself,master - 0 0 1 connected 0-1 [0->-b] [1->-c] [16383-<-b]":   {0: owns, 1: owns, 16383: keeps},
		"master - 0 0 1 connected 0-3":                                      {},
		"myself,master - 0 0 1 connected 16383 [16383->-unknown] [x->-b] y": {16383: owns},
	} {
		for at := range len(others) + 1 {
			for _, lineEnd := range []string{"\n", "\r\n"} {
				lines := slices.Insert(slices.Clone(others), at, "a 10.0.0.1:6379@16379 "+own)
				h := parseHolding(strings.Join(lines, lineEnd))
				got := map[int]uint8{}
				for slot, has := range &h.slots {
					if has != 0 {
						got[slot] = has
					}
				}
				what := fmt.Sprintf("%q as line %d", own, at)
				expect.Same(t, what, got, want)
				if want[0] == owns {
					expect.Same(t, what+": its name and targets", []any{h.node, h.targets}, []any{"a", map[int]target{
						0: {"b", address{"::1:6380", "myself.example:6380"}}, 1: {"c", address{byIP: "10.0.0.3:6379"}},
					}})
				}
			}
		}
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
