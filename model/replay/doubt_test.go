package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/stepwise"
)

func TestReplayDoubt(t *testing.T) { replaySpec(t, stepwise.Doubt) }
