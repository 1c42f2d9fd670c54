package subject

import (
	"context"
	"errors"
	"strings"

	"github.com/resicache/resicache-go/chaos"
	"github.com/resicache/resicache-go/resicache"
)

// pages caches rows by key, and each batch of rows as a page, which is built from the cached rows.
// So a stale page shows in the history as a stale read of one of its rows.
type pages struct {
	*counter
	flaw  flaw
	store *resicache.Store
	rows  *resicache.Cache[string, string]
	pages *resicache.Cache[string, map[string]string]
}

var _ interface {
	chaos.Cache
	chaos.Updater
	chaos.Transactor
	chaos.BatchGetter
	chaos.Counter
} = pages{}

// keySeparator joins the keys of a page's rows to the page's key. No row's key has it.
const keySeparator = " "

func buildPages(f flaw) builder {
	return func(_ chaos.Env, store *resicache.Store, options Options) (chaos.Cache, error) {
		p := pages{counter: newCounter(pageHits, rollbacks), flaw: f, store: store}
		var rowsErr, pagesErr error
		p.rows, rowsErr = resicache.New(store, options)
		p.pages, pagesErr = resicache.New(store, resicache.Options[string, map[string]string]{
			Name: "pages", TTL: options.TTL, LocalEntries: options.LocalEntries, Tags: p.tagsOf,
		})
		return p, errors.Join(rowsErr, pagesErr)
	}
}

func (p pages) tagsOf(page string) (tags []string) {
	if p.flaw == omitsPageTags {
		return nil
	}
	for key := range strings.SplitSeq(page, keySeparator) {
		tags = append(tags, tagOf(key))
	}
	return tags
}

func (p pages) Get(ctx context.Context, key string, load chaos.Loader) (string, error) {
	value, err := p.rows.Get(ctx, key, loader(load))
	return value, forSuite(err)
}

func (p pages) GetMany(ctx context.Context, keys []string, load batchLoader) (map[string]string, error) {
	page, outcome, err := p.pages.Fetch(ctx, strings.Join(keys, keySeparator), func(ctx context.Context, _ string) (map[string]string, error) {
		return p.rows.GetMany(ctx, keys, load)
	})
	if outcome.Status == resicache.Hit {
		p.count(pageHits)
	}
	return page, err
}

func (p pages) changesOf(keys ...string) *resicache.Changes {
	var changes resicache.Changes
	changes.Add(p.rows, keys...)
	for _, key := range keys {
		changes.AddTags(tagOf(key))
	}
	return &changes
}

func (p pages) Commit(ctx context.Context, keys []string, commit func(context.Context) error) error {
	return p.store.Commit(ctx, p.changesOf(keys...), func(ctx context.Context) error {
		err := commit(ctx)
		if !errors.Is(err, chaos.ErrRolledBack) {
			return err
		}
		p.count(rollbacks)
		if p.flaw == hidesRollback {
			return err
		}
		return resicache.RolledBack(err)
	})
}

func (p pages) Update(ctx context.Context, key string, commit func(context.Context) error) error {
	return p.Commit(ctx, []string{key}, commit)
}

func (p pages) Invalidate(ctx context.Context, key string) error {
	return p.store.Invalidate(ctx, p.changesOf(key))
}

func (p pages) Close() error { return p.store.Close() }
