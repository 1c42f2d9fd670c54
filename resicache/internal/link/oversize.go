package link

import (
	"context"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// A lookup's weight is only a guess, so a batch of lookups can ask for more than the network
// carries in one timeout. Without a reply nobody learns the sizes, and the next batch would be
// the same. So after such a batch has timed out, batches stay small until a reply shows the sizes.
// If Redis was answering all along, the batch is also sent again, in parts.

const (
	// cautiousWeight is assumed of a lookup whose batch may have been too large.
	cautiousWeight = batchWeight / 4
	// fewLookups are never too many for a batch. A part has fewer, so it is not resent in its turn.
	fewLookups = 8
	// firstResent is how many lookups of a batch are resent before their sizes are known.
	firstResent = 16
)

func (b *batch) mayBeOversize() bool { return len(b.calls) > fewLookups && b.calls[0].Script == nil }

// isOversize reports whether a batch timed out for its size. A hung Redis would not have answered the probe either.
func (b *batch) isOversize() bool { return b.probed && b.overtaken() }

// markProbed reports whether a batch that may be oversize has become late, and so needs a probe. It needs bt.mu.
func (bt *batcher) markProbed(now instant) (wantsProbe bool) {
	for _, b := range bt.sending {
		if !b.probed && b.mayBeOversize() && now.since(b.start) >= bt.lateAfter() {
			b.probed = true
			wantsProbe = true
		}
	}
	return wantsProbe
}

func (b *batch) resendInParts() {
	l := b.batcher.link
	replies := make([]Reply, len(b.calls))
	cautious := func(i int) wire.Call {
		call := b.calls[i]
		call.Weight = max(call.Weight, cautiousWeight)
		return call
	}
	keep := func(i int, reply Reply) { replies[i] = reply }
	l.each(b.context(context.WithoutCancel(l.ctx)), len(b.calls), firstResent, cautious, keep)
	b.finish(replies, nil)
}

// lowerMinWeight ends the caution once replies are small. It needs bt.mu.
func (bt *batcher) lowerMinWeight(replies []Reply) {
	if bt.minWeight == 0 || len(replies) == 0 || replies[0].Err != nil {
		return
	}
	for _, reply := range replies {
		if len(reply.Text) >= cautiousWeight {
			return
		}
	}
	bt.minWeight = 0
}
