package rows

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
)

// value is what a row caches.
type value[V any] interface {
	// id is the key that it belongs to.
	id() int
	equal(V) bool
}

// shop is flat, and takes about 290 bytes as JSON.
type shop struct {
	ID       int
	Revision int64
	Name     string
	TypeID   int
	Image    string
	Area     string
	Address  string
	X, Y     float64
	AvgPrice int
	Sold     int
	Score    int
	Hours    string
	Updated  time.Time
}

func newShop(key int) shop {
	return shop{
		ID: key, Name: fmt.Sprintf("Harbour Noodle Bar %d", key), TypeID: key % 10, Image: fmt.Sprintf("/images/shops/%d/front.jpg", key),
		Area: "Old Town", Address: fmt.Sprintf("%d Canal Street, Floor 2", key), X: 120.149192, Y: 30.316078,
		AvgPrice: 80 + key%50, Sold: 4215 + key, Score: 37, Hours: "10:00-22:00", Updated: time.Unix(1_700_000_000+int64(key), 0).UTC(),
	}
}

func (s shop) id() int { return s.ID }

func (s shop) equal(other shop) bool {
	same := s.Updated.Equal(other.Updated) // msgpack loses the zone
	s.Updated = other.Updated
	return same && s == other
}

// order has slices and a map, so each caller needs a deep copy.
type order struct {
	ID       int
	Customer string
	Tags     []string
	Lines    []orderLine
	Labels   map[string]string
}

type orderLine struct {
	SKU             string
	Quantity, Cents int
}

func newOrder(key int) order {
	o := order{
		ID: key, Customer: fmt.Sprintf("customer-%d", key), Tags: []string{"gift", "express", "insured"},
		Labels: map[string]string{"channel": "web", "coupon": fmt.Sprintf("SPRING%d", key%100)},
	}
	for line := range 4 {
		o.Lines = append(o.Lines, orderLine{fmt.Sprintf("SKU-%d-%d", key, line), 1 + line, 499 * (1 + line)})
	}
	return o
}

func (o order) id() int { return o.ID }

func (o order) equal(other order) bool {
	return o.ID == other.ID && o.Customer == other.Customer &&
		slices.Equal(o.Tags, other.Tags) && slices.Equal(o.Lines, other.Lines) && maps.Equal(o.Labels, other.Labels)
}

// number is the smallest value.
type number int

func newNumber(key int) number           { return number(key) }
func (n number) id() int                 { return int(n) }
func (n number) equal(other number) bool { return n == other }

// article is mostly one long string.
type article struct {
	ID   int
	Body string
}

// vocabulary makes text that compresses somewhat, as prose does.
var vocabulary = sync.OnceValue(func() (words [4096]string) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range words {
		for range 3 + random.IntN(6) {
			words[i] += string(rune('a' + random.IntN(26)))
		}
	}
	return words
})

func articles(size int) func(int) article {
	return func(key int) article {
		words, random := vocabulary(), rand.New(rand.NewPCG(3, uint64(key)))
		var body strings.Builder
		for body.Len() < size {
			body.WriteString(words[random.IntN(1+random.IntN(len(words)))])
			body.WriteByte(' ')
		}
		return article{key, body.String()[:size]}
	}
}

func (a article) id() int                  { return a.ID }
func (a article) equal(other article) bool { return a == other }

// table has the value of each key, made beforehand. Later keys share the values of earlier ones.
type table[V value[V]] []V

func newTable[V value[V]](keys int, build func(int) V) table[V] {
	t := make(table[V], keys)
	for key := range t {
		t[key] = build(key)
	}
	return t
}

func (t table[V]) read(key int) (V, error) { return t[key%len(t)], nil }

// check compares the id, and if thorough all the rest.
func (t table[V]) check(key int, got V, thorough bool) error {
	if key >= len(t) {
		key %= len(t)
	}
	if got.id() != key || thorough && !got.equal(t[key]) {
		return fmt.Errorf("key %d gave a wrong value, with id %d", key, got.id())
	}
	return nil
}

// get reads a key and checks its value.
func (t table[V]) get(ctx context.Context, cache contender.Cache[V], key int, thorough bool) error {
	got, err := cache.Get(ctx, key)
	if err != nil {
		return err
	}
	return t.check(key, got, thorough)
}

// getMany reads distinct keys and checks that each has its value.
func (t table[V]) getMany(ctx context.Context, cache contender.Batcher[V], keys []int) error {
	right := 0
	err := cache.GetMany(ctx, keys, func(key int, got V) {
		if t.check(key, got, true) == nil {
			right++
		}
	})
	if err == nil && right != len(keys) {
		err = fmt.Errorf("%d of %d keys gave the right value", right, len(keys))
	}
	return err
}

// readAll reads each key once.
func (t table[V]) readAll(e *env, cache contender.Cache[V]) error {
	return e.forKeys(len(t), func(ctx context.Context, key int) error { return t.get(ctx, cache, key, true) })
}
