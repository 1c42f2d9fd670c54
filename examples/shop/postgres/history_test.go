//go:build !race

package postgres_test

import (
	"errors"
	"flag"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resicache/resicache-go/examples/shop"
	"github.com/resicache/resicache-go/examples/shop/internal/pgtest"
	"github.com/resicache/resicache-go/linearizability"
	"github.com/resicache/resicache-go/resicache"
)

var faultsFor = flag.Duration("faults-for", 0, "repeat the faults of TestHistories for this long, up to 10 minutes; by default each is injected once")

const (
	replicaDelay = 300 * time.Millisecond
	// replicaLag is what the instances are told. It leaves room for a busy machine.
	replicaLag = 1500 * time.Millisecond
	minOps     = 1000 // that succeed, in each history
)

// TestHistories runs three instances on a primary and a delayed replica, and checks all that their clients saw.
// It is left out under the race detector, where it would take too long.
func TestHistories(t *testing.T) {
	if *faultsFor > 10*time.Minute {
		t.Fatal("-faults-for is over 10 minutes, and one history could not hold the run")
	}
	primary := pgtest.Start(t)
	replica := primary.StartReplica(t, replicaDelay)

	t.Run("the shop keeps the promise", func(t *testing.T) {
		r := startRun(t, primary, replica, variant{})
		deadline := time.Now().Add(*faultsFor)
		r.injectEachFault()
		for time.Now().Before(deadline) && !t.Failed() {
			r.injectEachFault()
		}
		eventually(r.showsEnough) // a slow machine needs longer
		r.stop()
		r.tally.log(t)
		if missing := r.tally.missing(slices.Concat(evidence, hits)); len(missing) > 0 {
			t.Errorf("the run shows too little, as it had no %q", missing)
		}
		t.Logf("the replica was at most %v behind; the instances assumed %v", r.worstLag.Round(time.Millisecond), replicaLag)
		for _, promise := range []linearizability.Promise{linearizability.Linearizable, linearizability.Fresh} {
			result, err := linearizability.Check(r.histories[promise].Take(), promise, linearizability.Options{MinOps: minOps})
			if t.Log(result); err != nil {
				t.Error(err)
			}
		}
	})

	for _, control := range controls {
		t.Run("caught: "+control.name, func(t *testing.T) {
			r := startRun(t, primary, replica, control.variant)
			r.await("enough writes", func() bool { return r.tally.count(committed) >= 60 && r.tally.count(psqlCommitted) >= 8 })
			r.await("enough reads", func() bool { return r.histories[control.breaks].Len() >= 2*minOps }) // they lag on a busy machine
			r.stop()
			result, err := linearizability.Check(r.histories[control.breaks].Take(), control.breaks, linearizability.Options{})
			if !errors.Is(err, linearizability.ErrViolation) || !strings.Contains(result.String(), control.on) {
				t.Errorf("got %v, want a violation on %s\n%v", err, control.on, result)
			}
		})
	}
}

func (r *run) showsEnough() bool {
	for _, history := range r.histories {
		if history.Len() < 2*minOps {
			return false
		}
	}
	return len(r.tally.missing(evidence)) == 0
}

// variant seeds a mistake in the shop.
type variant struct {
	// reads changes how an instance reads.
	reads func(*run, *instance, *shop.Service)
	// dropsOutbox empties the outbox with no invalidation.
	dropsOutbox bool
}

var controls = []struct {
	name string
	variant
	breaks linearizability.Promise
	on     string // a part of the report
}{
	{"pages without their tag", variant{reads: withoutTag}, linearizability.Linearizable, `key "list`},
	{"loads that always read the replica", variant{reads: alwaysReplica}, linearizability.Linearizable, "key"},
	{"an outbox that is emptied unread", variant{dropsOutbox: true}, linearizability.Fresh, "key"},
}

func withoutTag(r *run, in *instance, reads *shop.Service) {
	pages, err := resicache.New(in.Store, resicache.Options[shop.PageKey, shop.Page]{Name: "untagged"})
	r.must(err)
	reads.Pages = pages
}

func alwaysReplica(r *run, _ *instance, reads *shop.Service) {
	reads.Origin = shop.NewDB(r.connect(r.replica.URL(r.database)+"&search_path=resicache_shop"), nil)
}

// handler is the instance, with the variant's reads.
func (v variant) handler(r *run, in *instance) http.Handler {
	if v.reads == nil {
		return in
	}
	reads := shop.Service{Origin: in.db, Shops: in.Shops, Slugs: in.Slugs, Pages: in.Pages, Types: in.Types}
	v.reads(r, in, &reads)
	mux := http.NewServeMux()
	mux.Handle("GET /", reads.Routes())
	mux.Handle("/", in)
	return mux
}
