package rows

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/resicache/resicache-go/bench/internal/contender"
	"github.com/resicache/resicache-go/bench/internal/load"
	"github.com/resicache/resicache-go/internal/speed"
	"github.com/resicache/resicache-go/resicache"
)

// stuck answers every read with one value, and ignores invalidations.
type stuck struct{ value shop }

func (s stuck) Get(context.Context, int) (shop, error) { return s.value, nil }
func (stuck) Invalidate(context.Context, int) error    { return nil }
func (stuck) Close() error                             { return nil }

func (s stuck) GetMany(_ context.Context, keys []int, found func(int, shop)) error {
	found(keys[0], s.value)
	return nil
}

func TestWrongAnswersAreErrors(t *testing.T) {
	ctx, shops, damaged := t.Context(), newTable(2, newShop), newShop(0)
	damaged.Address = ""
	if err := shops.get(ctx, stuck{shops[0]}, 0, true); err != nil {
		t.Fatal(err)
	}
	for name, err := range map[string]error{
		"another key's value": shops.get(ctx, stuck{shops[0]}, 1, false),
		"a damaged value":     shops.get(ctx, stuck{damaged}, 0, true),
		"a key left out":      shops.getMany(ctx, stuck{shops[0]}, []int{0, 1}),
		"a load too few":      new(origin[shop]).expectLoads(1),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestAReadIsStaleOnlyAfterTheInvalidationReturned(t *testing.T) {
	ctx, l, cache, sample := t.Context(), newLedger(newTable(1, newShop)), stuck{newShop(0)}, speed.Sample{}
	l.rows[0].committed.Add(1)
	if err := l.get(ctx, cache, 0); err != nil || l.takeStale(contender.Ours, sample) != nil {
		t.Fatalf("before any invalidation: %v, %v", err, sample)
	}
	if err := l.write(ctx, cache, 0); err != nil {
		t.Fatal(err)
	}
	if err := l.get(ctx, cache, 0); err != nil || l.takeStale(contender.Ours, sample) == nil || sample[speed.StaleReads] != 1 {
		t.Fatalf("after one: %v, %v", err, sample)
	}
}

func TestTheWorkloadIsAsThePageSays(t *testing.T) {
	if text, err := json.Marshal(newShop(usualKeys / 2)); err != nil || len(text) < 280 || len(text) > 300 {
		t.Errorf("the struct takes %d bytes as JSON, error %v", len(text), err)
	}
	pick, hottest := zipf(usualKeys), 0
	_, err := load.Plan{Callers: 1, Turns: 100_000}.Run(t.Context(), func(c *load.Caller) error {
		if pick(c) == 0 {
			hottest++
		}
		return nil
	})
	if err != nil || hottest < 9400 || hottest > 10_200 { // 1 / 10.22, the sum of the weights
		t.Errorf("the hottest key had %d picks, error %v", hottest, err)
	}
}

func TestOnlyAReadThatEndsInTimeCountsAsAnsweredOrRefused(t *testing.T) {
	const from, window, early = 2 * time.Second, time.Second, overloadDeadline / 2
	endings := []load.Ending{
		{At: from - 1, Took: early},
		{At: from, Took: early},
		{At: from, Took: early, Err: resicache.ErrOverloaded},
		{At: from, Took: overloadDeadline},
		{At: from, Took: overloadDeadline, Err: resicache.ErrOverloaded},
		{At: from, Took: overloadDeadline, Err: context.DeadlineExceeded},
		{At: from + window, Took: early},
	}
	sample, err := tally(endings, from, window)
	if err != nil || sample[answeredRate] != 1 || sample[refusedRate] != 1 || sample[timedOutRate] != 3 {
		t.Errorf("%v, error %v", sample, err)
	}
	if _, err := tally([]load.Ending{{Err: errors.New("a wrong value")}}, from, window); err == nil {
		t.Error("a wrong value before the window passed")
	}
}
