package servers

import (
	"maps"
	"slices"
	"time"
)

// Record is what a key holds: a string or a hash. The zero value is a missing key.
type Record struct {
	Exists  bool
	Text    string
	Fields  map[string]string // of a hash; never changed in place
	Expires time.Time         // by Redis's clock; zero if never
}

// keyspace is one server's data, with its whole history: a replica or a snapshot is an earlier state of it.
type keyspace struct {
	records map[string]Record
	history []change
}

// change is a write, with what it replaced.
type change struct {
	at     time.Time
	key    string
	before Record
}

func newKeyspace() *keyspace { return &keyspace{records: map[string]Record{}} }

// asOf returns a copy without the changes that were made from a time on.
func (k *keyspace) asOf(at time.Time) *keyspace {
	earlier := &keyspace{records: maps.Clone(k.records)}
	kept := len(k.history)
	for kept > 0 && !k.history[kept-1].at.Before(at) {
		kept--
		earlier.set(k.history[kept].key, k.history[kept].before)
	}
	earlier.history = slices.Clone(k.history[:kept])
	return earlier
}

func (k *keyspace) set(key string, r Record) {
	if r.Exists {
		k.records[key] = r
	} else {
		delete(k.records, key)
	}
}

// Get reads a key, and first removes it if it has expired.
func (n *Node) Get(key string) Record {
	r := n.data.records[key]
	if r.Expires.IsZero() || !n.all.millisecond().After(r.Expires) {
		return r
	}
	delete(n.data.records, key)
	n.all.OnExpiry(n, key, r)
	return Record{}
}

// Put writes a key, or with the zero Record deletes it.
func (n *Node) Put(key string, r Record) {
	n.data.history = append(n.data.history, change{time.Now(), key, n.data.records[key]})
	n.data.set(key, r)
}

// Keys lists the keys that have not expired, in order.
func (n *Node) Keys() []string {
	keys := slices.Sorted(maps.Keys(n.data.records))
	return slices.DeleteFunc(keys, func(key string) bool { return !n.Get(key).Exists })
}
