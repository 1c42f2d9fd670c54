package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/failover"
)

func TestReplayFailover(t *testing.T) { replaySpec(t, failover.Spec) }
