package tags

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/internal/expect"
	"github.com/resicache/resicache-go/internal/memredis"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// The retry may land just after Redis has answered with the old version.
func TestATagThatIsPaidDuringItsRoundTripStillVouchesForNothing(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		list := tags.pinAll([]string{"t"})
		time.Sleep(time.Minute)
		var owed atomic.Bool
		tags.Owed = func(wire.Key) bool { return owed.Load() }
		server.SetFault(func(context.Context, redis.Cmder) error {
			owed.Store(false)
			return nil
		})

		owed.Store(true)
		pin := tags.pin("t")
		expect.Same(t, "the pin", []any{pin.Err, pin.Written}, []any{errOwed, tags.Link.Now()})

		owed.Store(true)
		r := tags.NewReading(1, nil)
		r.WantListed(list)
		r.Read(t.Context())
		verdict, err := r.Judge(nil, list)
		expect.Same(t, "the verdict", []any{verdict, err}, []any{Outdated, errOwed})
	})
}

// One reading judges every value of a batch, and they may list different versions of a tag, or lack it.
func TestEachValueIsJudgedByItsOwnListAndItsOwnKey(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, _ *memredis.Server) {
		time.Sleep(time.Minute)
		all := []string{"a", "ab", "b"}
		old, current := map[string]wire.TagVersion{}, map[string]wire.TagVersion{}
		for _, name := range all {
			old[name] = tags.pin(name).Version
			tags.Link.Do(t.Context(), wire.Invalidate.Of(tags.Space.Key(name)))
			current[name] = tags.pin(name).Version
		}
		r := tags.NewReading(1, nil)
		r.Want(all...)
		r.Read(t.Context())

		// Each tag has three bits: the key gives it, the value lists it, and in its old version.
		for bits := range 1 << (3 * len(all)) {
			var ofKey []string
			var list wire.TagList
			want := Current
			for i, name := range all {
				given, listed, isOld := bits>>(3*i)&1 != 0, bits>>(3*i)&2 != 0, bits>>(3*i)&4 != 0
				if given {
					ofKey = append(ofKey, name)
				}
				switch {
				case listed && isOld:
					list, want = list.With(name, old[name]), Outdated
				case listed:
					list = list.With(name, current[name])
				case given:
					want = Outdated
				}
			}
			verdict, err := r.Judge(ofKey, list)
			expect.Same(t, fmt.Sprintf("the verdict on %09b", bits), []any{verdict, err}, []any{want, nil})
		}
	})
}

func TestTagsAndOtherCallsOfOneRoundEachGetTheirOwnReply(t *testing.T) {
	onPromoted(t, func(t *testing.T, tags *Tags, server *memredis.Server) {
		time.Sleep(time.Minute)
		list := tags.pinAll(names(3))
		entries := []string{"k0", "k1", "k2", "k3"}
		for _, key := range entries {
			_ = server.Set(key, key)
		}
		for others := range len(entries) + 1 {
			for readBefore := range 4 {
				r := tags.NewReading(1, nil)
				r.Want(names(readBefore)...)
				r.Read(t.Context())
				r.WantListed(list)
				replies := slices.Repeat([]string{"none"}, others)
				r.ReadWith(t.Context(), others,
					func(i int) wire.Call { return wire.Lookup(entries[i], 0) },
					func(i int, reply link.Reply) { replies[i] = reply.Text })
				verdict, err := r.Judge(nil, list)
				expect.Same(t, "the replies and the verdict", []any{replies, verdict, err}, []any{entries[:others], Current, nil})
			}
		}
	})
}
