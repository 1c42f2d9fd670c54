package main

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/resicache/resicache-go/resicache"
	"github.com/resicache/resicache-go/resicache/internal/keys"
	"github.com/resicache/resicache-go/resicache/internal/tags"
	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// target says whether a command's texts are the keys of a cache, or tags.
type target struct {
	cache string
	tags  bool
}

// unknownValue stands for the service's value type, which this command does not have.
type unknownValue struct{ NoServiceHasThisField bool }

// textCache reaches the entries of any cache: whatever its type, a key is stored under its text.
type textCache = resicache.Cache[string, unknownValue]

// parseTarget is parseFlags for a command that has a target.
func parseTarget(p process, flags *flag.FlagSet, args []string) (t target, texts []string, err error) {
	flags.StringVar(&t.cache, "cache", "", "the arguments are keys of the cache of this `name`")
	flags.BoolVar(&t.tags, "tags", false, "the arguments are tags")
	texts, err = parseFlags(p, flags, args)
	if err == nil && t.tags == (t.cache != "") {
		err = mistakef("give either -cache NAME and keys, or -tags and tags")
	}
	return t, texts, err
}

func (t target) noun() string {
	if t.tags {
		return "tag"
	}
	return "key"
}

// redisKey returns the name in Redis of a key or a tag, or why the text cannot be one.
func (t target) redisKey(namespace, text string) (string, error) {
	if t.tags {
		return wire.TagSpace(namespace).Key(text).ID, tags.CheckName(text)
	}
	encoder, err := keys.NewEncoder[string](wire.NewSpace(namespace, t.cache).Prefix, nil)
	if err != nil {
		return "", err
	}
	return encoder.ID(text)
}

// redisKeys checks every text, so that a bad one is found before anything is changed.
func (t target) redisKeys(namespace string, texts []string) ([]string, error) {
	names := make([]string, len(texts))
	for i, text := range texts {
		var err error
		names[i], err = t.redisKey(namespace, text)
		if err != nil {
			return nil, mistakef("%s %d of %d: %w", t.noun(), i+1, len(texts), err)
		}
	}
	return names, nil
}

// open returns nil for tags.
func (t target) open(s *session) (*textCache, error) {
	if t.tags {
		return nil, nil
	}
	cache, err := resicache.New(s.store, resicache.Options[string, unknownValue]{Name: t.cache})
	if err != nil {
		return nil, mistakef("-cache: %w", err)
	}
	return cache, nil
}

// noteLikelyMistakes is for what would otherwise pass for keys that are not cached.
func (t target) noteLikelyMistakes(to io.Writer, s *session, texts []string) {
	if !slices.ContainsFunc(s.primaries, func(p primary) bool { return p.hadRecord }) {
		fmt.Fprintf(to, "resicache: no service has used the namespace %q here lately: check -namespace, and the URL's host and database\n", s.namespace())
	}
	prefix := wire.NewSpace(s.namespace(), t.cache).Prefix
	if t.tags {
		prefix = wire.TagSpace(s.namespace()).Prefix
	}
	if slices.ContainsFunc(texts, func(text string) bool { return strings.HasPrefix(text, prefix) }) {
		fmt.Fprintf(to, "resicache: a %s starts with %q: if that is its name in Redis, give it again without that prefix\n", t.noun(), prefix)
	}
}
