package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resicache/resicache-go/resicache"
)

// anyReplicaLag makes a write tell loaders that a replica may be behind. They go by their own ReplicaLag.
const anyReplicaLag = time.Second

func invalidate(ctx context.Context, p process, args []string) error {
	flags, settings := newFlags(p, "invalidate")
	target, texts, err := parseTarget(p, flags, args)
	if err != nil {
		return err
	}
	if len(texts) == 0 && !isTerminal(p.stdin) {
		texts, err = readLines(p.stdin)
		if err != nil {
			return err
		}
	}
	if len(texts) == 0 {
		return mistakef("no %s: give them as arguments, or one on each line of standard input", target.noun())
	}
	redisKeys, err := target.redisKeys(settings.store.Namespace, texts)
	if err != nil {
		return err
	}

	settings.store.ReplicaLag = anyReplicaLag
	return settings.connect(ctx, func(ctx context.Context, s *session) error {
		cache, err := target.open(s)
		if err != nil {
			return err
		}
		target.noteLikelyMistakes(p.stderr, s, texts)
		existing, countErr := s.countExisting(ctx, redisKeys)
		done := 0
		for some := range slices.Chunk(texts, resicache.MaxUpdateKeys) {
			var changes resicache.Changes
			if target.tags {
				changes.AddTags(some...)
			} else {
				changes.Add(cache, some...)
			}
			if err := s.store.Invalidate(ctx, &changes); err != nil {
				return s.diagnosed(ctx, fmt.Sprintf("stopped after %d of %d, so run this again", done, len(texts)), err)
			}
			done += len(some)
		}
		fmt.Fprintf(p.stdout, "Invalidated %s", count(done, target.noun()))
		if countErr == nil {
			fmt.Fprintf(p.stdout, "; Redis had %d", existing)
		}
		fmt.Fprintln(p.stdout, ".")
		return nil
	})
}

// countExisting lets the user notice a misspelled name. It asks with PTTL, which the documented ACL allows.
func (s *session) countExisting(ctx context.Context, redisKeys []string) (existing int, err error) {
	const missing = -2
	for some := range slices.Chunk(redisKeys, resicache.MaxUpdateKeys) {
		pipeline := s.client.Pipeline()
		for _, key := range some {
			pipeline.PTTL(ctx, key)
		}
		replies, err := pipeline.Exec(ctx)
		if err != nil {
			return 0, err
		}
		for _, reply := range replies {
			if reply.(*redis.DurationCmd).Val() != missing {
				existing++
			}
		}
	}
	return existing, nil
}
