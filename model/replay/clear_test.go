package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/clearing"
)

func TestReplayClear(t *testing.T) { replaySpec(t, clearing.Spec) }
