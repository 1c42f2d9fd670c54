package tags

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/link"
	"github.com/resicache/resicache-go/resicache/internal/tier"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

const (
	// youngLife is how long a version that was born on a young primary lasts, as in lib/entry.lua.
	youngLife = time.Second
	// fewTags are found without a map.
	fewTags = 8
	// mostExpected bounds the room that is made for tags, which many keys may share.
	mostExpected = 1024
)

// Reading is the tags that one call has read, each once. They vouch for values only to calls that began before.
type Reading struct {
	tags     *Tags
	snapshot func(id string) tier.Snapshot // nil if no copy is to be kept
	states   []state
	index    map[string]int // by name, once there are more than a few
	read     int            // how many of the states have been
}

// state is what Redis said of one tag.
type state struct {
	name, id string
	counters tier.Snapshot
	version  wire.TagVersion // none if it is missing, marked or of another primary
	marked   bool
	err      error
	until    time.Duration // by the link's clock, when it ends even if nobody says so
}

// NewReading has room for about so many tags. It takes a local tier's snapshot of each before it is read, unless snapshot is nil.
func (t *Tags) NewReading(size int, snapshot func(id string) tier.Snapshot) *Reading {
	return &Reading{tags: t, snapshot: snapshot, states: make([]state, 0, min(size, mostExpected))}
}

func (r *Reading) find(name string) *state {
	if r.index != nil {
		if i, found := r.index[name]; found {
			return &r.states[i]
		}
		return nil
	}
	for i := range r.states {
		if r.states[i].name == name {
			return &r.states[i]
		}
	}
	return nil
}

// Want has the next Read include tags.
func (r *Reading) Want(names ...string) {
	for _, name := range names {
		if r.find(name) == nil {
			r.add(name)
		}
	}
}

// WantListed is Want for the tags that a value lists.
func (r *Reading) WantListed(list wire.TagList) {
	for name := range list.All() {
		r.Want(name)
	}
}

func (r *Reading) add(name string) {
	key := r.tags.Space.Key(name)
	s := state{name: name, id: key.ID, until: math.MaxInt64}
	if r.snapshot != nil {
		s.counters = r.snapshot(key.ID) // before the backlog is checked: see write.Writer.postpone
	}
	if r.tags.Owed(key) {
		s.err = errOwed
	}
	r.states = append(r.states, s)
	if len(r.states) <= fewTags {
		return
	}
	if r.index == nil {
		r.index = make(map[string]int, cap(r.states))
	}
	for i := len(r.index); i < len(r.states); i++ {
		r.index[r.states[i].name] = i
	}
}

// Read looks up the tags that are wanted and not yet read.
func (r *Reading) Read(ctx context.Context) { r.ReadWith(ctx, 0, nil, nil) }

// ReadWith is Read, with n other calls in the same round trip.
func (r *Reading) ReadWith(ctx context.Context, n int, call func(int) wire.Call, reply func(int, link.Reply)) {
	unread := r.states[r.read:]
	r.read = len(r.states)
	sent := r.tags.Link.Now()
	r.tags.Link.Each(ctx, n+len(unread),
		func(i int) wire.Call {
			if i < n {
				return call(i)
			}
			return wire.LookupTag(unread[i-n].id)
		},
		func(i int, answer link.Reply) {
			if i < n {
				reply(i, answer)
			} else {
				unread[i-n].take(answer, sent)
			}
		})
}

// take may be given a time from before the reply. A mark then counts for longer, and until comes out the same.
func (s *state) take(reply link.Reply, now time.Duration) {
	if reply.Err != nil {
		s.err = reply.Err
		return
	}
	redisNow := reply.View.Clock(now)
	s.version, s.marked = Parse(reply, redisNow)
	if s.version == "" {
		return
	}
	if born := s.version.Born(); reply.View.BornYoung(born) {
		s.until = now + born + youngLife - redisNow
	}
}

// Parse reads the reply to a tag's lookup. A tag that is missing, marked or of another primary has no version.
func Parse(reply link.Reply, redisNow time.Duration) (version wire.TagVersion, marked bool) {
	version, marked = wire.ParseTag(reply.Text, redisNow)
	if version == "" || !reply.View.Trusts(version.Identity()) {
		return "", marked
	}
	return version, false
}

// Failure returns why Redis gave no answer for a tag, or nil. A tag that is merely owed is no failure.
func (r *Reading) Failure() error {
	for _, s := range r.states {
		if s.err != nil && !errors.Is(s.err, errOwed) {
			return s.err
		}
	}
	return nil
}

// CopyTerms returns what a local copy of a current value depends on: its tags' snapshots, and the end of the first.
func (r *Reading) CopyTerms(list wire.TagList) (snapshots []tier.Snapshot, until time.Duration) {
	until = math.MaxInt64
	for name := range list.All() {
		s := r.find(name)
		snapshots = append(snapshots, s.counters)
		until = min(until, s.until)
	}
	return snapshots, until
}
