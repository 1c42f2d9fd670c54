package tier

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func TestEachWayOfCopyingServesWhatWasKept(t *testing.T) {
	r, _ := listed(t)
	for want, config := range map[string]Config[string]{
		"v":                   {Flat: true},
		"clone of clone of v": {Flat: true, Clone: func(v string) string { return "clone of " + v }},
		"decoded payload":     {Decode: func(payload string) (string, error) { return "decoded " + payload, nil }},
	} {
		config.Cache, config.MaxEntries = "d", 10
		copies, _ := NewCopies[string](r, config)
		body := wire.NewBody(wire.Value, 0, []byte("payload"))
		copies.Keep("k", Found[string]{Snapshot: copies.Snapshot("k"), Expires: time.Hour, Value: "v", Body: body})
		copies.Keep("absent", Found[string]{Snapshot: copies.Snapshot("absent"), Expires: time.Hour, Absent: true})
		var value, none string
		kinds := []wire.Kind{copies.Serve("k", r.Now(), &value), copies.Serve("absent", r.Now(), &none)}
		expect.Same(t, "what is served", []any{kinds, value, none}, []any{[]wire.Kind{wire.Value, wire.Absent}, want, ""})
	}
}

func tagged(r *Roster) *Copies[string, string] {
	copies, _ := NewCopies[string](r, Config[string]{Cache: "d", Tags: "#tag", MaxEntries: 1000, Flat: true})
	return copies
}

func TestEachChangeOfAnAnnouncementVoidsItsCopyWhereverItsLookupHadGot(t *testing.T) {
	tags := []string{"a", "b", "c"}
	bystanders := slices.Concat(keysOf("no copies", "k"), keysOf("c"), keysOf("d", "a"), keysOf("#tag", "k"))
	changes := slices.Concat(keysOf("d", "k"), keysOf("d"), keysOf("#tag", tags...), keysOf("#tag"))
	for _, change := range changes {
		for position := range len(bystanders) + 1 {
			r, _ := listed(t)
			copies := tagged(r)
			lookUp := func() Found[string] {
				found := Found[string]{Snapshot: copies.Snapshot("k"), Expires: time.Hour}
				for _, tag := range tags {
					found.Tags = append(found.Tags, copies.TagSnapshot(tag))
				}
				return found
			}
			early := lookUp()
			copies.Keep("k", early)
			r.onAnnounce(message(first, 8, writerA, string(wire.NewChanged(bystanders))))
			states := []bool{served(copies, "k")}
			r.onAnnounce(message(first, 9, writerA, string(wire.NewChanged(slices.Insert(slices.Clone(bystanders), position, change)))))
			states = append(states, served(copies, "k"))
			copies.Keep("k", early)
			states = append(states, served(copies, "k"))
			copies.Keep("k", lookUp())
			copies.Keep("k", early)
			states = append(states, served(copies, "k"))
			what := fmt.Sprint(change.Space.Name, " ", change.ID, ": served before, after, from an earlier lookup, and from a later")
			expect.Same(t, what, states, []bool{true, false, false, true})
		}
	}
}

func TestTheCountersOfTagsGrowWithTheCopies(t *testing.T) {
	r, _ := listed(t)
	copies := tagged(r)
	for n := range minCounters/countersPerCopy + 1 {
		keep(copies, fmt.Sprint(n))
	}
	expect.Same(t, "the counters of tags", len(*copies.tagCounters.byKey.Load()), 2*minCounters)
}

func TestAFullTierKeepsTheCopyThatIsUsed(t *testing.T) {
	const room = 20
	r, _ := listed(t)
	copies, _ := NewCopies[string](r, Config[string]{Cache: "d", MaxEntries: room, Flat: true})
	keep(copies, "hot")
	for n := range 10 * room {
		keep(copies, fmt.Sprint(n))
		expect.Same(t, "it is served", copies.Serve("hot", r.Now().add(time.Duration(n+1)*touchEvery), new(string)), wire.Value)
	}
	expect.Same(t, "copies", copies.held.EstimatedSize(), room)
}
