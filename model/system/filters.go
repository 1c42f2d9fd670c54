package system

import (
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/resicache/resicache-go/model/system/internal/servers"
)

// filter is a Bloom filter, as docs/format.md lays it out. The zero value is none.
type filter struct {
	ready           bool
	identity, grant string
	hashes          uint64
	bits            string
}

func parseFilter(r servers.Record) filter {
	const atIdentity, atToken, atSize, atHashes, atPadding, atBits = 2, 10, 37, 47, 49, 64
	text := r.Text
	if len(text) <= atBits {
		return filter{}
	}
	hashes, _ := strconv.ParseUint(text[atHashes:atPadding], 10, 64)
	return filter{text[1] == 'R', text[atIdentity:atToken], text[atIdentity:atSize], hashes, text[atBits:]}
}

func (f filter) has(k *key) bool {
	h := xxhash.Sum64String(k.id)
	h1, h2 := h>>16, h*0x9e3779b97f4a7c15>>16
	for i := range f.hashes {
		if servers.Bit(f.bits, int((h1+i*h2+i*i*i)%uint64(8*len(f.bits)))) == 0 {
			return false
		}
	}
	return true
}

// trustedFilter returns a cache's filter, and none if that is from another primary.
func (w *world) trustedFilter(cache cacheName) filter {
	id := cache.filterID()
	node := w.redis.Holder(id)
	if f := parseFilter(node.Get(id)); w.trusts(node, f.identity) {
		return f
	}
	return filter{}
}

// checkFilterHas is P6: a filter that is ready has every key that a read may not call absent.
func (w *world) checkFilterHas(k *key) {
	if !w.hasBloom(k.cache) || w.mayBeStale(time.Now()) {
		return
	}
	if f := w.trustedFilter(k.cache); f.ready && !f.has(k) {
		if err := k.CheckStored(w.absence(k, nil)); err != nil {
			w.violate("P6", k.id, "the filter is ready and lacks %v: %v", k, err)
		}
	}
}

// checkAdded is for a write that is done. A filter that is older must have its key, ready or not.
func (w *world) checkAdded(x *write, k *key) {
	f := w.trustedFilter(k.cache)
	born := w.births[grantOn{k.cache.filterID(), f.grant}]
	switch {
	case born == nil || !born.at.Before(x.committed):
	case x.kind == "Clear":
		w.violate("P6", k.cache.filterID(), "%v is done, but has left a filter from before its commit", x)
	case !f.has(k):
		w.violate("P6", k.id, "%v is done, but has not added %v to the filter", x, k)
	}
}

func (w *world) checkFilterScript(c *conn, cmd *command, id string, before, after filter) {
	broke := func(what string) { w.violate("P6", id, "%v's %s on %s %s", c.from, cmd.name, id, what) }
	if after.grant != before.grant && after.grant != "" {
		if w.births[grantOn{id, after.grant}] != nil {
			broke("made a grant that the filter has had before")
		}
		w.births[grantOn{id, after.grant}] = &birth{at: time.Now(), owner: c.from}
	}
	if after.grant == before.grant && lacksAnyBit(after.bits, before.bits) {
		broke("cleared bits of the filter")
	}
	usable := before.ready && (cmd.shared(argFenced) == "0" || before.identity == cmd.shared(argIdentity))
	if cmd.name == "bloom_check" && !usable && rejectsBy(cmd, id) {
		broke("rejected a key by a filter that is unready, or another primary's")
	}
	if !after.ready || before.ready && after.grant == before.grant {
		return
	}
	if cmd.name != "bloom_finish" || !strings.Contains(strings.Join(cmd.args, " "), before.grant) {
		broke("made a filter ready that was not its own")
	}
	w.checkBuilt(c, id, after)
}

// rejectsBy is for a bloom_check, which may ask several filters.
func rejectsBy(cmd *command, id string) bool {
	for i, asked := range cmd.keys {
		if asked == id && cmd.replyOf(i) == "A" {
			return true
		}
	}
	return false
}

func lacksAnyBit(bits, earlier string) bool {
	if bits == earlier {
		return false
	}
	for i := range len(earlier) {
		if i >= len(bits) || earlier[i]&^bits[i] != 0 {
			return true
		}
	}
	return false
}

// checkBuilt is for a filter that has just become ready. Its scan must have waited for every commit
// that could come without a further call: one whose writer added its key earlier, or elsewhere, and then died.
func (w *world) checkBuilt(c *conn, id string, f filter) {
	born := w.births[grantOn{id, f.grant}]
	addsCountFrom := born.at
	if w.bornYoung(c.node, f.identity, born) {
		addsCountFrom = w.youthEnd(c.node)
	}
	for _, cache := range allCaches {
		if cache.filterID() != id {
			continue
		}
		if early := addsCountFrom.Add(w.markLifetime() + w.ReplicaLag).Sub(c.from.scanned[cache]); early > 0 {
			w.violate("P6", id, "%v scanned the origin %v before the writes that its filter had missed were over", c.from, early.Round(ms))
		}
		for _, k := range w.keys[cache] {
			w.checkFilterHas(k)
		}
	}
}
