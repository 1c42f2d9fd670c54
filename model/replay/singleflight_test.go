package replay_test

import (
	"testing"

	"github.com/resicache/resicache-go/model/replay/internal/onekey"
)

func TestReplaySingleFlight(t *testing.T) { replaySpec(t, onekey.SingleFlight) }
