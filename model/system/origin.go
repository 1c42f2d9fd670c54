package system

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resicache/resicache-go/model"
	"github.com/resicache/resicache-go/model/internal/sim"
	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// cacheName is one of the caches that every instance has.
type cacheName string

const (
	rows  cacheName = "rows"
	items cacheName = "items" // have tags
	pages cacheName = "pages" // each is built from a cached row, and has its version
)

var allCaches = []cacheName{rows, items, pages}

func (c cacheName) filterID() string { return "rc:{" + string(c) + "}:bloom" }

const rosterID = "rc:{#}:roster"

func tagID(name string) string { return sim.TagPrefix + name }

func tagIDs(names []string) []string { return each(names, tagID) }

// key is a key of one cache, and its row at the origin.
type key struct {
	*model.Key
	cache     cacheName
	name, id  string
	tags      []string // that the key gives
	named     []string // that its loader names
	row, page *key

	commits    []time.Time // of each version after the first
	writeBegan time.Time   // when last
	writers    int         // that may yet commit
	damaged    bool        // ever
	setters    int         // calls of Set, whose values must stay current
}

func (k *key) String() string { return string(k.cache) + ":" + k.name }

func (k *key) allTags() []string { return slices.Concat(k.tags, k.named) }

func idsOf(keys []*key) []string { return each(keys, func(k *key) string { return k.id }) }

func namesOf(keys []*key) []string { return each(keys, func(k *key) string { return k.name }) }

// origin is the database, and all that loaders have read from it.
type origin struct {
	keys   map[cacheName][]*key
	byID   map[string]*key
	values []*value
}

// value is one answer of one loader, or what a Set was given. Caches hold only its number.
type value struct {
	model.Answer // with the tags that the loader named
	key          *key
	by           *instance
	loadBegan    time.Time // zero for a Set
	fromReplica  *load     // its load, if that was told that a replica will do
	doubtful     bool      // its loader never asked which database to read, and a replica's answer would have been stale
	storedOn     string    // the identity of that primary
	servedUntil  time.Time // by what Redis was told to keep
}

func (w *world) makeKeys(d dice) {
	w.keys, w.byID = map[cacheName][]*key{}, map[string]*key{}
	for i := range w.Keys {
		name := d.oneOf("", "", "{x}", "{y}") + strconv.Itoa(i) // a hash tag puts several keys in one slot
		row := w.addKey(rows, name, !d.chance(w.Absent))
		row.page = w.addKey(pages, name, !row.Origin().Absent)
		row.page.row = row
		if w.TaggedPages {
			row.page.tags = []string{d.oneOf("p", "q")}
		}
		item := w.addKey(items, name, !d.chance(w.Absent))
		item.tags = d.someOf(35, "a", "b", "c")
		item.named = d.someOf(25, "m", "n")
	}
	for i := range w.BulkKeys {
		w.addKey(rows, "bulk"+strconv.Itoa(i), !d.chance(w.Absent))
	}
}

func (w *world) addKey(cache cacheName, name string, exists bool) *key {
	k := &key{Key: model.NewKey(exists), cache: cache, name: name, id: "rc:" + string(cache) + ":" + name}
	w.keys[cache] = append(w.keys[cache], k)
	w.byID[k.id] = k
	return k
}

func (w *world) allKeys() []*key { return slices.Concat(w.keys[rows], w.keys[items], w.keys[pages]) }

// foreignKeys belong to other applications, or look like ours. Nothing may touch them.
var foreignKeys = []string{
	"rc:rows", "rc:rows2:0", "rc:row:0", "rc:items.old:1", "rc:pages_v2:0", "rc2:rows:0", "xrc:rows:0", "rows:0",
	"session:1", "session:2", "session:3", "session:4", "{x}cart", "{y}cart",
}

func (w *world) addForeignKeys() {
	for _, id := range foreignKeys {
		w.redis.Holder(id).Put(id, servers.Record{Exists: true, Text: "foreign"})
	}
}

// onReplica returns a row from a database replica that is as far behind as it may be.
func (w *world) onReplica(k *key) model.Answer {
	applied, _ := slices.BinarySearchFunc(k.commits, time.Now().Add(-w.ReplicaLag+1), time.Time.Compare)
	return k.Behind(len(k.commits) - applied)
}

// textOf returns what stands for a new value. It has its number twice, so that damage shows.
func (w *world) textOf(v *value) string {
	w.values = append(w.values, v)
	return fmt.Sprintf("<%d=%[1]d>", len(w.values)-1)
}

// valueIn finds such a text at the end of another, or returns nil.
func (w *world) valueIn(text string) *value {
	_, rest, _ := strings.CutLast(text, "<")
	first, second, _ := strings.Cut(rest, "=")
	number, err := strconv.Atoi(first)
	if err != nil || second != first+">" || number >= len(w.values) {
		return nil
	}
	return w.values[number]
}
