package resicache

import (
	"fmt"
	"reflect"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/keys"
)

var (
	errKeyNotComparable = errs.Invalid("key: it holds a slice, map or function, so it cannot be in GetMany's result")
	errUnaskedKeys      = errs.Invalid("loadAll: its map lacks keys that it was asked for, and has others: key each row as it was asked for, and return no other")
)

// batch is the keys of one GetMany, with an item for each entry.
type batch[K comparable, V any] struct {
	items   []item[K, V] // with room for every key
	found   map[K]V
	aliases []alias[K]
}

// alias is a key that has the id of an earlier one.
type alias[K comparable] struct {
	key  K
	item int
}

// add makes the items. Its error is about a key that it left out.
func (b *batch[K, V]) add(encoder *keys.Encoder[K], asked []K) error {
	if encoder.Exact {
		b.addByEquality(asked)
		return nil
	}
	return b.addByID(encoder, asked)
}

// addByEquality notes the keys in the result, which spares a second map.
func (b *batch[K, V]) addByEquality(asked []K) {
	var placeholder V
	for _, key := range asked {
		b.found[key] = placeholder
		isNew := len(b.found) > len(b.items)
		if isNew {
			b.addItem(key, "")
		}
	}
}

func (b *batch[K, V]) addByID(encoder *keys.Encoder[K], asked []K) (err error) {
	itemOf := make(map[string]int, len(asked))
	for i, key := range asked {
		if !encoder.SelfContained && !reflect.ValueOf(&asked[i]).Elem().Comparable() {
			err = errKeyNotComparable
			continue
		}
		id, _ := encoder.ID(key) // a bad key has none, and the read reports it
		if earlier, seen := itemOf[id]; seen && id != "" {
			b.aliases = append(b.aliases, alias[K]{key, earlier})
			continue
		}
		itemOf[id] = len(b.items)
		b.addItem(key, id)
	}
	return err
}

func (b *batch[K, V]) addItem(key K, id string) {
	b.items = b.items[:len(b.items)+1]
	it := &b.items[len(b.items)-1]
	it.key = key
	it.id = id
}

// collect leaves the values in the result, under every key that asked for them.
func (b *batch[K, V]) collect() {
	for i := range b.items {
		if it := &b.items[i]; it.err == nil {
			b.found[it.key] = it.value
		} else {
			delete(b.found, it.key)
		}
	}
	for _, a := range b.aliases {
		if it := &b.items[a.item]; it.err == nil {
			b.found[a.key] = it.value
		}
	}
}

// matchRows finds each key's row in a batch loader's map. A key that is not there
// is absent, unless the map has keys that nobody asked for: one may be its row.
func matchRows[K comparable, V any](encoder *keys.Encoder[K], asked []K, ids []string, values map[K]V) []row[V] {
	rows := make([]row[V], len(asked))
	missing := map[string]int{} // by id, the index of its row
	for i, key := range asked {
		if value, found := values[key]; found {
			rows[i].value = value
		} else {
			missing[ids[i]] = i
		}
	}
	verdict := ErrNotFound
	if len(missing) > 0 && len(values) > len(asked)-len(missing) {
		wasAsked := make(map[string]bool, len(ids))
		for _, id := range ids {
			wasAsked[id] = true
		}
		for key, value := range values {
			id, _ := encoder.ID(key) // a bad key has none, and was not asked for
			if i, wanted := missing[id]; wanted {
				rows[i].value = value
				delete(missing, id)
			} else if !wasAsked[id] {
				verdict = errUnaskedKeys
			}
		}
	}
	for _, i := range missing {
		rows[i].err = verdict
	}
	return rows
}

func checkBatch(size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: %d keys in one call are over the limit of %d", ErrTooLarge, size, limit)
	}
	return nil
}
