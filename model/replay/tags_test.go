package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/stepwise"
)

func TestReplayTags(t *testing.T) { replaySpec(t, stepwise.Tags) }
