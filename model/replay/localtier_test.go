package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/localtier"
)

func TestReplayLocalTier(t *testing.T) { replaySpec(t, localtier.Spec) }
