package tags

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/errs"
	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// clockError allows for Redis's clock running faster than ours, by one part in so many.
const clockError = 100

// Pins is one round of pins. To pin a tag is to get its version for a value's list,
// and to keep the tag for as long as that value may live.
type Pins struct {
	tags  *Tags
	calls []wire.Call
	byID  map[string]Pin
}

// Pin is what Redis said of a tag that was pinned. Its times are by the link's clock.
type Pin struct {
	Version wire.TagVersion
	// Err is why there is no version. For a marked tag it is ErrFenced.
	Err error
	// Written is when something under the tag may last have been written: at its birth, if that is known to be all.
	Written time.Duration

	born Moment // at the latest
}

// OlderThan reports whether the version was surely born before a moment.
func (p Pin) OlderThan(m Moment) bool {
	return p.Err == nil && (p.born.Time < m.Time || p.born.count <= m.count)
}

// NewPins returns an empty round.
func (t *Tags) NewPins() *Pins { return &Pins{tags: t, byID: map[string]Pin{}} }

// Want adds a tag, which is to be kept for at least life.
func (p *Pins) Want(tag wire.Key, life time.Duration) {
	if _, wanted := p.byID[tag.ID]; wanted {
		return
	}
	var pin Pin
	if p.tags.Owed(tag) {
		pin.Err = errOwed
	}
	p.byID[tag.ID] = pin
	p.calls = append(p.calls, wire.PinTag(tag.ID, wire.NewToken(), life))
}

// Send pins all that are wanted.
func (p *Pins) Send(ctx context.Context) {
	p.tags.Link.Each(ctx, len(p.calls),
		func(i int) wire.Call { return p.calls[i] },
		func(i int, reply link.Reply) {
			id := p.calls[i].Key
			reply.Err = cmp.Or(reply.Err, p.byID[id].Err)
			p.byID[id] = p.tags.readPin(id, reply)
		})
}

// readPin dates a version by its age and the time of the reply, so the two clocks need not agree.
func (t *Tags) readPin(id string, reply link.Reply) Pin {
	now := t.Link.Now()
	version, age := wire.ParsePin(reply.Text)
	switch {
	case errors.Is(reply.Err, context.DeadlineExceeded): // which a caller must not take for its own
		return Pin{Err: link.ErrTimeout, Written: now}
	case reply.Err != nil || version == "":
		return Pin{Err: cmp.Or(reply.Err, errs.ErrFenced), Written: now}
	}
	born := Moment{Time: now - (age - age/clockError), count: t.newVersions.firstSeen(id, version, age)}
	if reply.View.BornYoung(version.Born()) { // a later write may have gone to the old primary
		return Pin{Version: version, born: born, Written: now}
	}
	return Pin{Version: version, born: born, Written: born.Time}
}

// Of returns a tag's pin, after Send.
func (p *Pins) Of(tag wire.Key) Pin { return p.byID[tag.ID] }
