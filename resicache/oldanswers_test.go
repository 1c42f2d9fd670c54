package resicache_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/resicache/resicache-go/resicache"
)

// What INFO says of a primary that always was one, and of one that was promoted.
const (
	infoOfFirstPrimary    = "role:master master_replid:primary1 second_repl_offset:-1"
	infoOfPromotedPrimary = "role:master master_replid:primary2 second_repl_offset:42"
)

// inFencedBubble is inBubble with the failover fence on, which it is only if the server has an identity.
func inFencedBubble(t *testing.T, info string, test func(*world)) {
	t.Parallel()
	bubble(t, func(w *world, mini *miniredis.Miniredis) {
		ok(w, w.redis.Ping(w.ctx).Err()) // it starts the server
		answerInfoWith(mini, info)
		test(w)
	})
}

func answerInfoWith(mini *miniredis.Miniredis, info string) {
	mini.Server().SetPreHook(func(client *server.Peer, command string, _ ...string) bool {
		if command == "INFO" {
			client.WriteBulk(info)
		}
		return command == "INFO"
	})
}

// disown makes an entry or a tag look as if a failover had revived it.
func (w *world) disown(redisKey string) {
	ok(w, w.redis.SetRange(w.ctx, redisKey, 2, "primary0").Err())
}

// copyEntry caches one key's answer under other keys, which is much cheaper than to load them.
func (w *world) copyEntry(from string, to ...string) {
	entry, ttl := w.entry(from), w.ttl(from)
	for _, key := range to {
		ok(w, w.redis.Set(w.ctx, id(key), entry, ttl).Err())
	}
}

// tagFates are what may happen to a tag after an answer was loaded under it. Each is the name of such a tag.
var tagFates = []string{"current", "written", "evicted", "marked", "revived"}

// unlistedTag is a tag that a key gives, and did not give to the release that cached its answer.
const unlistedTag = "unlisted"

func (n *node) sealTagFates() {
	ok(n.w, n.InvalidateTags(n.w.ctx, "written"))
	n.w.evict(tagID("evicted"))
	n.w.plantMark(tagID("marked"))
	n.w.disown(tagID("revived"))
}

// oldAnswer is what the cache was given for a key before its row changed.
type oldAnswer struct {
	absent    bool
	empty     bool           // a value of no bytes
	damage    resicache.Miss // to its entry
	tag       string         // none, one of tagFates, or unlistedTag
	tagIsKeys bool           // or else the loader names it
}

// oldAnswers is by key.
type oldAnswers map[string]oldAnswer

// everyOldAnswer returns each combination, and their keys in a fixed order.
func everyOldAnswer(tags []string, damages ...resicache.Miss) (all oldAnswers, keys []string) {
	variants := []oldAnswer{{}, {empty: true}}
	for _, tag := range tags {
		variants = append(variants, oldAnswer{tag: tag, tagIsKeys: true})
		if tag != unlistedTag {
			variants = append(variants, oldAnswer{tag: tag})
		}
	}
	all = oldAnswers{}
	for _, a := range variants {
		for _, damage := range damages {
			for _, absent := range []bool{false, true} {
				if absent && a.empty {
					continue
				}
				a.damage, a.absent = damage, absent
				key := fmt.Sprintf("%+v", a)
				all[key] = a
				keys = append(keys, key)
			}
		}
	}
	return all, keys
}

func (a oldAnswer) row(key string) string {
	if a.empty {
		return ""
	}
	return "old " + key
}

func (all oldAnswers) tagsOf(key string) []string {
	if all[key].tagIsKeys {
		return []string{all[key].tag}
	}
	return nil
}

func (all oldAnswers) load(ctx context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		a := all[key]
		if a.tag != "" && !a.tagIsKeys {
			resicache.TagKey(ctx, key, a.tag)
		}
		if !a.absent {
			rows[key] = a.row(key)
		}
	}
	return rows, nil
}

// rows is what a batch gives if it keeps just the answers that stand.
func (all oldAnswers) rows(stands func(oldAnswer) bool) map[string]string {
	rows := map[string]string{}
	for key, a := range all {
		switch {
		case !stands(a):
			rows[key] = "new " + key
		case !a.absent:
			rows[key] = a.row(key)
		}
	}
	return rows
}

func newRowsOf(_ context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		rows[key] = "new " + key
	}
	return rows, nil
}

// miss is the reference: why a lookup must not take the answer.
func (a oldAnswer) miss(remembersAbsence bool) resicache.Miss {
	seesTag := a.tagIsKeys || a.damage != resicache.MissType
	switch {
	case a.tag == "marked" && seesTag:
		return resicache.MissMarked
	case a.damage != resicache.NoMiss:
		return a.damage
	case a.tag != "" && a.tag != "current":
		return resicache.MissTag
	case a.absent && !remembersAbsence:
		return resicache.MissEmpty
	}
	return resicache.NoMiss
}

// cacheOldAnswers stores and then spoils each answer. It returns the writer of the other shape.
func (w *world) cacheOldAnswers(all oldAnswers, keys []string, o options) (otherShape *instance) {
	n := w.store(storeOptions{NoLocalTiers: true})
	o.NotFoundTTL = time.Hour
	if o.Tags != nil {
		o.Tags = func(key string) []string {
			return slices.DeleteFunc(all.tagsOf(key), func(tag string) bool { return tag == unlistedTag })
		}
	}
	sameShape := n.cache(o)
	o.Codec = release("other")
	otherShape = n.cache(o)
	if o.Tags != nil {
		sameShape.fetch(w.ctx, "makes the tags", naming(w.load, tagFates...))
	}
	keysOf := map[*instance][]string{}
	for _, key := range keys {
		writer := sameShape
		if all[key].damage == resicache.MissType {
			writer = otherShape
		}
		keysOf[writer] = append(keysOf[writer], key)
	}
	for writer, keys := range keysOf {
		ok(w, receive(w, writer.beginMany(all.load, keys...)).err)
	}
	for key, a := range all {
		switch a.damage {
		case resicache.MissFailover:
			w.disown(id(key))
		case resicache.MissCorrupt:
			entry := []byte(w.entry(key))
			entry[len(entry)-1]++
			w.plant(key, string(entry))
		}
	}
	if o.Tags != nil {
		n.sealTagFates()
	}
	return otherShape
}
