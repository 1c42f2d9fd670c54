package write

import (
	"maps"
	"time"

	"github.com/resicache/resicache-go/resicache/internal/wire"
)

// debt is what a write that Redis did not take has left to do.
type debt struct {
	left steps
	// failed is when, by the backlog's clock. Only a change that was sent
	// later pays it: an earlier one may have landed before the commit.
	failed uint64
	// doubt, if set, is until when a failed commit may still land. Before then, only a mark will do.
	doubt time.Duration
	// together says that only a round of marks on all such debts at once pays it. See InvalidateTogether.
	together bool
}

// plus returns a debt that stands for both.
func (d debt) plus(other debt) debt {
	return debt{
		left:     d.left | other.left,
		failed:   max(d.failed, other.failed),
		doubt:    max(d.doubt, other.doubt),
		together: d.together || other.together,
	}
}

// debts are those of one cache.
type debts struct {
	space *wire.Space
	keys  map[string]debt // by id
	whole debt            // of the whole cache

	clearing *clearing // that would pay the debt of the whole cache, if one is half done
	retry    backoff
}

func (d *debts) wholeIsOwed() bool { return d.whole.left != 0 }

// total returns a debt that stands for all.
func (d *debts) total() debt {
	total := d.whole
	for _, one := range d.keys {
		total = total.plus(one)
	}
	return total
}

// oweWhole makes a new debt, and all the others, one of the whole cache.
func (d *debts) oweWhole(latest debt) {
	d.whole = d.total().plus(latest)
	d.whole.together = false // a Clear has to do
	d.keys = map[string]debt{}
	d.clearing = nil
}

// removeCleared follows a Clear that is done.
func (d *debts) removeCleared(c *clearing) {
	paid := func(one debt) bool { return one.failed <= c.sent && one.doubt <= c.began && !one.together }
	maps.DeleteFunc(d.keys, func(_ string, one debt) bool { return paid(one) })
	if paid(d.whole) {
		d.whole = debt{}
		d.retry = backoff{}
	}
	if !d.wholeIsOwed() || d.clearing == c {
		d.clearing = nil
	}
}
