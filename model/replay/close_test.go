package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/onekey"
)

func TestReplayClose(t *testing.T) { replaySpec(t, onekey.Close) }
