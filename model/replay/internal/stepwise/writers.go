package stepwise

import (
	"context"
	"strings"

	"github.com/resicache/resicache-go/resicache"
)

// The writers of Tags.tla and Replica.tla are named after their calls.

// beginCommit begins the call of a writer that marks before its commit.
func (s *system) beginCommit(c cache, who string) {
	s.beginUpdate(who, func(ctx context.Context, write func(context.Context) error) error {
		if strings.HasPrefix(who, "update") {
			return c.Update(ctx, c.key, write)
		}
		return c.in.Store.Commit(ctx, changesOf(c, who), write)
	})
}

// commitAs takes a writer's step Commit. One that commits first begins its call here.
func (s *system) commitAs(c cache, who string) {
	switch {
	case c.in.Crashed():
		s.commit()
	case who == "invalidate":
		s.beginInvalidation(who, func(ctx context.Context) error { return c.Invalidate(ctx, c.key) })
	case who == "clear":
		s.beginInvalidation(who, c.Clear)
	case strings.HasPrefix(who, "invalidate"):
		s.beginInvalidation(who, func(ctx context.Context) error { return c.in.Store.Invalidate(ctx, changesOf(c, who)) })
	default:
		s.resume(who, writing, nil)
	}
}

// finishLast ends a write. A Commit of a tag that has lost its mark goes round once more, which is left to Pages.
func (s *system) finishLast(op *operation) {
	s.ignored = append(s.ignored, op.by)
	op.finish()
}

func changesOf(c cache, who string) *resicache.Changes {
	var changes resicache.Changes
	if strings.HasSuffix(who, "key") {
		changes.Add(c.Cache, c.key)
	} else {
		changes.AddTags(tag)
	}
	return &changes
}
