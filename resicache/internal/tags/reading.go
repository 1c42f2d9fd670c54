package tags

import (
	"context"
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
	version, marked := wire.ParseTag(reply.Text, redisNow)
	s.marked = marked
	if version == "" || !reply.View.Trusts(version.Identity()) {
		return
	}
	s.version = version
	if born := version.Born(); reply.View.BornYoung(born) {
		s.until = now + born + youngLife - redisNow
	}
}

// Verdict is what tags say of a value.
type Verdict uint8

// The verdicts, from best to worst.
const (
	Current  Verdict = iota
	Outdated         // a tag has another version or none, or the value lacks a tag that its key gives
	Marked           // a write of a tag is under way
)

// Judge compares a value's list with the tags as they were read. Its error is why one could not be.
func (r *Reading) Judge(ofKey []string, list wire.TagList) (Verdict, error) {
	worst := Current
	for name, version := range list.All() {
		verdict, err := r.find(name).judge(version)
		if err != nil {
			return Outdated, err
		}
		worst = max(worst, verdict)
	}
	for _, name := range ofKey {
		if list.Has(name) {
			continue
		}
		verdict, err := r.find(name).judge("")
		if err != nil {
			return Outdated, err
		}
		worst = max(worst, verdict)
	}
	return worst, nil
}

func (s *state) judge(listed wire.TagVersion) (Verdict, error) {
	switch {
	case s.marked:
		return Marked, s.err
	case s.version == "" || s.version != listed:
		return Outdated, s.err
	}
	return Current, s.err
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
