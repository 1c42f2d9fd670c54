package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/resicache/resicache-go/resicache"
)

func inspect(ctx context.Context, p process, args []string) error {
	flags, settings := newFlags(p, "inspect")
	target, texts, err := parseTarget(p, flags, args)
	if err != nil {
		return err
	}
	if len(texts) == 0 {
		return mistakef("no %s: give them as arguments", target.noun())
	}
	if _, err := target.redisKeys(settings.store.Namespace, texts); err != nil {
		return err
	}
	return settings.connect(ctx, func(ctx context.Context, s *session) error {
		cache, err := target.open(s)
		if err != nil {
			return err
		}
		target.noteLikelyMistakes(p.stderr, s, texts)
		for _, text := range texts {
			if target.tags {
				err = s.showTag(ctx, sheet{p.stdout}, text)
			} else {
				err = s.showEntry(ctx, sheet{p.stdout}, cache, text)
			}
			if err != nil {
				return s.diagnosed(ctx, "cannot read the "+target.noun(), err)
			}
		}
		return nil
	})
}

var whyUnusable = map[resicache.Miss]string{
	resicache.MissFormat:   "it is of an unknown format, or not an entry",
	resicache.MissCorrupt:  "it is damaged",
	resicache.MissFailover: "it was written under another primary",
}

func (s *session) showEntry(ctx context.Context, out sheet, cache *textCache, key string) error {
	in, err := cache.Inspect(ctx, key)
	if err != nil {
		return err
	}
	out.heading(in.RedisKey)
	switch {
	case in.Miss == resicache.MissType: // as every value is to this command
		out.row("state", "cached")
	case in.State == resicache.EntryUnusable:
		out.row("state", "unusable: %s", whyUnusable[in.Miss])
	default:
		out.row("state", "%v", in.State)
	}
	if in.State == resicache.EntryEmpty {
		return nil
	}
	out.row("size", "%s", count(in.Size, "byte"))
	if in.State == resicache.EntryLeased || in.Shapes != nil {
		out.row("age", "%v", rounded(in.Age))
	}
	if in.Shapes != nil {
		out.row("TTL left", "%v", rounded(in.Left))
	}
	if in.Refreshing {
		out.row("refresh", "under way, or backing off")
	}
	out.writers(in.Writers)
	for _, shape := range in.Shapes {
		out.shape(shape, in.Miss == resicache.MissType)
	}
	return nil
}

func (s *session) showTag(ctx context.Context, out sheet, tag string) error {
	in, err := s.store.InspectTag(ctx, tag)
	if err != nil {
		return err
	}
	out.heading(in.RedisKey)
	if in.State == resicache.EntryValue {
		out.row("state", "has a version")
		out.row("age", "%v", rounded(in.Age))
	} else {
		out.row("state", "%v, so every value that lists it is a miss", in.State)
	}
	out.writers(in.Writers)
	return nil
}

// sheet quotes keys and tags, which may hold anything that a terminal would obey.
type sheet struct{ io.Writer }

func (s sheet) heading(redisKey string) { fmt.Fprintf(s, "%q\n", redisKey) }

func (s sheet) row(name, format string, args ...any) {
	fmt.Fprintf(s, "  %-9s %s\n", name, fmt.Sprintf(format, args...))
}

func (s sheet) writers(marks []time.Duration) {
	for _, left := range marks {
		s.row("writer", "its mark ends in %v, unless it is renewed", rounded(left))
	}
}

func (s sheet) shape(shape resicache.Shape, entryIsSound bool) {
	holds := "a value of " + count(shape.Size, "byte")
	switch {
	case shape.Damaged:
		holds = "damaged"
	case shape.Absent:
		holds = "an absence"
	}
	outdated := slices.ContainsFunc(shape.Tags, func(tag resicache.TagCheck) bool { return tag.State != resicache.TagCurrent })
	verdict := "a miss"
	if entryIsSound && !shape.Damaged && !outdated {
		verdict = "a hit"
	}
	s.row("shape", "%016x: %s, and %s for its readers", shape.Fingerprint, holds, verdict)
	for _, tag := range shape.Tags {
		s.row("  tag", "%q is %v", tag.Name, tag.State)
	}
}

func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
