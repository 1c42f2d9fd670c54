package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/bloomguard"
)

func TestReplayBloomGuard(t *testing.T) { replaySpec(t, bloomguard.Spec) }
