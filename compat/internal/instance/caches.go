package instance

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"strconv"
	"time"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/codec"
)

// The names of the caches.
const (
	Plain = "plain" // strings by string; the one that has the local tier or the Bloom guard

	CBOR   = "cbor"
	JSON   = "json"
	OneOf  = "oneof"
	Custom = "custom"
	Bytes  = "bytes"

	IntKeys  = "int"
	UintKeys = "uint"
	TextKeys = "text"
)

func openCaches(store *resicache.Store, config Config) (map[string]cache, error) {
	o := &opener{store: store, caches: map[string]cache{}}
	open(o, plainOptions(config), parseString, newString)

	open(o, resicache.Options[string, Shop]{Name: CBOR}, parseString, newShop)
	open(o, resicache.Options[string, Shop]{Name: JSON, Codec: codec.JSON[Shop]()}, parseString, newShop)
	open(o, resicache.Options[string, Shop]{Name: Custom, Codec: zipped{}}, parseString, newShop)
	open(o, resicache.Options[string, any]{Name: OneOf, Codec: codec.OneOf[any](Shop{}, &Shop{}, "")}, parseString, newAny)
	open(o, resicache.Options[string, []byte]{Name: Bytes}, parseString, newBytes)

	open(o, resicache.Options[int64, string]{Name: IntKeys}, parseInt, newString)
	open(o, resicache.Options[uint64, string]{Name: UintKeys}, parseUint, newString)
	open(o, resicache.Options[netip.Addr, string]{Name: TextKeys}, netip.ParseAddr, newString)
	return o.caches, o.err
}

type opener struct {
	store  *resicache.Store
	caches map[string]cache
	err    error
}

func open[K comparable, V any](o *opener, options resicache.Options[K, V], parseKey func(string) (K, error), row func(string) V) {
	options.TTL = time.Hour
	options.NotFoundTTL = time.Hour
	c, err := resicache.New(o.store, options)
	o.err = errors.Join(o.err, err)
	o.caches[options.Name] = typedCache[K, V]{c, parseKey, row}
}

func plainOptions(config Config) resicache.Options[string, string] {
	options := resicache.Options[string, string]{Name: Plain}
	if config.LocalTier {
		options.LocalEntries = 100
	}
	if config.Bloom {
		options.Bloom = &resicache.Bloom[string]{Keys: scan(config.BloomKeys), ExpectedKeys: 1000}
	}
	return options
}

func scan(keys []string) func(context.Context) iter.Seq2[string, error] {
	return func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			if len(keys) == 0 {
				yield("", errors.New("this instance must use the other's filter"))
			}
			for _, key := range keys {
				if !yield(key, nil) {
					return
				}
			}
		}
	}
}

func parseString(text string) (string, error) { return text, nil }
func parseInt(text string) (int64, error)     { return strconv.ParseInt(text, 10, 64) }
func parseUint(text string) (uint64, error)   { return strconv.ParseUint(text, 10, 64) }
