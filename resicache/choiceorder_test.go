package resicache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/keys"
	"github.com/resicache/resicache-go/resicache/internal/nested"
)

// saying is one call by which a loader chooses: a tag if it has one, and otherwise a TTL.
type saying struct {
	key string // empty for all keys
	tag string
	ttl time.Duration
}

var sayings = []saying{
	{tag: "t"}, {tag: "u"}, {ttl: time.Hour}, {},
	{key: "a", tag: "t"}, {key: "a", tag: "v"}, {key: "a", ttl: time.Minute}, {key: "a"},
	{key: "b", tag: "w"}, {key: "b"},
}

func (s saying) say(ctx context.Context) {
	switch {
	case s.tag != "" && s.key != "":
		TagKey(ctx, s.key, s.tag)
	case s.tag != "":
		Tag(ctx, s.tag)
	case s.key != "":
		SetKeyTTL(ctx, s.key, s.ttl)
	case s.ttl != 0:
		SetTTL(ctx, s.ttl)
	default:
		DoNotCache(ctx)
	}
}

// meaningFor is the reference: tags add up, and the last TTL of a key goes before the last of all keys.
func meaningFor(key string, said []saying) (meant choice) {
	ttls := map[string]time.Duration{}
	for _, s := range said {
		if s.tag == "" {
			ttls[s.key] = cmp.Or(s.ttl, notCached)
		} else if s.key == "" || s.key == key {
			meant.tags = append(meant.tags, s.tag)
		}
	}
	meant.ttl = cmp.Or(ttls[key], ttls[""])
	return meant
}

func eachSpeech(said []saying, more int, try func([]saying)) {
	try(said)
	if more > 0 {
		for _, s := range sayings {
			eachSpeech(append(said, s), more-1, try)
		}
	}
}

func (c choice) inWords() string {
	return fmt.Sprint(c.ttl, slices.Compact(slices.Sorted(slices.Values(c.tags))))
}

func TestChoicesAddUpInAnyOrderUntilTheLoaderReturns(t *testing.T) {
	encoder, _ := keys.NewEncoder[string]("p:", nil)
	eachSpeech(nil, 3, func(said []saying) {
		for _, tagged := range []bool{true, false} {
			c := &choices{keys: &encoder, tagged: tagged, replicaWillDo: true}
			ctx := nested.Enter(t.Context(), c)
			for _, s := range said {
				s.say(ctx)
			}
			if c.asked || MustReadPrimary(ctx) || !c.asked {
				t.Fatalf("%+v changed what is asked or told about the primary", said)
			}
			refused := !tagged && slices.ContainsFunc(said, func(s saying) bool { return s.tag != "" })
			if err := c.end(); (err != nil) != refused || refused && !errors.Is(err, ErrInvalid) {
				t.Fatalf("%+v gave %v, where the cache has tags: %v", said, err, tagged)
			}
			if refused {
				continue
			}
			for _, tooLate := range sayings {
				tooLate.say(ctx)
			}
			for _, key := range []string{"a", "b", "c"} {
				if got, want := c.of("p:"+key).inWords(), meaningFor(key, said).inWords(); got != want {
					t.Fatalf("%+v left %s with %s, want %s", said, key, got, want)
				}
			}
		}
	})
}
