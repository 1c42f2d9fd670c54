package load

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestArrivalsDoNotWaitForEarlierOperations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrivals := Arrivals{PerSecond: 10, For: 2 * time.Second, Deadline: time.Second}
		endings, err := arrivals.Run(t.Context(), func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if err != nil || len(endings) != 20 {
			t.Fatalf("%d operations, error %v", len(endings), err)
		}
		for turn, e := range endings {
			due := time.Duration(turn) * 100 * time.Millisecond
			if e.At != due+time.Second || e.Took != time.Second || !errors.Is(e.Err, context.DeadlineExceeded) {
				t.Errorf("operation %d: %+v", turn, e)
			}
		}
	})
}
