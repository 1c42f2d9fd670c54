package tags

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

func names(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint("tag", i))
	}
	return all
}

// onPromoted runs a test on a primary that is young for its first minute.
func onPromoted(t *testing.T, test func(*testing.T, *Tags, *memredis.Server)) {
	synctest.Test(t, func(t *testing.T) {
		server := memredis.New(t)
		server.SetInfo("role:master master_replid:primary2 second_repl_offset:42")
		rdb := server.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
		defer rdb.Close()
		l, err := link.New(rdb, link.Config{Namespace: "rc", Timeout: time.Second, Fence: true, SwitchTime: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		l.Do(t.Context(), wire.LookupTag("none"))
		time.Sleep(time.Second)
		test(t, &Tags{Link: l, Space: wire.TagSpace("rc"), Owed: func(key wire.Key) bool { return strings.HasSuffix(key.ID, "owed") }}, server)
	})
}

func (t *Tags) pin(name string) Pin {
	pins := t.NewPins()
	pins.Want(t.Space.Key(name), time.Hour)
	pins.Send(context.Background())
	return pins.Of(t.Space.Key(name))
}

func TestAValueHasEachTagOnceAndWithinTheLimits(t *testing.T) {
	longest := strings.Repeat("x", wire.MaxTagBytes)
	for _, c := range []struct {
		given, want []string
		err         error
	}{
		{given: []string{"a", "a", longest}, want: []string{"a", longest}},
		{given: append(names(Max), "tag0"), want: names(Max)},
		{given: names(Max + 1), err: errs.ErrTooLarge},
		{given: []string{"a", longest + "x"}, err: errs.ErrTooLarge},
	} {
		got, err := Distinct(c.given)
		expect.Same(t, "the tags", []any{got, errors.Is(err, c.err)}, []any{c.want, true})
	}
	given := names(2)
	got, _ := Distinct(given)
	expect.Same(t, "a list that will do is not copied", &got[0] == &given[0], true)
}

func TestAPinDatesAVersionNoEarlierThanItsBirth(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		tags.pin("young")
		time.Sleep(500 * time.Millisecond)
		expect.Same(t, "the last write under a young primary's tag", tags.pin("young").Written, tags.Link.Now())

		time.Sleep(time.Minute)
		born := tags.Link.Now()
		tags.pin("t")
		time.Sleep(100 * time.Second)
		pin := tags.pin("t")
		latest := born + time.Second // had Redis's clock run fast by a hundredth
		expect.Same(t, "the last write", pin.Written, latest)
		expect.Same(t, "older than that moment, and the next", []bool{pin.OlderThan(Moment{Time: latest}), pin.OlderThan(Moment{Time: latest + 1})}, []bool{false, true})
		expect.Same(t, "a tag that is owed", tags.pin("owed").OlderThan(tags.Now()), false)
	})
}

func TestANewVersionIsOlderThanWhatBeginsAfterItWasSeen(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		before := tags.Now()
		tags.pin("t")
		after := tags.Now()
		tags.pin("another")
		expect.Same(t, "older than before, and than after", []bool{tags.pin("t").OlderThan(before), tags.pin("t").OlderThan(after)}, []bool{false, true})
	})
	var seen newVersions
	expect.Same(t, "at ten seconds, and past them", []uint64{seen.firstSeen("t", "v", 10*time.Second), seen.firstSeen("t", "v", 10*time.Second+1)}, []uint64{1, math.MaxUint64})
	for _, id := range names(maxNew) {
		seen.firstSeen(id, "v", 0)
	}
	expect.Same(t, "versions remembered past the limit", len(seen.byID), 1)
}

func TestAReadingReadsEachTagOnceHoweverManyThereAre(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		var list wire.TagList
		for _, name := range names(fewTags + 2) {
			list = list.With(name, tags.pin(name).Version)
			r := tags.NewReading(1, nil)
			r.WantListed(list)
			r.WantListed(list)
			r.Read(t.Context())
			verdict, err := r.Judge(nil, list)
			expect.Same(t, "the verdict", []any{verdict, err, len(r.states)}, []any{Current, nil, len(slices.Collect(r.Checks(nil, list)))})
			expect.Same(t, "the first is listed", slices.Collect(r.Checks(nil, list))[0].Listed, true)
			expect.Same(t, "it has a map", r.index != nil, len(r.states) > fewTags)
		}
	})
}

func TestACopyEndsWithItsFirstYoungTag(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		born := tags.Link.Now()
		oldest := tags.pin("t").Version
		time.Sleep(300 * time.Millisecond)
		list := wire.TagList("").With("a", tags.pin("a").Version).With("t", oldest).With("z", tags.pin("z").Version)
		r := tags.NewReading(1, nil)
		r.WantListed(list)
		r.Read(t.Context())
		_, until := r.CopyTerms(list)
		expect.Same(t, "its end", until, born+time.Second)
	})
}

func TestATagThatIsOwedVouchesForNothingButIsNoFailure(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		r := tags.NewReading(1, nil)
		r.Want("sound", "owed")
		r.Read(t.Context())
		_, err := r.Judge([]string{"owed"}, "")
		expect.Same(t, "the verdict's error, and the reading's", []error{err, r.Failure()}, []error{errOwed, nil})

		server.SetFault(func(context.Context, redis.Cmder) error { return errors.New("connection reset") })
		r.Want("lost")
		r.Read(t.Context())
		expect.Same(t, "the reading has failed", errors.Is(r.Failure(), link.ErrUnavailable), true)
	})
}

func TestAValueIsCurrentOnlyIfItListsTheVersionOfEachTag(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		a, b := tags.pin("a").Version, tags.pin("b").Version
		r := tags.NewReading(1, nil)
		r.Want("a", "b", "missing")
		others := 0
		r.ReadWith(t.Context(), 1, func(int) wire.Call { return wire.Lookup("k", 0) }, func(int, link.Reply) { others++ })
		expect.Same(t, "replies to other calls", others, 1)
		for name, c := range map[string]struct {
			ofKey []string
			list  wire.TagList
			want  Verdict
		}{
			"both":                        {[]string{"b"}, wire.TagList("").With("a", a).With("b", b), Current},
			"another version":             {nil, wire.TagList("").With("a", b), Outdated},
			"not a tag of its key":        {[]string{"b"}, wire.TagList("").With("a", a), Outdated},
			"not one that is missing too": {[]string{"missing"}, "", Outdated},
		} {
			verdict, _ := r.Judge(c.ofKey, c.list)
			expect.Same(t, "a value that lists "+name, verdict, c.want)
		}
	})
}

// Each list has sound tags around one or two that are not, at each position, both with and without the map.
func TestTheWorstTagDecidesWhereverItStands(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		versions := map[string]wire.TagVersion{}
		for _, name := range append(names(fewTags+1), "rewritten", "evicted", "marked", "foreign", "owed") {
			versions[name] = tags.pin("like " + name + "!").Version
			_ = server.Set(tags.Space.Key(name).ID, "1T"+string(versions[name]))
		}
		tags.Link.Do(t.Context(), wire.Invalidate.Of(tags.Space.Key("rewritten")))
		tags.Link.Do(t.Context(), wire.Mark(wire.NewToken(), time.Minute).Of(tags.Space.Key("marked")))
		server.Del(tags.Space.Key("evicted").ID)
		versions["foreign"] = "primary1" + versions["foreign"][len("primary1"):]
		_ = server.Set(tags.Space.Key("foreign").ID, "1T"+string(versions["foreign"]))

		for unsound, want := range map[string][]any{
			"": {Current, nil}, "rewritten": {Outdated, nil}, "evicted": {Outdated, nil}, "foreign": {Outdated, nil},
			"marked": {Marked, nil}, "marked evicted": {Marked, nil}, "evicted marked": {Marked, nil},
			"owed": {Outdated, errOwed}, "evicted owed": {Outdated, errOwed}, "marked owed": {Outdated, errOwed},
		} {
			for _, sound := range []int{2, fewTags + 1} {
				for at := range sound + 1 {
					all := slices.Insert(names(sound), at, strings.Fields(unsound)...)
					var list wire.TagList
					for _, name := range all {
						list = list.With(name, versions[name])
					}
					r := tags.NewReading(1, nil)
					r.Want(all[:2]...)
					r.Read(t.Context())
					r.WantListed(list)
					r.Read(t.Context())
					verdict, err := r.Judge(all[:2], list)
					expect.Same(t, fmt.Sprint("the verdict on ", all), []any{verdict, err}, want)
				}
			}
		}
	})
}

func TestATagIsSentOnceHoweverOftenItIsWanted(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		pins := tags.NewPins()
		for _, name := range []string{"a", "a", "b"} {
			pins.Want(tags.Space.Key(name), time.Hour)
		}
		expect.Same(t, "pins", len(pins.calls), 2)

		r := tags.NewReading(1, nil)
		r.Want("a")
		r.Read(t.Context())
		server.TakeLog()
		r.Want("a")
		r.Read(t.Context())
		expect.Same(t, "pipelines of the second read", len(server.TakeLog()), 0)
	})
}

func TestACopyDependsOnTheSnapshotOfEachTagFromBeforeTheBacklogWasAsked(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		var events []string
		tags.Owed = func(key wire.Key) bool {
			events = append(events, "backlog "+key.ID)
			return false
		}
		r := tags.NewReading(1, func(id string) tier.Snapshot {
			events = append(events, "snapshot "+id)
			return tier.Snapshot{}
		})
		r.Want("a", "b")
		expect.Same(t, "events", events, []string{"snapshot rc:#tag:a", "backlog rc:#tag:a", "snapshot rc:#tag:b", "backlog rc:#tag:b"})
		version := tags.pin("a").Version
		snapshots, _ := r.CopyTerms(wire.TagList("").With("a", version).With("b", version))
		expect.Same(t, "snapshots", len(snapshots), 2)
	})
}

func TestASightingVouchesOnlyForItsOwnVersionOfItsOwnTag(t *testing.T) {
	var seen newVersions
	var counts []uint64
	for _, tag := range [][2]string{{"t", "v1"}, {"u", "v1"}, {"t", "v1"}, {"t", "v2"}, {"t", "v2"}} {
		counts = append(counts, seen.firstSeen(tag[0], wire.TagVersion(tag[1]), 0))
	}
	expect.Same(t, "the counts", counts, []uint64{1, 2, 1, 3, 3})
}

func TestASlowPinDatesAVersionNoEarlierThanItsBirth(t *testing.T) {
	for _, madeByPin := range []bool{true, false} {
		onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
			time.Sleep(time.Minute)
			tags.pin("another")
			began := tags.Now()
			server.SetFault(func(ctx context.Context, _ redis.Cmder) error {
				server.SetFault(nil)
				time.Sleep(100 * time.Millisecond)
				if !madeByPin {
					tags.Link.Do(ctx, wire.PinTag(tags.Space.Key("t").ID, wire.NewToken(), time.Hour))
				}
				time.Sleep(100 * time.Millisecond)
				return nil
			})
			pin := tags.pin("t")
			during := Moment{Time: began.Time + 100*time.Millisecond, count: began.count}
			expect.Same(t, "its error, and it is dated before its birth", []any{pin.Err, pin.OlderThan(during), pin.Written < during.Time}, []any{nil, false, false})
		})
	}
}

func TestAVersionOfAnyAgeIsNotOlderThanALoadThatBeganBeforeIt(t *testing.T) {
	for _, age := range []time.Duration{0, time.Second, newFor, newFor + time.Second, time.Minute} {
		onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
			time.Sleep(time.Minute)
			tags.pin("t")
			began := tags.Now()
			tags.Link.Do(t.Context(), wire.Invalidate.Of(tags.Space.Key("t")))
			time.Sleep(age)
			pin := tags.pin("t")
			expect.Same(t, fmt.Sprint("older than that load, and than a new one, at ", age), []bool{pin.OlderThan(began), pin.OlderThan(tags.Now())}, []bool{false, true})
		})
	}
}
