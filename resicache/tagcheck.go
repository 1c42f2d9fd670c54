package resicache

import (
	"cmp"
	"context"
	"slices"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// identify gives an item its id, and the tags that follow from its key.
func (c *Cache[K, V]) identify(it *item[K, V]) (err error) {
	if it.id == "" {
		it.id, err = c.keys.ID(it.key)
	}
	if err == nil && c.tagged() {
		it.keyTags, err = tags.Distinct(c.options.Tags(it.key))
	}
	return err
}

func (c *Cache[K, V]) tagged() bool { return c.options.Tags != nil }

// lookUpTagged reads the tags of the keys with their entries, and then any others that the entries list.
func (c *Cache[K, V]) lookUpTagged(ctx, redisWait context.Context, items []item[K, V], wanted []int) {
	keyTags := 0
	for _, i := range wanted {
		keyTags += len(items[i].keyTags)
	}
	reading := c.store.tags.NewReading(keyTags, c.local.tagSnapshots())
	for _, i := range wanted {
		reading.Want(items[i].keyTags...)
	}
	var room [1]found
	all := slices.Grow(room[:0], len(wanted))[:len(wanted)]
	weight := int(c.entrySize.Load())
	reading.ReadWith(redisWait, len(wanted),
		func(n int) wire.Call { return wire.Lookup(items[wanted[n]].id, weight) },
		func(n int, reply link.Reply) { all[n].reply = reply })

	now := c.store.link.Now()
	for n := range all {
		if f := &all[n]; f.reply.Err == nil {
			c.parse(f, now)
			reading.WantListed(f.entry.Tags)
		}
	}
	reading.Read(redisWait)

	for n, i := range wanted {
		it, f := &items[i], &all[n]
		verdict, tagErr := reading.Judge(it.keyTags, f.entry.Tags)
		if err := cmp.Or(f.reply.Err, tagErr); err != nil {
			it.failLookup(ctx, err)
			continue
		}
		f.tags = verdict
		c.takeLookup(it, f, now, reading)
	}
}

// judgeLists reads the tags that n values list, and hands over the verdict on each.
func (c *Cache[K, V]) judgeLists(ctx context.Context, n int, tagsOf func(int) ([]string, wire.TagList), judged func(int, tags.Verdict, error)) {
	reading := c.store.tags.NewReading(0, nil)
	for i := range n {
		ofKey, list := tagsOf(i)
		reading.Want(ofKey...)
		reading.WantListed(list)
	}
	reading.Read(ctx)
	for i := range n {
		verdict, err := reading.Judge(tagsOf(i))
		judged(i, verdict, err)
	}
}

// checkLateJoiners guards against this: a flight reads the origin, a write of a tag returns, a caller begins,
// finds the flight's grant still in the entry, and joins. So whoever joined by the grant checks the
// answer's tags as for a hit. If they do not vouch for it, it goes on without a lease.
func (c *Cache[K, V]) checkLateJoiners(ctx context.Context, items []*item[K, V]) {
	late := only(items, func(it *item[K, V]) bool { return it.joinedLate && it.flightHasAnswer() })
	if len(late) == 0 {
		return
	}
	redisWait, cancel := c.limitRedisWait(ctx)
	defer cancel()
	c.judgeLists(redisWait, len(late),
		func(i int) ([]string, wire.TagList) { return late[i].keyTags, late[i].flight.Data.item.listed },
		func(i int, verdict tags.Verdict, err error) {
			it := late[i]
			it.distrusts = verdict != tags.Current || it.flight.Data.item.unlisted != nil
			if err != nil {
				it.bypass(err)
			}
		})
}
