package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/stepwise"
)

func TestReplayTagFailover(t *testing.T) { replaySpec(t, stepwise.TagFailover) }
