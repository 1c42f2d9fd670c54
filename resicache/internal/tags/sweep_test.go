package tags

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// youthLeft is how long the primary of onPromoted is still young when a test begins.
const youthLeft = 59 * time.Second

// slowOnce delays the next command on its way to the server.
func slowOnce(server *memredis.Server, delay time.Duration) {
	var slowed atomic.Bool
	server.SetFault(func(context.Context, redis.Cmder) error {
		if !slowed.Swap(true) {
			time.Sleep(delay)
		}
		return nil
	})
}

// pinAll pins tags in one round, and lists them.
func (t *Tags) pinAll(names []string) (list wire.TagList) {
	pins := t.NewPins()
	for _, name := range names {
		pins.Want(t.Space.Key(name), time.Hour)
	}
	pins.Send(context.Background())
	for _, name := range names {
		list = list.With(name, pins.Of(t.Space.Key(name)).Version)
	}
	return list
}

func TestAVersionIsYoungByItsBirthWheneverItIsMet(t *testing.T) {
	const ms = time.Millisecond
	for _, afterYouth := range []time.Duration{-800 * ms, -300 * ms, -ms, 0, 300 * ms} {
		onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
			time.Sleep(youthLeft + afterYouth)
			born := tags.Link.Now()
			list := tags.pinAll([]string{"t"})
			for range 3 {
				time.Sleep(200 * ms)
				slowOnce(server, 50*ms)
				r := tags.NewReading(1, nil)
				r.WantListed(list)
				r.Read(t.Context())
				_, until := r.CopyTerms(list)
				slowOnce(server, 50*ms)
				pin := tags.pin("t")

				now := tags.Link.Now()
				want := []time.Duration{math.MaxInt64, born + (now-born)/100}
				if afterYouth < 0 {
					want = []time.Duration{born + time.Second, now}
				}
				what := fmt.Sprint("born ", afterYouth, " after the youth, and ", now-born, " old: a copy's end, and the last write")
				expect.Same(t, what, []time.Duration{until, pin.Written}, want)
			}
		})
	}
}

func TestACopyDependsOnEachTagThatItListsAndOnNoOther(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		time.Sleep(youthLeft - time.Millisecond)
		youngEnds := tags.Link.Now() + time.Second
		young := tags.pin("young").Version
		time.Sleep(time.Millisecond)
		grown := tags.pinAll(names(Max - 1))
		r := tags.NewReading(1, func(string) tier.Snapshot { return tier.Snapshot{} })
		r.Want("young")
		r.WantListed(grown)
		r.Read(t.Context())

		var before wire.TagList
		for name, version := range grown.All() {
			others := len(slices.Collect(r.Checks(nil, before)))
			snapshots, until := r.CopyTerms(before)
			expect.Same(t, "the terms without the young tag", []any{len(snapshots), until}, []any{others, time.Duration(math.MaxInt64)})
			snapshots, until = r.CopyTerms(before.With("young", young).With(name, version))
			expect.Same(t, "the terms with it", []any{len(snapshots), until}, []any{others + 2, youngEnds})
			before = before.With(name, version)
		}
	})
}

func TestASightingIsLaterThanEveryMomentBeforeItHoweverManyAreForgotten(t *testing.T) {
	var seen newVersions
	for _, id := range names(2*maxNew + 2) {
		before := seen.count.Load()
		count := seen.firstSeen(id, "v", 0)
		if count <= before || count > seen.count.Load() || seen.firstSeen(id, "v", 0) != count {
			t.Fatalf("%s, first seen after the count %d, has the count %d of %d", id, before, count, seen.count.Load())
		}
	}
}

func TestAPinWithNoVersionVouchesForNothingAndSpoilsNoOther(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		sound := []string{"a", "b"}
		lives := map[string]time.Duration{"a": 2 * time.Hour, "b": 3 * time.Hour}
		versions := map[string]wire.TagVersion{"a": tags.pin("a").Version, "b": tags.pin("b").Version}
		tags.pin("owed")
		tags.Link.Do(t.Context(), wire.Mark(wire.NewToken(), time.Minute).Of(tags.Space.Key("marked")))
		time.Sleep(20 * time.Second)

		vouchesForNothing := func(what string, pin Pin, cause error) {
			t.Helper()
			expect.Is(t, what, pin.Err, cause)
			got := []any{pin.Version, pin.Written, pin.OlderThan(tags.Now()), errors.Is(pin.Err, context.DeadlineExceeded)}
			expect.Same(t, what, got, []any{wire.TagVersion(""), tags.Link.Now(), false, false})
		}
		for unsound, cause := range map[string]error{"marked": errs.ErrFenced, "owed": errOwed} {
			for at := range len(sound) + 1 {
				pins := tags.NewPins()
				for _, name := range slices.Insert(slices.Clone(sound), at, unsound, unsound) {
					pins.Want(tags.Space.Key(name), max(lives[name], time.Hour))
				}
				pins.Send(t.Context())
				vouchesForNothing(unsound, pins.Of(tags.Space.Key(unsound)), cause)
				for _, name := range sound {
					key := tags.Space.Key(name)
					pin := pins.Of(key)
					expect.Same(t, "the pin beside it", []any{pin.Err, pin.Version, server.TTL(key.ID)}, []any{nil, versions[name], lives[name]})
				}
			}
		}

		slowOnce(server, 200*time.Millisecond)
		short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		pins := tags.NewPins()
		pins.Want(tags.Space.Key("a"), time.Hour)
		pins.Send(short)
		vouchesForNothing("too slow", pins.Of(tags.Space.Key("a")), link.ErrTimeout)

		server.SetFault(func(context.Context, redis.Cmder) error { return memredis.Refusal("BUSY Redis is busy") })
		vouchesForNothing("refused", tags.pin("a"), link.ErrUnavailable)
	})
}

// A tag is what the first read said of it: a value from before that read must not be judged by a later one.
func TestAReadingKeepsWhatEachRoundSaidOfItsTags(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		version := tags.pin("any").Version
		all := append(names(mostExpected+2), "Tag0", "tag0 ")
		r := tags.NewReading(len(all), nil)
		read := 0
		for _, upTo := range []int{1, fewTags, fewTags + 1, mostExpected, len(all)} {
			server.FlushAll()
			round := all[read:upTo]
			present := round[len(round)-1]
			_ = server.Set(tags.Space.Key(present).ID, "1T"+string(version))
			r.Want(all[:upTo]...)
			r.Read(t.Context())
			read = upTo
		}
		var current []string
		for _, name := range all {
			if verdict, _ := r.Judge(nil, wire.TagList("").With(name, version)); verdict == Current {
				current = append(current, name)
			}
		}
		expect.Same(t, "the current tags", current, []string{all[0], all[fewTags-1], all[fewTags], all[mostExpected-1], "tag0 "})
	})
}

func TestAddKeepsNoSliceOfItsCallerAndDistinctChangesNone(t *testing.T) {
	for _, given := range [][]string{{"a"}, {"a", "A", "a ", "ab"}, {"a", "a", "b"}, {"b", "a", "b", "c"}, names(Max)} {
		buffer := slices.Clone(given)
		distinct, _ := Distinct(buffer)
		want := slices.Clone(distinct)
		expect.Same(t, "the argument of Distinct", buffer, given)
		expect.Same(t, "its result", slices.Sorted(slices.Values(want)), slices.Compact(slices.Sorted(slices.Values(given))))

		added, _ := Add(nil, buffer...)
		clear(buffer)
		expect.Same(t, "the result of Add", added, want)
	}
}
