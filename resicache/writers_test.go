package resicache_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/resicache/resicache-go/resicache"
)

func TestAKeyTakesItsLimitOfWritersAtOnceAndNoMore(t *testing.T) {
	const limit = 1024
	onReal(t, func(w *world) {
		c := w.cache(options{})
		c.warm("k", "old")
		g := w.gate()
		var updates []<-chan error
		for range limit {
			updates = append(updates, async(func() error {
				return c.Update(w.ctx, "k", func(ctx context.Context) error {
					w.put("k", "new")
					g.pass(ctx)
					return nil
				})
			}))
		}
		for range limit {
			receive(w, g.entered)
		}
		is(w, c.Update(w.ctx, "k", w.write("k", "one too many")), resicache.ErrNotRun, resicache.ErrOverloaded)

		g.open()
		for _, update := range updates {
			ok(w, receive(w, update))
		}
		equal(w, w.entry("k"), "")
		c.loads("k", "new")

		// Each call of a script rewrites the mark once, however many writers it carries.
		scripts := w.commandCount("evalsha") + w.commandCount("eval")
		between(w, w.commandCount("set"), 1, scripts)
	})
}

// commandCount is how often the server has run a command, in scripts too.
func (w *world) commandCount(command string) (calls int) {
	w.Helper()
	info, err := w.redis.InfoMap(w.ctx, "commandstats").Result()
	ok(w, err)
	if stats, ran := info["Commandstats"]["cmdstat_"+command]; ran {
		_, err = fmt.Sscanf(stats, "calls=%d", &calls)
		ok(w, err)
	}
	return calls
}
